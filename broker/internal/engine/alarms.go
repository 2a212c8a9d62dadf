package engine

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/broker/internal/catalog"
)

// blockedWarningInterval is the least time between two log lines about one vhost being blocked.
const blockedWarningInterval = time.Minute

// Alarm is a shortage that blocks publishers for as long as it lasts.
type Alarm struct {
	Memory, Disk bool
	// Vhost is set if only that vhost's publishers are blocked. Limit then says that it has reached MaxBytes.
	Vhost    string
	Limit    bool
	MaxBytes int64
	// Importer is set if Vhost is blocked because its messages go to that other vhost, which uses too much of the disk.
	Importer string
	// Cleared is closed when nothing is short any more.
	Cleared <-chan struct{}
}

// Reason says what is short, in RabbitMQ's words, and names the vhost if there is one. It fits an AMQP short string.
func (a *Alarm) Reason() string {
	var short []string
	if a.Memory {
		short = append(short, "memory")
	}
	if a.Disk {
		short = append(short, "disk")
	}
	shortened := func(name string) string { return strings.ToValidUTF8(name[:min(len(name), 150)], "") }
	reason, name := "low on "+strings.Join(short, " & "), shortened(a.Vhost)
	switch {
	case a.Vhost == "":
		return reason
	case a.Limit:
		return fmt.Sprintf("vhost '%s' has reached its limit of %d bytes (%s)", name, a.MaxBytes, catalog.LimitBytes)
	case len(short) == 0:
		return fmt.Sprintf("low on disk, and vhost '%s', which imports from this one, holds more than its share", shortened(a.Importer))
	}
	return fmt.Sprintf("%s, and vhost '%s' holds more than its share", reason, name)
}

// Cause is Reason as a sentence.
func (a *Alarm) Cause() string {
	if a.Limit {
		return a.Reason()
	}
	return "the broker is " + a.Reason()
}

// alarmState is the alarm of the broker, or of one vhost.
type alarmState struct {
	current atomic.Pointer[Alarm]

	mu      sync.Mutex // guards cleared, writes to current, and the fields of the struct that embeds this one
	cleared chan struct{}
}

// set must be called with mu held. It reports whether the alarm was raised, changed its reason or ended.
func (s *alarmState) set(now Alarm) (changed bool) {
	before, short := s.current.Load(), now.Memory || now.Disk || now.Limit || now.Importer != ""
	if short && before == nil {
		s.cleared = make(chan struct{})
	}
	switch now.Cleared = s.cleared; {
	case !short && before != nil:
		s.current.Store(nil)
		close(s.cleared)
	case short && (before == nil || now != *before):
		s.current.Store(&now)
	default:
		return false
	}
	return true
}

type alarms struct {
	alarmState
	memory, disk bool
	diskSince    time.Time // when the disk last had room, or open transactions were last dropped to make some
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
	lasting := now.Sub(a.diskSince) > stagingTimeout
	if lasting {
		a.diskSince = now
	}
	a.mu.Unlock()
	if lasting {
		for _, v := range e.allVhosts() {
			v.dropStaged(errNoRoomToStage)
		}
	}
}

func (e *Engine) updateAlarm() {
	a := &e.alarms
	if !a.set(Alarm{Memory: a.memory, Disk: a.disk || e.store.Full()}) {
		return
	}
	if now := a.current.Load(); now != nil {
		e.config.Logger.Warn("publishers are blocked until consumers catch up or room is made", "reason", now.Reason())
	} else {
		e.config.Logger.Info("the alarm is over, and publishers go on")
	}
}

// Alarm gives the alarm of the whole broker, or nil.
func (e *Engine) Alarm() *Alarm {
	if e.alarms.current.Load() == nil && e.store.Full() {
		e.alarms.mu.Lock()
		e.updateAlarm()
		e.alarms.mu.Unlock()
	}
	return e.alarms.current.Load()
}

// Alarm gives the broker's alarm, or else that of the connection's vhost, or nil. A protocol checks it before it reads
// more from a client that publishes.
func (c *Connection) Alarm() *Alarm { return c.vhost.blockedBy() }

func (v *vhost) blockedBy() *Alarm {
	if alarm := v.engine.Alarm(); alarm != nil {
		return alarm
	}
	return v.alarm.current.Load()
}

type vhostAlarm struct {
	alarmState
	causes   Alarm
	warnedAt time.Time
	warned   bool // the present alarm has been logged
}

// changeAlarm may be called with or without the vhost's lock.
func (v *vhost) changeAlarm(change func(causes *Alarm)) {
	a, log := &v.alarm, v.engine.config.Logger
	a.mu.Lock()
	defer a.mu.Unlock()
	a.causes.Vhost = v.name
	if change(&a.causes); !a.set(a.causes) {
		return
	}
	switch now := a.current.Load(); {
	case now == nil && a.warned:
		a.warned = false
		log.Info("a vhost's publishers go on", "vhost", v.name)
	case now != nil && time.Since(a.warnedAt) >= blockedWarningInterval:
		a.warnedAt, a.warned = time.Now(), true
		log.Warn("a vhost's publishers are blocked until its consumers catch up", "vhost", v.name, "reason", now.Reason())
	}
}

// BlockedVhosts counts the vhosts that have an alarm of their own, by its causes.
type BlockedVhosts struct {
	Limit, Disk, Memory, Importer int
}

// BlockedVhosts waits for no vhost's lock.
func (e *Engine) BlockedVhosts() (blocked BlockedVhosts) {
	count := func(counter *int, is bool) {
		if is {
			*counter++
		}
	}
	for _, v := range e.allVhosts() {
		if a := v.alarm.current.Load(); a != nil {
			count(&blocked.Limit, a.Limit)
			count(&blocked.Disk, a.Disk)
			count(&blocked.Memory, a.Memory)
			count(&blocked.Importer, a.Importer != "")
		}
	}
	return blocked
}
