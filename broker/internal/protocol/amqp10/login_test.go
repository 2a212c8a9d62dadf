package amqp10_test

import (
	"net/http"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/warrenmq/warren/broker/internal/brokertest"
)

func TestLoginsAndVhosts(t *testing.T) {
	a := startApp(t)
	api := a.broker.API()
	api.Do(http.MethodPut, brokertest.Path("vhosts", "shop"), "")
	api.AddUser("clerk", "", "shop")
	clerk := amqp.SASLTypePlain("clerk", "clerk")
	for name, c := range map[string]struct {
		options amqp.ConnOptions
		want    string
	}{
		"anonymous is guest":             {amqp.ConnOptions{SASLType: amqp.SASLTypeAnonymous()}, ""},
		"the hostname names a vhost":     {amqp.ConnOptions{SASLType: clerk, HostName: "vhost:shop"}, ""},
		"any other hostname is vhost /":  {amqp.ConnOptions{SASLType: clerk, HostName: "shop"}, "amqp:not-allowed"},
		"a missing vhost is not found":   {amqp.ConnOptions{SASLType: amqp.SASLTypeAnonymous(), HostName: "vhost:none"}, "amqp:not-found"},
		"a tenant cannot tell it is":     {amqp.ConnOptions{SASLType: clerk, HostName: "vhost:none"}, "amqp:not-allowed"},
		"a wrong password fails in SASL": {amqp.ConnOptions{SASLType: amqp.SASLTypePlain("clerk", "x")}, "SASL PLAIN auth failed with code 0x1: "},
	} {
		_, _, err := a.dial(c.options)
		a.equal(name, conditionOf(err), c.want)
	}
}

func TestPermissionsHoldForLinksAndForEachMessage(t *testing.T) {
	a := startApp(t)
	a.queue("mine")
	a.queue("theirs")
	api, permissions := a.broker.API(), brokertest.Path("permissions", "/", "clerk")
	api.AddUser("clerk", "")
	api.Do(http.MethodPut, permissions, `{"configure": "^$", "write": "^amq\\.topic$", "read": "^mine$"}`)
	api.Do(http.MethodPut, brokertest.Path("topic-permissions", "/", "clerk"), `{"exchange": "amq.topic", "write": "^ok$", "read": ""}`)
	const refused = "amqp:unauthorized-access"
	asClerk := func() { a.login(amqp.ConnOptions{SASLType: amqp.SASLTypePlain("clerk", "clerk")}) }

	for address, want := range map[string]string{"/exchanges/amq.topic/ok": "", "/exchanges/amq.topic/no": refused, "/queues/mine": refused} {
		asClerk()
		sender, err := a.session.NewSender(a.ctx, address, nil)
		if err == nil {
			err = sender.Send(a.ctx, &amqp.Message{Value: 1}, nil)
		}
		a.equal("sending to "+address, conditionOf(err), want)
		asClerk()
		err = a.sender("").Send(a.ctx, &amqp.Message{Properties: &amqp.MessageProperties{To: &address}, Value: 1}, nil)
		a.equal("a message to "+address, conditionOf(err), want)
	}
	for _, address := range []string{"/queues/theirs", "/queue/new", "/topic/ok"} {
		asClerk()
		_, err := a.session.NewReceiver(a.ctx, address, nil)
		a.equal("receiving from "+address, conditionOf(err), refused)
	}
	_, err := a.session.NewReceiver(a.ctx, "/queues/mine", nil)
	a.equal("the session after a refusal", conditionOf(err), refused)
	asClerk()
	err = a.sender("/exchanges/amq.topic/ok").Send(a.ctx, &amqp.Message{Properties: &amqp.MessageProperties{UserID: []byte("guest")}, Value: 1}, nil)
	a.equal("another's user-id", conditionOf(err), refused)

	receiver := a.receiver("/queues/mine", 1)
	api.Do(http.MethodPut, permissions, `{"configure": "^$", "write": "^$", "read": "^$"}`)
	_, err = receiver.Receive(a.ctx, nil)
	a.equal("after the right to read is taken", conditionOf(err), "amqp:resource-deleted")
}

func TestAConnectionIsListedAndCanBeClosed(t *testing.T) {
	a := startApp(t)
	a.queue("q")
	a.login(amqp.ConnOptions{SASLType: amqp.SASLTypeAnonymous(), ContainerID: "till-7"})
	receiver := a.receiver("/queues/q", 1)
	var listed []struct {
		Name, Protocol, User string
		Given                string `json:"user_provided_name"`
	}
	a.broker.API().Get(brokertest.Path("connections"), &listed)
	for _, c := range listed {
		if c.Given == "till-7" {
			a.equal("protocol and user", c.Protocol+" "+c.User, "AMQP 1-0 guest")
			a.broker.API().Do(http.MethodDelete, brokertest.Path("connections", c.Name), "")
		}
	}
	_, err := receiver.Receive(a.ctx, nil)
	a.equal("the close", conditionOf(err), "amqp:connection:forced")
}
