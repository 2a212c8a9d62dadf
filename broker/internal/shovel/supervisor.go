package shovel

import (
	"bytes"
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/engine"
)

// A shovel that is stopped gets this long to finish its batch, which would otherwise be sent twice.
const stopGrace, shutdownGrace = 3 * time.Second, 500 * time.Millisecond

// Config is what a Supervisor is started with.
type Config struct {
	Logger *slog.Logger
	// ClusterName stands in for the cluster's name until that is set.
	ClusterName string
	// MemoryBytes is what all shovels share for the messages in their hands.
	MemoryBytes int64
}

// Supervisor keeps one shovel running for each that the engine stores.
type Supervisor struct {
	engine *engine.Engine
	config Config
	budget budget
	// stopping and alive are those that each shovel's own come from.
	stopping, alive context.Context
	stop, kill      context.CancelCauseFunc
	running         sync.WaitGroup
	// reconciled is the engine's count of changes when the last reconcile began.
	reconciled atomic.Uint64

	mu      sync.Mutex // guards workers, and additions to running
	workers map[name]*worker
}

type name struct{ vhost, shovel string }

// worker is a shovel and the means to stop it.
type worker struct {
	*shovel
	// retired says that it has been told to stop. It stays listed until it has, so that no successor overlaps it.
	retired bool
	retire  func()
	ended   chan struct{}
}

// Start runs the engine's shovels until Close.
func Start(e *engine.Engine, config Config) *Supervisor {
	s := newSupervisor(e, config)
	s.running.Go(func() {
		for {
			select {
			case <-e.ShovelsChanged():
				s.catchUp()
			case <-s.stopping.Done():
				return
			}
		}
	})
	return s
}

func newSupervisor(e *engine.Engine, config Config) *Supervisor {
	s := &Supervisor{engine: e, config: config, budget: budget{limit: config.MemoryBytes}, workers: map[name]*worker{}}
	s.stopping, s.stop = context.WithCancelCause(context.Background())
	s.alive, s.kill = context.WithCancelCause(context.Background())
	s.reconcile(true)
	return s
}

// Close must come before the engine is stopped.
func (s *Supervisor) Close() {
	s.mu.Lock()
	s.stop(engine.ErrShutdown)
	s.mu.Unlock()
	grace := time.AfterFunc(shutdownGrace, func() { s.kill(engine.ErrShutdown) })
	defer grace.Stop()
	s.running.Wait()
}

// catchUp makes what the engine has stored so far, by whatever way, show in the workers.
func (s *Supervisor) catchUp() {
	if s.reconciled.Load() != s.engine.ShovelChanges() {
		s.reconcile(false)
	}
}

// reconcile starts and stops what has changed. inherited says that the shovels may have been running elsewhere.
func (s *Supervisor) reconcile(inherited bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Counted first, so that a change during the listing is not taken as seen.
	s.reconciled.Store(s.engine.ShovelChanges())
	stored := map[name]bool{}
	for _, record := range s.engine.Shovels() {
		n := name{record.Vhost, record.Name}
		if w := s.workers[n]; w == nil || w.retired || !isSame(w.record, record) {
			s.replace(n, record, inherited)
		}
		stored[n] = true
	}
	for n, w := range s.workers {
		if !stored[n] && !w.retired {
			w.retired = true
			w.retire()
		}
	}
}

func isSame(a, b catalog.Shovel) bool {
	return a.User == b.User && bytes.Equal(a.Definition, b.Definition)
}

// replace starts a shovel, once the one that has its name has ended.
func (s *Supervisor) replace(n name, record catalog.Shovel, inherited bool) {
	if s.stopping.Err() != nil {
		return
	}
	former, w := s.workers[n], &worker{shovel: s.newShovel(record), ended: make(chan struct{})}
	var stop, kill context.CancelFunc
	w.stopping, stop = context.WithCancel(s.stopping)
	w.alive, kill = context.WithCancel(s.alive)
	w.retire = func() { stop(); time.AfterFunc(stopGrace, kill) }
	w.mayHaveConsumed, s.workers[n] = inherited, w
	if former != nil {
		former.retire()
	}
	s.running.Go(func() {
		if former != nil {
			<-former.ended
			former = nil
		}
		done := w.runGuarded()
		kill()
		close(w.ended)
		if done {
			s.deleteFinished(w)
		}
		<-w.stopping.Done()
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.workers[n] == w {
			delete(s.workers, n)
		}
	})
}

func (s *Supervisor) newShovel(record catalog.Shovel) *shovel {
	sh := &shovel{record: record, engine: s.engine, config: &s.config, inbox: inbox{budget: &s.budget, arrived: make(chan struct{}, 1)}}
	sh.status = Status{Vhost: record.Vhost, Name: record.Name, Remaining: never}
	if d, err := Parse(record.Definition); err == nil {
		sh.Definition, sh.status.Definition, sh.remaining = d, d, d.deleteAfter
		sh.from, sh.to = link{End: &d.Source, side: "source"}, link{End: &d.Destination, side: "destination"}
	}
	sh.report(Starting, "")
	return sh
}

func (s *Supervisor) deleteFinished(w *worker) {
	r := w.record
	err := s.engine.DeleteShovel(r.User, r.Vhost, r.Name, func(stored catalog.Shovel) bool { return isSame(stored, r) })
	if err == nil {
		s.config.Logger.Info("a shovel is done, and has deleted itself", "vhost", r.Vhost, "shovel", r.Name)
	}
	s.mu.Lock()
	w.retired = true
	w.retire()
	s.mu.Unlock()
	// The same shovel may have been put again meanwhile.
	s.reconcile(false)
}

// Put stores a shovel, and starts it unless it runs with that definition and user already.
func (s *Supervisor) Put(record catalog.Shovel) (created bool, err error) {
	created, err = s.engine.PutShovel(record.User, record)
	s.catchUp()
	return created, err
}

// Delete removes a shovel, and returns once it has let go of its source.
func (s *Supervisor) Delete(by, vhost, shovel string) error {
	s.catchUp()
	s.mu.Lock()
	w := s.workers[name{vhost, shovel}]
	s.mu.Unlock()
	if err := s.engine.DeleteShovel(by, vhost, shovel, func(catalog.Shovel) bool { return true }); err != nil {
		return err
	}
	if s.catchUp(); w != nil {
		<-w.ended
	}
	return nil
}

// ErrNotFound is the error for a shovel that does not exist.
var ErrNotFound error = &engine.Error{Kind: engine.NotFound, Text: "there is no such shovel"}

// Restart has a shovel drop its connections, and begin anew.
func (s *Supervisor) Restart(vhost, shovel string) error {
	s.catchUp()
	s.mu.Lock()
	defer s.mu.Unlock()
	n := name{vhost, shovel}
	w := s.workers[n]
	if w == nil || w.retired {
		return ErrNotFound
	}
	s.replace(n, w.record, false)
	return context.Cause(s.stopping)
}

// Statuses gives that of each shovel, sorted by vhost and name.
func (s *Supervisor) Statuses() (all []Status) {
	s.catchUp()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range s.workers {
		if !w.retired {
			all = append(all, w.readStatus())
		}
	}
	slices.SortFunc(all, func(a, b Status) int { return cmp.Or(cmp.Compare(a.Vhost, b.Vhost), cmp.Compare(a.Name, b.Name)) })
	return all
}
