package protocol

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
)

// The errors of LoginSASL that are about the client's request, and not about its user.
var (
	ErrUnknownMechanism = errors.New("unknown authentication mechanism")
	ErrMalformedPLAIN   = errors.New("the PLAIN response is not an identity, a user and a password")
)

// SASLMechanisms lists the mechanisms to offer. EXTERNAL is one only for a client that has a certificate, and
// ANONYMOUS only if the broker has an anonymous user, or the protocol falls back to guest.
func (c *Connection[Extra]) SASLMechanisms(orGuest bool) []string {
	mechanisms := []string{"PLAIN", "AMQPLAIN"}
	if orGuest || c.Engine.HasAnonymousUser() {
		mechanisms = append(mechanisms, "ANONYMOUS")
	}
	if c.Peer.CertificateSubject != "" {
		return append(mechanisms, "EXTERNAL")
	}
	return mechanisms
}

// LoginSASL checks the client's response for the mechanism in c.Peer. orGuest is as for SASLMechanisms.
func (c *Connection[Extra]) LoginSASL(response []byte, orGuest bool) (engine.Identity, error) {
	var username, password []byte
	switch c.Peer.Mechanism {
	case "PLAIN":
		parts := bytes.Split(response, []byte{0})
		if len(parts) != 3 {
			return engine.Identity{}, ErrMalformedPLAIN
		}
		username, password = parts[1], parts[2]
	case "AMQPLAIN":
		username, _ = message.Table(response).Get("LOGIN").Text()
		password, _ = message.Table(response).Get("PASSWORD").Text()
	case "EXTERNAL":
		return c.Engine.LoginCertified(&c.Peer)
	case "ANONYMOUS":
		if orGuest || c.Engine.HasAnonymousUser() {
			return c.Engine.LoginAnonymous(&c.Peer)
		}
		return engine.Identity{}, fmt.Errorf("%w 'ANONYMOUS': the broker has no --anonymous-user", ErrUnknownMechanism)
	default:
		return engine.Identity{}, fmt.Errorf("%w '%.255s'", ErrUnknownMechanism, c.Peer.Mechanism)
	}
	return c.Engine.Login(engine.Credentials{Username: string(username), Password: string(password)}, c.Peer.Remote.Addr())
}
