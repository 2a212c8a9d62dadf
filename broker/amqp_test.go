package broker_test

import (
	"crypto/tls"
	"net/http"
	"testing"

	amqp1 "github.com/Azure/go-amqp"

	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/internal/testenv"
)

func TestAMQP1LogsInByCertificateOnTheTLSPort(t *testing.T) {
	ca := newAuthority(t)
	b := brokertest.Start(t, ca.configure)
	b.API().AddUser("CN=shop", "", "/")
	dial := func(own tls.Certificate) (*amqp1.Conn, error) {
		return amqp1.Dial(t.Context(), "amqps://"+b.Addr("amqps"), &amqp1.ConnOptions{TLSConfig: ca.client(own), SASLType: amqp1.SASLTypeExternal("")})
	}
	conn, err := dial(ca.issue("shop"))
	testenv.Must(t, err)
	defer conn.Close()
	_, err = conn.NewSession(t.Context(), nil)
	testenv.Must(t, err)
	const want = `[{"auth_mechanism":"EXTERNAL","protocol":"AMQP 1-0","user":"CN=shop"}]`
	if got := b.API().Do(http.MethodGet, "/connections?columns=user,auth_mechanism,protocol", ""); got != want {
		t.Errorf("the connections are %s", got)
	}
	for name, certificate := range map[string]tls.Certificate{"no certificate": {}, "an unknown subject": ca.issue("stranger")} {
		if _, err := dial(certificate); err == nil {
			t.Errorf("%s was let in", name)
		}
	}
}
