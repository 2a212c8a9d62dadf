package interop

import (
	"errors"
	"strings"
	"testing"

	amqp1 "github.com/Azure/go-amqp"

	"github.com/warrenmq/warren/internal/testenv"
)

func TestAClientInTheWrongVhostIsToldItsOwnAndNothingOfOthers(t *testing.T) {
	n := start(t)
	n.api("PUT", "/vhosts/ns.shop", "")
	n.api("PUT", "/vhosts/ns.bank", "")
	n.api("PUT", "/users/ann", `{"password": "ann", "tags": ""}`)
	n.api("PUT", "/permissions/ns.shop/ann", `{"configure": ".*", "write": ".*", "read": ".*"}`)
	overSTOMP := func(vhost, password string) string {
		client := n.tryStomp("stomp", "host:"+vhost, "login:ann", "passcode:"+password)
		defer client.drop()
		return client.expect("ERROR", "message:Bad CONNECT").body
	}
	for _, vhost := range []string{"/", "ns.bank", "ns.missing"} {
		told := "access to vhost '" + vhost + "' refused for user 'ann': its vhost is 'ns.shop'"
		equal(t, "STOMP", overSTOMP(vhost, "ann"), told)
		equal(t, "a wrong password learns the vhost", strings.Contains(overSTOMP(vhost, "wrong"), "ns.shop"), false)
		equal(t, "MQTT, which has no text", n.tryDevice("d", login(vhost+":ann", "ann")).connAck.ReturnCode(), notAuthorized)

		conn, err := amqp1.Dial(t.Context(), "amqp://"+n.Addr("amqp"), &amqp1.ConnOptions{SASLType: amqp1.SASLTypePlain("ann", "ann"), HostName: "vhost:" + vhost})
		testenv.Must(t, err)
		testenv.Eventually(t, "the broker closes the connection", func() bool { return conn.Err() != nil })
		refusal, _ := errors.AsType[*amqp1.Error](conn.Err())
		equal(t, "AMQP 1.0", refusal, &amqp1.Error{Condition: amqp1.ErrCondNotAllowed, Description: told})
	}
}
