package engine

import (
	"strings"
	"sync"
	"sync/atomic"
	"time"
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
	diskSince    time.Time // when the disk last had room, or open transactions were made to give theirs
}

// SetShortage says whether memory and disk are short. It is to be called several times a second.
func (e *Engine) SetShortage(memory, disk bool) {
	a := &e.alarms
	a.mu.Lock()
	a.memory, a.disk = memory, disk
	e.updateAlarm()
	now := time.Now()
	if alarm := a.current.Load(); alarm == nil || !alarm.Disk {
		a.diskSince = now
	}
	lasting := now.Sub(a.diskSince) > stagingPatience
	if lasting {
		a.diskSince = now
	}
	a.mu.Unlock()
	if lasting {
		e.dropStaged()
	}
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
