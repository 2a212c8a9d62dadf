package transport

import (
	"bytes"
	"errors"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
)

// SASLCredentials reads the response of the mechanism PLAIN or AMQPLAIN.
func SASLCredentials(mechanism string, response []byte) (engine.Credentials, error) {
	if mechanism == "AMQPLAIN" {
		username, _ := message.Table(response).Get("LOGIN").Text()
		password, _ := message.Table(response).Get("PASSWORD").Text()
		return engine.Credentials{Username: string(username), Password: string(password)}, nil
	}
	parts := bytes.Split(response, []byte{0})
	if len(parts) != 3 {
		return engine.Credentials{}, errors.New("the PLAIN response is not an identity, a user and a password")
	}
	return engine.Credentials{Username: string(parts[1]), Password: string(parts[2])}, nil
}
