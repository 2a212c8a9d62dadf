// Package migrate takes a running RabbitMQ to Warren: first what is missing of its definitions (topology.go), and then
// its waiting messages (queues.go), through Warren's shovels (mover.go). It keeps no state of its own. Each run looks at
// both brokers and does what is left, and so it can be stopped and run again.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/warrenmq/warren/internal/brokerclient"
)

// Options say what to migrate, and how.
type Options struct {
	// From is only read. Its messages are taken by the shovels of To.
	From, To *brokerclient.Client
	// FromAMQP has the addresses at which To reaches From, with a login and no vhost.
	FromAMQP []*url.URL
	// FromCA is PEM text, for an address with amqps.
	FromCA string
	// Vhost, if set, is the only one to migrate.
	Vhost               string
	NoUsers, NoMessages bool
	// Parallel is how many queues are moved at a time.
	Parallel int
	// Patience is how long a broker may be away.
	Patience time.Duration
	// Notify tells of a step or a delay, and Progress of how far the messages are.
	Notify   func(format string, args ...any)
	Progress func(Progress)
}

// Progress counts the messages and the queues that are done, and those that were found.
type Progress struct {
	Moved, Messages    int64
	QueuesDone, Queues int
}

// Remark says something of one object.
type Remark struct {
	What string `json:"what"`
	Why  string `json:"why"`
}

// Report is what a run did.
type Report struct {
	// Created counts the objects that were made on Warren, and Present those that it had already.
	Created int `json:"created"`
	Present int `json:"present"`
	// Kept has the objects that Warren has in another form, and LeftOut those that it has not got.
	Kept    []Remark `json:"kept"`
	LeftOut []Remark `json:"leftOut"`
	Notes   []Remark `json:"notes"`
	// Queues is empty if no messages were to be moved.
	Queues []QueueReport `json:"queues"`
}

// QueueReport is the final count for one queue. A count that is nil is not known.
type QueueReport struct {
	Vhost string `json:"vhost"`
	Name  string `json:"name"`
	Moved int64  `json:"moved"`
	// Left counts the messages that are still on the old broker, and OnWarren all that the new queue has now.
	Left     *int64 `json:"left"`
	OnWarren *int64 `json:"onWarren"`
	// Problem says why messages stay behind, or may.
	Problem string `json:"problem,omitempty"`
}

type migration struct {
	Options
	report Report
	// outages counts the times that a broker was away and came back.
	outages int
}

// Run migrates. With an error, the report has what was done until then.
func Run(ctx context.Context, options Options) (Report, error) {
	m := &migration{Options: options, report: Report{Kept: []Remark{}, LeftOut: []Remark{}, Notes: []Remark{}, Queues: []QueueReport{}}}
	if !m.To.Info.IsWarren() {
		return m.report, fmt.Errorf("the broker to migrate to is %s, and must be Warren", m.To.Info.Product)
	}
	definitions, err := m.copyTopology(ctx)
	if err == nil && !m.NoMessages {
		err = m.moveMessages(ctx, definitions)
	}
	return m.report, err
}

func (m *migration) note(what fmt.Stringer, format string, args ...any) {
	m.report.Notes = append(m.report.Notes, Remark{what.String(), fmt.Sprintf(format, args...)})
}

func (m *migration) covers(vhost string) bool { return m.Vhost == "" || vhost == m.Vhost }

func (m *migration) nameOf(broker *brokerclient.Client) string {
	if broker == m.From && broker.Info.IsWarren() {
		return "the old Warren"
	}
	return broker.Info.Product
}

const retryInterval = 500 * time.Millisecond

// ask repeats a call while the broker is away. One that is starting may refuse a login or lack a route for a moment.
func (m *migration) ask(ctx context.Context, broker *brokerclient.Client, call func() error) error {
	var since time.Time
	for {
		err := call()
		away := errors.As(err, new(*brokerclient.NoAnswerError)) && !errors.Is(err, brokerclient.ErrLogin) ||
			!since.IsZero() && (errors.Is(err, brokerclient.ErrLogin) || errors.Is(err, brokerclient.ErrNotFound))
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case !away && !since.IsZero():
			m.outages++
			m.Notify("%s answers again.", m.nameOf(broker))
			return err
		case !away:
			return err
		case since.IsZero():
			since = time.Now()
			m.Notify("Waiting for %s: %v.", m.nameOf(broker), err)
		case time.Since(since) > m.Patience:
			return fmt.Errorf("%s has not answered for %v: %w. Nothing is lost; run the command again when it is back", m.nameOf(broker), m.Patience, err)
		}
		pause(ctx, retryInterval)
	}
}

func pause(ctx context.Context, length time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
}
