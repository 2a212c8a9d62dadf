package brokerclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// A broker that stops answering is noticed within probeInterval + probeTimeout.
	probeInterval = 2 * time.Second
	probeTimeout  = 5 * time.Second
	// Attempts to connect start this far apart, and overlap, so that one that hangs does not delay the next.
	attemptInterval = 500 * time.Millisecond
	// refusedLoginPause spares the broker's log.
	refusedLoginPause = 3 * time.Second
	// The time between full listings, for a broker with events and for one without.
	defaultResync = 10 * time.Second
	pollInterval  = 2 * time.Second
	// listingRest is how many times the length of a listing must pass before the next.
	listingRest = 10
	// policyPause is the least time between listings. One follows a change of a policy, which may govern any number of objects.
	policyPause = 250 * time.Millisecond
	// listingTries is how many listings in a row must fail for the broker to count as lost.
	listingTries = 3
)

var errEventStreamClosed = errors.New("AMQP: the connection was closed")

// Observer is told what a Session learns. Its methods must not block for long.
type Observer interface {
	// HealthChanged says that Session.Health has a new answer.
	HealthChanged()
	// Changed says that something has happened to a group of objects.
	Changed(group Key)
	// Listed gives each full listing that has news. In a View's first, nothing differs.
	Listed(Listing)
	// Marks gives what is managed on the broker, always in the same order, and a name that tells these
	// marks from those of other sessions.
	Marks() (set string, marks iter.Seq[Mark])
}

// SessionOptions adjust a Session.
type SessionOptions struct {
	// Dial, if set, opens the connections.
	Dial DialFunc
	// Resync, if set, is the time between full listings of a broker that sends events.
	Resync time.Duration
}

// Health is the state of a Session. With neither a View nor an error, it is not known yet.
type Health struct {
	// View is set while the broker answers. Each reconnection makes a new one.
	View *View
	// Polled is set when the broker sends no events.
	Polled bool
	// Err says why the broker is out of reach.
	Err error
}

// Session keeps connected to one broker.
type Session struct {
	location Location
	options  SessionOptions
	observer Observer
	health   atomic.Pointer[Health]
	stop     context.CancelFunc
	running  sync.WaitGroup

	marksChanged chan struct{}
}

// StartSession connects in the background, and again whenever the broker is lost, until Close.
func StartSession(location Location, observer Observer, options SessionOptions) *Session {
	ctx, stop := context.WithCancel(context.Background())
	s := &Session{location: location, options: options, observer: observer, stop: stop, marksChanged: make(chan struct{}, 1)}
	s.health.Store(&Health{})
	s.running.Go(func() { s.run(ctx) })
	return s
}

// Health gives the session's state now.
func (s *Session) Health() Health { return *s.health.Load() }

// Close ends the session and every call made through its View.
func (s *Session) Close() {
	s.stop()
	s.running.Wait()
}

func (s *Session) run(ctx context.Context) {
	ticker := time.NewTicker(attemptInterval)
	defer ticker.Stop()
	for {
		client, stream := s.connect(ctx, ticker)
		if client == nil {
			return
		}
		err := s.follow(ctx, newView(client, s.observer), stream)
		if ctx.Err() != nil || errors.Is(err, errEventStreamClosed) && s.Health().View != nil {
			err = nil // a closed connection is no outage unless the next attempt fails
		}
		s.report(Health{Err: err})
		stream.close()
		client.Close()
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

func (s *Session) report(health Health) {
	old := s.health.Swap(&health)
	if old.View != health.View || fmt.Sprint(old.Err) != fmt.Sprint(health.Err) {
		s.observer.HealthChanged()
	}
}

// follow keeps a view current, and returns why it no longer can.
func (s *Session) follow(ctx context.Context, view *View, stream *eventStream) error {
	setUp, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := view.describe(setUp); err != nil {
		return err
	}
	if err := stream.start(setUp, view.Info); err != nil {
		return err
	}
	tasks, ctx := errgroup.WithContext(ctx)
	policyChanged := make(chan struct{}, 1)
	tasks.Go(func() error { return listen(ctx, view, stream, policyChanged) })
	tasks.Go(func() error { return s.keepMarked(ctx, view.Client) })
	tasks.Go(func() error { return view.watchShovels(ctx) })
	var probeErr error
	tasks.Go(func() error {
		probeErr = probe(ctx, view.Client, stream)
		return probeErr
	})
	tasks.Go(func() error { return s.resync(ctx, view, stream.events == nil, policyChanged) })
	err := tasks.Wait()
	if errors.Is(probeErr, errTimeout) {
		return probeErr // a probe that times out closes the event stream, which the listener may notice first
	}
	return err
}

func listen(ctx context.Context, view *View, stream *eventStream, policyChanged chan<- struct{}) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case event, open := <-stream.events:
			if !open {
				return errEventStreamClosed
			}
			key, added := eventSubject(event)
			if !added {
				view.Invalidate(key)
			}
			view.observer.Changed(key)
			if event.RoutingKey == "policy.set" { // which is also said of an operator policy
				view.Changed(OperatorPolicyKey(key.Vhost, key.Name))
			}
			if key.Kind == KindPolicy || key.Kind == KindOperatorPolicy {
				select {
				case policyChanged <- struct{}{}:
				default:
				}
			}
		}
	}
}

func probe(ctx context.Context, client *Client, stream *eventStream) error {
	for sleep(ctx, probeInterval) {
		if stream.IsClosed() {
			return errEventStreamClosed
		}
		limited, cancel := context.WithTimeout(ctx, probeTimeout)
		err := client.checkAccount(limited)
		if err == nil {
			err = stream.ping(limited)
		}
		cancel()
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

// resync fills the view and then declares the broker healthy. Later listings make up for lost events.
func (s *Session) resync(ctx context.Context, view *View, polled bool, policyChanged <-chan struct{}) error {
	interval := cmp.Or(s.options.Resync, defaultResync)
	if polled {
		interval = pollInterval
	}
	for first := true; ; first = false {
		began := time.Now()
		listing, err := view.relist(ctx)
		// RabbitMQ can fail a listing while one of the things in it is being deleted.
		for tries := 1; err != nil && tries < listingTries && sleep(ctx, attemptInterval); tries++ {
			began = time.Now()
			listing, err = view.relist(ctx)
		}
		if err != nil {
			return err
		}
		rest := max(min(policyPause, interval), listingRest*time.Since(began))
		if listing.Objects != nil {
			s.observer.Listed(listing)
		}
		if first {
			s.report(Health{View: view, Polled: polled})
		}
		if !sleep(ctx, rest) {
			return ctx.Err()
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(interval - rest):
		case <-policyChanged:
		}
	}
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, span time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(span):
		return true
	}
}
