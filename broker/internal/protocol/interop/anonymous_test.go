package interop

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp1 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/internal/testenv"
)

// anonymous is the SASL mechanism, which amqp091-go lacks.
type anonymous struct{}

func (anonymous) Mechanism() string { return "ANONYMOUS" }
func (anonymous) Response() string  { return "" }

func (n *node) dialAnonymously() error {
	conn, err := amqp.DialConfig("amqp://"+n.Addr("amqp"), amqp.Config{SASL: []amqp.Authentication{anonymous{}}})
	if err == nil {
		n.t.Cleanup(func() { _ = conn.Close() })
	}
	return err
}

func TestAMQP091OffersNoAnonymousLoginByDefault(t *testing.T) {
	equal[error](t, "the login", start(t).dialAnonymously(), amqp.ErrSASL)
}

func TestClientsWithoutCredentialsActAsTheAnonymousUserInEveryProtocolButHTTP(t *testing.T) {
	n := start(t, func(c *broker.Config) { c.AnonymousUser = "public" })
	equal[error](t, "before the user exists", n.dialAnonymously(), amqp.ErrCredentials)
	equal(t, "and guest does not stand in", n.tryDevice("d").connAck.ReturnCode(), badCredentials)

	n.addUser("public", ".*", ".*", ".*")
	testenv.Must(t, n.dialAnonymously())
	conn, err := amqp1.Dial(t.Context(), "amqp://"+n.Addr("amqp"), &amqp1.ConnOptions{SASLType: amqp1.SASLTypeAnonymous()})
	testenv.Must(t, err)
	defer conn.Close()
	n.device("d")
	n.stomp("stomp")
	n.awaitCount("/connections", 4)
	for _, c := range n.list("/connections") {
		equal(t, "the user over "+c["protocol"].(string), c["user"], "public")
	}
	equal(t, "a wrong password", n.tryDevice("e", login("public", "wrong")).connAck.ReturnCode(), badCredentials)
	response, err := http.Get("http://" + n.Addr("http") + "/api/whoami")
	testenv.Must(t, err)
	defer response.Body.Close()
	equal(t, "HTTP", response.StatusCode, http.StatusUnauthorized)
}

func TestTheAdministratorCannotBeTheAnonymousUser(t *testing.T) {
	credentials := t.TempDir()
	for _, name := range []string{"username", "password"} {
		testenv.Must(t, os.WriteFile(filepath.Join(credentials, name), []byte("root"), 0o600))
	}
	_, err := broker.Open(broker.Config{DataDir: t.TempDir(), AdminCredentials: credentials, AnonymousUser: "root"})
	equal(t, "refused", err != nil && strings.Contains(err.Error(), "--anonymous-user"), true)
}
