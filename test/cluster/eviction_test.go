package cluster

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

// receiveOrEnd is testenv.Receive for a channel that may be closed, and then gives the zero value.
func receiveOrEnd[T any](t *testing.T, what string, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(testenv.Timeout):
		t.Fatalf("gave up waiting for %s", what)
	}
	return value
}

func (c *brokers) channel(node int) *amqp.Channel {
	ch, err := c.dial(node).Channel()
	testenv.Must(c.t, err)
	return ch
}

// fill declares a durable queue, and returns once so many messages in it are confirmed.
func fill(t *testing.T, ch *amqp.Channel, queue string, autoDelete bool, arguments amqp.Table, count int) {
	_, err := ch.QueueDeclare(queue, true, autoDelete, false, false, arguments)
	testenv.Must(t, errors.Join(err, ch.Confirm(false)))
	for i := range count {
		confirm, err := ch.PublishWithDeferredConfirm("", queue, false, false, amqp.Publishing{Body: fmt.Append(nil, i)})
		if testenv.Must(t, err); !confirm.Wait() {
			t.Fatal("a message was not confirmed")
		}
	}
}

// holder is a consumer whose end, if it is blamed for it, costs an auto-delete queue, and a message at its delivery limit.
type holder struct {
	socket net.Conn
	closed chan *amqp.Error
}

func (c *brokers) hold(node int) holder {
	socket, err := net.Dial("tcp", c.running[node].Addr("amqp"))
	testenv.Must(c.t, err)
	c.t.Cleanup(func() { socket.Close() })
	conn, err := amqp.Open(socket, amqp.Config{
		SASL: []amqp.Authentication{&amqp.PlainAuth{Username: "guest", Password: "guest"}}, Vhost: "/",
	})
	testenv.Must(c.t, err)
	ch, err := conn.Channel()
	testenv.Must(c.t, err)
	fill(c.t, ch, "auto-delete", true, nil, 3)
	fill(c.t, ch, "limited", false, amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 0}, 3)
	testenv.Must(c.t, ch.Qos(1, 0, false))
	for _, queue := range []string{"auto-delete", "limited"} {
		deliveries, err := ch.Consume(queue, "", false, false, false, false, nil)
		testenv.Must(c.t, err)
		testenv.Receive(c.t, deliveries)
	}
	return holder{socket, conn.NotifyClose(make(chan *amqp.Error, 1))}
}

// expectLeft waits until the leader has no client, and compares the messages in each queue.
func (c *brokers) expectLeft(node int, want string) {
	c.t.Helper()
	var queues []struct {
		Name     string
		Messages int
	}
	testenv.Eventually(c.t, "the client is gone", func() bool {
		var connections []struct{}
		return fetch(c.api(node)+"/api/connections", &connections) == http.StatusOK && len(connections) == 0 &&
			fetch(c.api(node)+"/api/queues", &queues) == http.StatusOK
	})
	if got := fmt.Sprint(queues); got != want {
		c.t.Errorf("the queues are %s, want %s", got, want)
	}
}

func TestTheClientOfAFollowerIsNotBlamedForWhatHappensToANode(t *testing.T) {
	type scene struct {
		*brokers
		wires
		leader, follower, third int
	}
	for name, test := range map[string]struct {
		event func(scene)
		told  bool
	}{
		"the follower stops":      {event: func(s scene) { s.stop(s.follower) }, told: true},
		"the follower crashes":    {event: func(s scene) { s.cut(s.follower, (*wire).refuse) }},
		"the follower is cut off": {event: func(s scene) { s.cut(s.follower, (*wire).freeze) }},
		"the leader hands over":   {event: func(s scene) { s.stop(s.leader) }},
		"the leader is cut off":   {event: func(s scene) { s.cut(s.leader, (*wire).refuse) }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, network := newWiredBrokers(t, 3)
			leader := c.settle()
			s := scene{c, network, leader, (leader + 1) % 3, (leader + 2) % 3}
			h := c.hold(s.follower)
			test.event(s)
			if reason := receiveOrEnd(t, "the end of the connection", h.closed); test.told && reason.Code != amqp.ConnectionForced {
				t.Errorf("the client was told %v", reason)
			}
			c.expectLeft(s.third, "[{auto-delete 3} {limited 3}]")
		})
	}
}

func TestTheClientOfAFollowerIsBlamedForItsOwnEnd(t *testing.T) {
	for name, linger := range map[string]int{"closed": -1, "reset": 0} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newBrokers(t, 3)
			c.start(0, 1, 2)
			leader := c.settle()
			h := c.hold((leader + 1) % 3)
			testenv.Must(t, errors.Join(h.socket.(*net.TCPConn).SetLinger(linger), h.socket.Close()))
			c.expectLeft(leader, "[{limited 2}]")
		})
	}
}

