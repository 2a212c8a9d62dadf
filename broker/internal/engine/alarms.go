package engine

import (
	"strings"
	"sync"
	"sync/atomic"
)

// Alarm is a shortage that blocks publishers for as long as it lasts.
type Alarm struct {
	Memory, Disk bool
	// Over is closed when nothing is short any more.
	Over <-chan struct{}
}

// Reason says what is short, in RabbitMQ's words.
func (a *Alarm) Reason() string {
	var short []string
	if a.Memory {
		short = append(short, "memory")
	}
	if a.Disk {
		short = append(short, "disk")
	}
	return "low on " + strings.Join(short, " & ")
}

type alarms struct {
	current atomic.Pointer[Alarm]

	mu           sync.Mutex // guards the fields below, and writes to current
	memory, disk bool
	over         chan struct{}
}

// SetShortage says whether memory and disk are short. It is to be called several times a second.
func (e *Engine) SetShortage(memory, disk bool) {
	e.alarms.mu.Lock()
	defer e.alarms.mu.Unlock()
	e.alarms.memory, e.alarms.disk = memory, disk
	e.updateAlarm()
}

func (e *Engine) updateAlarm() {
	a := &e.alarms
	before, now := a.current.Load(), Alarm{Memory: a.memory, Disk: a.disk || e.store.Full()}
	switch short := now.Memory || now.Disk; {
	case !short && before != nil:
		a.current.Store(nil)
		close(a.over)
		e.config.Logger.Info("the alarm is over, and publishers go on")
	case short && (before == nil || before.Reason() != now.Reason()):
		if before == nil {
			a.over = make(chan struct{})
		}
		now.Over = a.over
		a.current.Store(&now)
		e.config.Logger.Warn("publishers are blocked until consumers catch up or room is made", "reason", now.Reason())
	}
}

// Alarm gives the present alarm, or nil. A protocol asks before it reads on from a client that publishes.
func (e *Engine) Alarm() *Alarm {
	if e.alarms.current.Load() == nil && e.store.Full() {
		e.alarms.mu.Lock()
		e.updateAlarm()
		e.alarms.mu.Unlock()
	}
	return e.alarms.current.Load()
}
