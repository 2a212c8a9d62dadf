package brokerclient

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// asRabbitMQ makes a client take its answers about queues from a function, and do without Warren's extensions.
// What it says over AMQP still reaches the broker.
func asRabbitMQ(t *testing.T, c *Client, fields func(query url.Values) string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		queue := fmt.Sprintf(`{"vhost": "/", "name": "q", %s}`, fields(r.URL.Query()))
		switch {
		case r.Method != http.MethodGet:
			t.Errorf("the client asked to %s %s", r.Method, r.URL)
		case strings.Count(r.URL.EscapedPath(), "/") == 4:
			fmt.Fprint(w, queue)
		default:
			fmt.Fprintf(w, "[%s]", queue)
		}
	}))
	t.Cleanup(server.Close)
	c.Info, c.location.Management.Host = Info{Product: "RabbitMQ"}, server.Listener.Addr().String()
}

func countsOf(t *testing.T, c *Client) (read, listed Queue) {
	one, err := c.Read(t.Context(), testQueue.Key())
	succeed(t, err)
	all, err := c.Queues(t.Context(), "/")
	succeed(t, err)
	return one[0].(Queue), all[0]
}

func TestQueueThatCannotBeCountedIsNeverTakenForEmpty(t *testing.T) {
	for name, fields := range map[string]string{
		"stopped":            `"type": "classic", "state": "stopped", "messages": 0`,
		"crashed":            `"type": "classic", "state": "crashed"`,
		"without counts":     `"type": "classic", "state": "running"`,
		"without a leader":   `"type": "quorum", "state": "down", "messages": 0, "members": ["a"], "online": []`,
		"without a majority": `"type": "quorum", "state": "running", "messages": 0, "members": ["a", "b", "c"], "online": ["a"]`,
	} {
		t.Run(name, func(t *testing.T) {
			_, c, _ := filledView(t)
			asRabbitMQ(t, c, func(url.Values) string { return fields })
			read, listed := countsOf(t, c)
			if read.Messages != nil || listed.Messages != nil {
				t.Error("the queue has a count")
			}
			for _, err := range []error{
				c.DeleteQueue(t.Context(), read, DeleteConditions{Empty: true}),
				c.DeleteQueue(t.Context(), read, DeleteConditions{Unused: true}),
				c.DeleteVhost(t.Context(), Vhost{Name: "/"}),
			} {
				if !errors.As(err, new(*InUseError)) || !strings.Contains(err.Error(), `"q" cannot be counted`) {
					t.Errorf("a guarded delete gave %v", err)
				}
			}
		})
	}
}

func TestListedQueueThatAMQPDoesNotFindIsNotTakenForGone(t *testing.T) {
	_, c, _ := filledView(t)
	succeed(t, c.Delete(t.Context(), testQueue))
	asRabbitMQ(t, c, func(url.Values) string { return `"type": "classic", "state": "running", "messages": 0` })
	if err := c.DeleteVhost(t.Context(), Vhost{Name: "/"}); !errors.As(err, new(*InUseError)) {
		t.Errorf("deleting its vhost gave %v", err)
	}
}

func TestMessagesAreCountedWhileStatisticsAreOff(t *testing.T) {
	_, c, _ := filledView(t)
	asRabbitMQ(t, c, func(query url.Values) string {
		if query.Has("enable_queue_totals") {
			return `"state": "running", "messages": 7`
		}
		return `"state": "running"`
	})
	read, listed := countsOf(t, c)
	for _, queue := range []Queue{read, listed} {
		if queue.Messages == nil || *queue.Messages != 7 || queue.Consumers != nil {
			t.Errorf("got %+v, want 7 messages and no count of consumers", queue)
		}
	}
}

func TestRefusalThatClosesTheConnectionFailsOnlyItsOwnCall(t *testing.T) {
	_, c, _ := filledView(t)
	var calls sync.WaitGroup
	for i := range 40 {
		calls.Go(func() {
			if i%8 == 0 {
				err := c.onChannel(t.Context(), "/", func(channel *amqp.Channel) error { return channel.Recover(false) }) //nolint:staticcheck // it is wanted for its refusal
				if !errors.As(err, new(*RefusedError)) {
					t.Errorf("a call that no broker implements gave %v", err)
				}
			} else if err := c.Create(t.Context(), Queue{Vhost: "/", Name: fmt.Sprint(i), Durable: true}); err != nil {
				t.Errorf("its neighbour gave %v", err)
			}
		})
	}
	calls.Wait()
}
