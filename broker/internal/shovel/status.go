package shovel

import (
	"cmp"
	"strings"
	"time"

	"github.com/warrenmq/warren/broker/internal/stats"
)

// State is how far a shovel is, in RabbitMQ's words.
type State string

// The states. A shovel that is Terminated tries again, unless its reason says otherwise.
const (
	Starting   State = "starting"
	Running    State = "running"
	Terminated State = "terminated"
)

// Status is how a shovel fares. It holds no password.
type Status struct {
	Vhost, Name string
	// Definition is nil if the stored one cannot be read.
	Definition *Definition
	// SourceURI and DestinationURI are the addresses that were last used.
	SourceURI, DestinationURI string

	State State
	Since time.Time
	// Blocked says that a running shovel waits for its destination to take messages again.
	Blocked bool
	// Reason says why it is not running, or is blocked.
	Reason string

	// Forwarded counts the messages that were confirmed since the shovel was made or changed, or this node began to lead.
	Forwarded uint64
	Rate      float64
	// Pending counts the messages that it has received, and that are not confirmed yet.
	Pending int
	// Remaining is how many it forwards before it deletes itself. It is negative if there is no such limit.
	Remaining int64
}

func (s *shovel) readStatus() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	status, traffic := s.status, s.meter.Read(time.Now().UnixMilli())
	status.Forwarded, status.Rate = traffic.Counts[stats.Confirmed], traffic.Rates[stats.Confirmed]
	if status.Pending = s.inbox.len(); status.State == Running {
		status.Reason = cmp.Or(s.alarm, status.Reason)
		status.Blocked = status.Reason != ""
	}
	return status
}

// report sets the state, and logs a change. A running shovel with a reason is blocked.
func (s *shovel) report(state State, reason string) {
	// It may quote another broker.
	reason = strings.ToValidUTF8(strings.ReplaceAll(reason, "\n", ": "), "?")
	s.mu.Lock()
	before := s.status
	if s.status.State, s.status.Reason = state, reason; state != before.State {
		s.status.Since = time.Now()
	}
	if s.Definition != nil {
		s.status.SourceURI, s.status.DestinationURI, s.status.Remaining = s.from.address().String(), s.to.address().String(), s.remaining
	}
	s.mu.Unlock()
	switch log := s.config.Logger; {
	case state == Terminated && reason != before.Reason:
		log.Warn("a shovel has stopped", "vhost", s.record.Vhost, "shovel", s.record.Name, "reason", reason)
	case state == Running && before.State != Running:
		log.Info("a shovel is running", "vhost", s.record.Vhost, "shovel", s.record.Name)
	}
}

// noteBlocked may be called from any goroutine.
func (s *shovel) noteBlocked(reason string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.alarm = strings.ToValidUTF8(reason, "?")
}

func (s *shovel) countForwarded(count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.meter.Count(time.Now().UnixMilli(), stats.Confirmed, count)
	s.status.Remaining = s.remaining
}
