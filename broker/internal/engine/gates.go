package engine

import (
	"slices"

	"github.com/warrenmq/warren/broker/internal/dedup"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/internal/arguments"
)

// A gate is an exchange that does more than route: it delays messages, or drops second copies. That
// applies to the queues behind it, and not to those that the message also reaches by another way.

// annotationFilters names the deduplicating exchanges that a message in a transaction has passed.
const annotationFilters = "filters"

func isGate(exchangeType string) bool {
	return exchangeType == arguments.Delayed || exchangeType == arguments.Deduplicating
}

// passage is what the gates on its way do with a message.
type passage struct {
	// filters are the deduplicating exchanges that let it pass, and stoppedBy those that have had it before.
	filters, stoppedBy []*exchange
	// dueAt, unless it is zero, is how long it waits in its targets, except in the undelayed ones. These are not among the targets.
	dueAt     int64
	undelayed targets
}

// passGates follows route, and changes nothing but the targets.
func (v *vhost) passGates(from *exchangeNode, m *message.Message, properties *message.Properties, transient bool, to *targets) (p passage, err error) {
	var closed []*exchangeNode
	defer func() {
		for _, node := range closed {
			node.Closed = false
		}
	}()
	closeAll := func(chosen func(*exchange) bool) (found bool) {
		for _, node := range v.router.Visited() {
			if chosen(node.Value) {
				node.Closed, closed, found = true, append(closed, node), true
			}
		}
		return found
	}
	if id, found := dedup.Of(properties, false); found {
		if closeAll(func(x *exchange) bool { return x.memory != nil && x.memory.Has(id, transient, v.Now) }) {
			v.routeAgain(from, m, properties, to)
		}
		for _, node := range v.router.Visited() {
			if node.Closed {
				p.stoppedBy = append(p.stoppedBy, node.Value)
			} else if node.Value.memory != nil {
				p.filters = append(p.filters, node.Value)
			}
		}
	}
	if len(p.filters) > 0 {
		_, err = headerMilliseconds(properties.Headers, arguments.CacheTTL, 0)
	}
	delays := func(x *exchange) bool { return x.Type == arguments.Delayed }
	if err != nil || !slices.ContainsFunc(v.router.Visited(), func(node *exchangeNode) bool { return delays(node.Value) }) {
		return p, err
	}
	if p.dueAt, err = dueAfter(properties.Headers, arguments.DelayHeader, v.Now); p.dueAt != 0 && !delays(from.Value) {
		closeAll(delays)
		v.routeAgain(from, m, properties, &p.undelayed)
		to.remove(&p.undelayed)
	}
	return p, err
}

func (t *targets) remove(others *targets) {
	gone := map[*liveQueue]bool{}
	for _, q := range slices.Concat(others.own, others.imported) {
		gone[q] = true
	}
	isGone := func(q *liveQueue) bool { return gone[q] }
	t.own, t.imported = slices.DeleteFunc(t.own, isGone), slices.DeleteFunc(t.imported, isGone)
}

// publishPastGates is the rest of publish, for a message that has met a gate.
func (s *Session) publishPastGates(p *Publication, attributes queue.Attributes, to *targets, passed *passage) error {
	v, m := s.connection.vhost, &p.Message
	for _, x := range passed.stoppedBy {
		s.count(&x.meter, stats.Deduplicated, 1)
		v.Tx() // see isDuplicate
	}
	if attributes.Confirmed && s.transaction == nil && slices.ContainsFunc(passed.filters, func(x *exchange) bool { return !x.memory.hasRoom() }) {
		p.Outcome = Refused
		return nil
	}
	outcome, delayed := Unroutable, attributes
	delayed.DueAt = max(attributes.DueAt, passed.dueAt)
	if passed.undelayed.count() > 0 {
		if err := s.enqueueOrHold(p, &attributes, &passed.undelayed, overflowState{}); err != nil {
			return err
		}
		outcome, p.Mandatory = p.Outcome, p.Mandatory && p.Outcome == Unroutable
	}
	if len(passed.stoppedBy) > 0 && outcome == Unroutable {
		outcome, p.Mandatory = Queued, false
	}
	if s.transaction != nil && len(passed.filters) > 0 {
		names := make([]message.Value, len(passed.filters))
		for i, x := range passed.filters {
			names[i] = message.Text(x.Name)
		}
		m.Annotations = m.Annotations.With(annotationFilters, message.Array(names...))
	}
	err := s.enqueueOrHold(p, &delayed, to, overflowState{})
	if p.Outcome == Unroutable || outcome == Refused {
		p.Outcome = outcome
	}
	if s.transaction == nil && p.Outcome == Queued {
		rememberAt(passed.filters, m, attributes)
	}
	return err
}

// rememberAt follows a message's arrival in its queues. One that they refused must be able to come again.
func rememberAt(filters []*exchange, m *message.Message, attributes queue.Attributes) {
	if len(filters) == 0 {
		return
	}
	properties := m.Decoded()
	id, _ := dedup.Of(&properties, false)
	ttl, _ := headerMilliseconds(properties.Headers, arguments.CacheTTL, 0)
	for _, x := range filters {
		if x.memory.hasRoom() {
			x.memory.remember(id, !attributes.Persistent, ttl)
		}
	}
}

// takeFilters gives the deduplicating exchanges that a transaction's message passes, at its commit. If one has had
// another copy since the message was routed, the queues behind it leave the targets, and stopped is true.
func (v *vhost) takeFilters(m *message.Message, attributes queue.Attributes, to *targets) (filters []*exchange, stopped bool) {
	names := m.Annotations.Get(annotationFilters)
	if names == nil {
		return nil, false
	}
	m.Annotations = m.Annotations.Without(annotationFilters)
	properties := m.Decoded()
	id, _ := dedup.Of(&properties, false)
	var stoppedBy []*exchangeNode
	for item := range names.Items() {
		name, _ := item.Text()
		switch x, err := v.exchange(string(name)); {
		case err != nil || x.memory == nil:
		case x.memory.isDuplicate(id, !attributes.Persistent):
			stoppedBy = append(stoppedBy, x.node)
		default:
			filters = append(filters, x)
		}
	}
	from := v.router.Exchange(m.Exchange)
	if len(stoppedBy) == 0 || from == nil {
		return filters, false
	}
	var behind, beside targets
	v.route(from, m, &properties, &behind)
	for _, node := range stoppedBy {
		node.Closed = true
		defer func() { node.Closed = false }()
	}
	v.routeAgain(from, m, &properties, &beside)
	behind.remove(&beside)
	to.remove(&behind)
	return slices.DeleteFunc(filters, func(x *exchange) bool { return !slices.Contains(v.router.Visited(), x.node) }), true
}
