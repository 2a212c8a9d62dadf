package shovel_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/internal/testenv"
)

// keys is a shovel's definition.
type keys = map[string]any

const here = "amqp://"

// site is a broker, and a confirming channel to its default vhost.
type site struct {
	*brokertest.Broker
	t  *testing.T
	ch *amqp.Channel
}

func newSite(t *testing.T, options ...func(*broker.Config)) *site {
	s := &site{Broker: brokertest.Start(t, options...), t: t}
	s.connect()
	return s
}

func (s *site) connect() {
	s.ch = s.Channel()
	testenv.Must(s.t, s.ch.Confirm(false))
}

func (s *site) uri() string { return s.URL("guest", "guest", "/") }

// forEachPairOfEnds runs a test for a shovel on home, whose ends are each at home or on another broker.
func forEachPairOfEnds(t *testing.T, test func(t *testing.T, r route)) {
	for _, name := range []string{"local to local", "local to remote", "remote to local"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			home := newSite(t)
			r := route{home, home, home, here, here}
			if strings.HasPrefix(name, "remote") {
				r.from = newSite(t)
				r.fromURI = r.from.uri()
			} else if strings.HasSuffix(name, "remote") {
				r.to = newSite(t)
				r.toURI = r.to.uri()
			}
			test(t, r)
		})
	}
}

type route struct {
	home, from, to *site
	fromURI, toURI string
}

func (r route) start(definition keys) {
	definition["src-uri"], definition["dest-uri"] = r.fromURI, r.toURI
	r.home.start(definition)
}

func parameter(definition keys) string {
	text, _ := json.Marshal(keys{"value": definition})
	return string(text)
}

const shovelPath = "/parameters/shovel/%2F/s"

func (s *site) start(definition keys) {
	s.t.Helper()
	if definition["reconnect-delay"] == nil {
		definition["reconnect-delay"] = 0.01
	}
	s.API().Do(http.MethodPut, shovelPath, parameter(definition))
}

type status struct {
	Name, State, Reason string
	Flow                string `json:"blocked_status"`
	DestURI             string `json:"dest_uri"`
	Forwarded, Pending  int
	Rate                float64
}

func (s *site) statuses() (all []status) {
	s.API().Get("/shovels", &all)
	return all
}

func (s *site) awaitStatus(wanted func(status) bool) (found status) {
	s.t.Helper()
	testenv.Await(s.t, func() error {
		all := s.statuses()
		if i := slices.IndexFunc(all, wanted); i >= 0 {
			found = all[i]
			return nil
		}
		return fmt.Errorf("the shovels are %+v", all)
	})
	return found
}

func (s *site) awaitState(state, reason string) status {
	s.t.Helper()
	return s.awaitStatus(func(st status) bool { return st.State == state && strings.Contains(st.Reason, reason) })
}

func (s *site) declare(queue string, arguments amqp.Table) {
	s.t.Helper()
	_, err := s.ch.QueueDeclare(queue, true, false, false, false, arguments)
	testenv.Must(s.t, err)
}

func (s *site) publish(exchange, key string, messages ...amqp.Publishing) {
	s.t.Helper()
	var last *amqp.DeferredConfirmation
	for _, m := range messages {
		var err error
		last, err = s.ch.PublishWithDeferredConfirm(exchange, key, false, false, m)
		testenv.Must(s.t, err)
	}
	if !last.Wait() {
		s.t.Fatal("a publish was refused")
	}
}

// numbered gives persistent messages whose bodies count from first.
func numbered(first, count int) (messages []amqp.Publishing) {
	for i := range count {
		messages = append(messages, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(strconv.Itoa(first + i))})
	}
	return messages
}

func (s *site) fill(queue string, count int) {
	s.t.Helper()
	s.declare(queue, nil)
	s.publish("", queue, numbered(0, count)...)
}

// holds waits until a queue has that many messages, ready or not.
func (s *site) holds(queue string, count int) {
	s.t.Helper()
	testenv.Await(s.t, func() error {
		_, reply := s.API().Call(http.MethodGet, brokertest.Path("queues", "/", queue)+"?columns=messages", "")
		if reply != fmt.Sprintf(`{"messages":%d}`, count) {
			return fmt.Errorf("queue %s has %s, want %d; the shovels are %+v", queue, reply, count, s.statuses())
		}
		return nil
	})
}

func (s *site) take(queue string) (d amqp.Delivery) {
	s.t.Helper()
	testenv.Eventually(s.t, "a message is in "+queue, func() (found bool) {
		var err error
		d, found, err = s.ch.Get(queue, true)
		testenv.Must(s.t, err)
		return found
	})
	return d
}

// receivesInOrder takes numbered messages until it has had them all, and gives how many came a second time.
func (s *site) receivesInOrder(queue string, count int) (repeats int) {
	s.t.Helper()
	for next := 0; next < count; {
		switch n, _ := strconv.Atoi(string(s.take(queue).Body)); {
		case n > next:
			s.t.Fatalf("message %d came before %d", n, next)
		case n == next:
			next++
		default:
			repeats++
		}
	}
	return repeats
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// relay stands between a shovel and another broker, and fails as a network does.
type relay struct {
	net.Listener
	mu             sync.Mutex
	inner, outer   []net.Conn
	towardsBroker  sync.RWMutex // locked to hold up what the shovel sends
	cutAfterChunks func() int
}

func newRelay(t *testing.T, to string, cutAfterChunks func() int) *relay {
	listener, err := net.Listen("tcp", brokertest.AnyPort)
	testenv.Must(t, err)
	r := &relay{Listener: listener, cutAfterChunks: cutAfterChunks}
	t.Cleanup(func() {
		_ = r.Close()
		for _, socket := range r.cutShovelSide() {
			_ = socket.Close()
		}
	})
	go func() {
		for {
			inner, err := listener.Accept()
			if err != nil {
				return
			}
			if outer, err := net.Dial("tcp", to); err == nil {
				r.serve(inner, outer)
			}
		}
	}()
	return r
}

func (r *relay) serve(inner, outer net.Conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inner, r.outer = append(r.inner, inner), append(r.outer, outer)
	go func() { _, _ = io.Copy(gate{&r.towardsBroker, outer}, inner) }()
	if r.cutAfterChunks == nil {
		go func() { _, _ = io.Copy(inner, outer) }()
		return
	}
	limit := int64(r.cutAfterChunks()) * 64
	go func() {
		_, _ = io.CopyN(inner, outer, limit)
		_, _ = inner.Close(), outer.Close()
	}()
}

type gate struct {
	*sync.RWMutex
	to io.Writer
}

func (g gate) Write(data []byte) (int, error) {
	g.RLock()
	defer g.RUnlock()
	return g.to.Write(data)
}

func (r *relay) uri() string { return "amqp://" + r.Addr().String() }

// cutShovelSide gives the sockets to the broker, which learns nothing until they are closed.
func (r *relay) cutShovelSide() []net.Conn {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, socket := range r.inner {
		_ = socket.Close()
	}
	return r.outer
}

func (r *relay) accepted() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.inner)
}