func TestTheClientOfARemovedNodeIsNotBlamed(t *testing.T) {
	t.Parallel()
	c := newBrokers(t, 3)
	c.start(0, 1, 2)
	c.settle()
	// Node 2 is removed only once the other two run with the shorter list, and are both ready.
	two := c.configs[0].Peers[:strings.LastIndex(c.configs[0].Peers, ",")]
	c.stop(0)
	c.configs[0].Peers = two
	c.start(0)
	for c.settle() != 0 {
		leader := c.settle()
		c.stop(leader)
		c.start(leader)
	}
	h := c.hold(2)
	c.stop(1)
	c.configs[1].Peers = two
	c.start(1)
	t.Log(receiveOrEnd(t, "the end of the connection", h.closed))
	c.expectLeft(0, "[{auto-delete 3} {limited 3}]")
}

// converse opens a socket, sends text, and reads up to the end of the answer.
func converse(t *testing.T, address, text, end string) (net.Conn, *bufio.Reader) {
	t.Helper()
	socket, err := net.Dial("tcp", address)
	testenv.Must(t, err)
	t.Cleanup(func() { socket.Close() })
	_, err = io.WriteString(socket, text)
	testenv.Must(t, errors.Join(err, socket.SetDeadline(time.Now().Add(testenv.Timeout))))
	answers := bufio.NewReader(socket)
	for answer := ""; !strings.HasSuffix(answer, end); {
		next, err := answers.ReadByte()
		testenv.Must(t, err)
		answer += string(next)
	}
	return socket, answers
}

const stompLogin = "CONNECT\naccept-version:1.2\nlogin:guest\npasscode:guest\n\n\x00"

func TestAStoppingFollowerTakesLeaveOfTheClientsOfEveryProtocol(t *testing.T) {
	t.Parallel()
	c, _ := newWiredBrokers(t, 3)
	leader := c.settle()
	follower := c.running[(leader+1)%3]
	// What its clients are owed can now commit only with the stopping follower's help.
	c.stop((leader + 2) % 3)
	ch := c.channel(leader)
	fill(t, ch, "wills", false, nil, 0)
	testenv.Must(t, ch.QueueBind("wills", "gone", "amq.topic", false, nil))

	options := mqtt.NewClientOptions().AddBroker("tcp://"+follower.Addr("mqtt")).SetUsername("guest").SetPassword("guest").
		SetAutoReconnect(false).SetWill("gone", "my will", 1, false)
	if token := mqtt.NewClient(options).Connect(); !token.WaitTimeout(testenv.Timeout) || token.Error() != nil {
		t.Fatal("MQTT gave no acknowledgement:", token.Error())
	}
	wills, err := ch.Consume("wills", "", true, false, false, false, nil)
	testenv.Must(t, err)
	stomp, frames := converse(t, follower.Addr("stomp"), stompLogin, "\x00")
	const body, head = `{"durable": true}`, " HTTP/1.1\r\nHost: warren\r\nAuthorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\n"
	_, idle := converse(t, follower.Addr("http"), "HEAD /api/whoami"+head+"\r\n", "\r\n\r\n")
	upload, response := converse(t, follower.Addr("http"),
		fmt.Sprintf("PUT /api/queues/%%2F/late%sExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", head, len(body)), "\r\n\r\n")

	stopped := make(chan error, 1)
	go func() { stopped <- follower.Close() }()
	_, err = io.ReadAll(idle)
	testenv.Must(t, err)
	_, err = io.WriteString(upload, body)
	testenv.Must(t, err)
	if answer, err := io.ReadAll(response); !strings.HasPrefix(string(answer), "HTTP/1.1 201") || err != nil {
		t.Errorf("the request in flight got %q, %v", answer, err)
	}
	if frame, err := io.ReadAll(frames); !strings.Contains(string(frame), "shutdown") || err != nil {
		t.Errorf("STOMP gave %q, %v", frame, err)
	}
	if will := testenv.Receive(t, wills); string(will.Body) != "my will" {
		t.Errorf("the will is %q", will.Body)
	}
	testenv.Must(t, errors.Join(stomp.Close(), upload.Close(), testenv.Receive(t, stopped)))
}

func TestARelayReadsOnAfterTheLeadersLastWords(t *testing.T) {
	t.Parallel()
	c, _ := newWiredBrokers(t, 3)
	socket, frames := converse(t, c.running[(c.settle()+1)%3].Addr("stomp"), stompLogin+"DISCONNECT\nreceipt:1\n\n\x00", "\x00")
	if rest, err := io.ReadAll(frames); !strings.Contains(string(rest), "RECEIPT") || err != nil {
		t.Fatalf("STOMP gave %q, %v", rest, err)
	}
	// A socket that was closed answers the first of these with a reset, and the next ones fail.
	for range 100 {
		_, err := io.WriteString(socket, "\n")
		testenv.Must(t, err)
	}
}
