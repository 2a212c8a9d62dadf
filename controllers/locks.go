package controllers

import (
	"slices"
	"sync"
)

// locks lets one reconcile at a time decide about an object on a broker.
type locks struct {
	mu   sync.Mutex // guards held
	held map[string]chan struct{}
}

// lock takes all the names, in an order that is the same for everyone.
func (l *locks) lock(names []string) (unlock func()) {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	released := make(chan struct{})
	for _, name := range names {
		for other := l.try(name, released); other != nil; other = l.try(name, released) {
			<-other
		}
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, name := range names {
			delete(l.held, name)
		}
		close(released)
	}
}

// awaitFree returns once whoever holds a name now has let go.
func (l *locks) awaitFree(name string) { l.lock([]string{name})() }

// try takes a name, or gives a channel that closes when its holder lets go.
func (l *locks) try(name string, released chan struct{}) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if other, taken := l.held[name]; taken {
		return other
	}
	if l.held == nil {
		l.held = map[string]chan struct{}{}
	}
	l.held[name] = released
	return nil
}
