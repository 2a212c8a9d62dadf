package cluster

import (
	"context"
	"sync"
	"time"
)

// leaderlessTime is how long relayed clients outlast all word from their leader.
const leaderlessTime = electionTicks * tickInterval

// route is a leader in one term. The zero value is none.
type route struct {
	Peer
	term uint64
}

// destination is where clients go at one moment.
type destination struct {
	route
	// service and its lease are set if this node leads, and serves.
	service Service
	lease   *Lease
	// valid ends when the route does, and changed is closed when anything here does.
	valid   context.Context
	changed chan struct{}
}

// admits keeps a leader that may have been replaced from showing its old queues to a new client.
func (d destination) admits() bool { return d.service != nil && d.lease.Holds(time.Now()) }

// router passes the destination from the loop to the goroutines of clients.
type router struct {
	ctx context.Context

	mu         sync.Mutex // guards the fields below
	current    destination
	invalidate context.CancelFunc
	lastKnown  time.Time
}

func (r *router) init(ctx context.Context) {
	r.ctx, r.current.changed, r.invalidate = ctx, make(chan struct{}), func() {}
	r.replace(route{})
}

func (r *router) get() destination {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.current
}

// follow sets the leader. A short time without one, as when a heartbeat is late, ends no relay.
func (r *router) follow(leader route) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if leader != (route{}) {
		r.lastKnown = time.Now()
	} else if time.Since(r.lastKnown) < leaderlessTime {
		return
	}
	if leader != r.current.route {
		r.replace(leader)
	}
}

// drop forgets the leader at once.
func (r *router) drop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.replace(route{})
}

// offer sends clients to a Service, unless the leadership that opened it is over.
func (r *router) offer(as route, service Service, lease *Lease) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current.route == as {
		r.current.service, r.current.lease = service, lease
		r.announce()
	}
}

func (r *router) withdraw(service Service) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current.service == service {
		r.current.service = nil
		r.announce()
	}
}

// replace and announce need mu.

func (r *router) replace(leader route) {
	r.invalidate()
	r.current.route, r.current.service = leader, nil
	r.current.valid, r.invalidate = context.WithCancel(r.ctx)
	r.announce()
}

func (r *router) announce() {
	close(r.current.changed)
	r.current.changed = make(chan struct{})
}
