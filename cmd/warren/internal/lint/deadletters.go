package lint

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/cmd/warren/internal/plan"
	"github.com/warrenmq/warren/cmd/warren/internal/text"
	"github.com/warrenmq/warren/internal/arguments"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

// maxShownLoop is how many queues of a loop a finding names.
const maxShownLoop = 10

// probe is a message on its way to an exchange. Its headers are JSON, so that it can be a map's key.
type probe struct {
	vhost, exchange, key, headers string
	// direct says that it has come with exactly this key.
	direct bool
}

// arrivals gives a message for each binding to a queue, as that binding would bring it, or else one
// sent by the queue's name. A topic pattern is a key that matches itself.
func (l *linter) arrivals(q brokerclient.Queue) (letters []probe) {
	for _, b := range l.incoming[q.Key()] {
		direct := l.RoutesAs(b.Key().Source().Vhost, b.Source) == arguments.Direct
		letters = append(letters, probe{q.Vhost, b.Source, b.RoutingKey, b.Key().Arguments, direct})
	}
	if len(letters) == 0 {
		letters = append(letters, probe{vhost: q.Vhost, key: q.Name, direct: true})
	}
	return letters
}

// dead gives a message as a queue with a dead-letter exchange passes it on.
func (m probe) dead(settings arguments.Queue) probe {
	if m.exchange, m.direct = *settings.DeadLetterExchange, false; settings.DeadLetterRoutingKey != nil {
		m.key = *settings.DeadLetterRoutingKey
	}
	return m
}

// route asks the broker's router. A message that cannot be routed reaches nothing.
func (l *linter) route(m probe) []string {
	var headers brokerclient.Table
	_ = json.Unmarshal([]byte(m.headers), &headers)
	queues, _ := l.Model.Reach(broker.Probe{Vhost: m.vhost, Exchange: m.exchange, RoutingKey: m.key, Headers: headers})
	return queues
}

func (l *linter) checkDeadLetterTarget(item plan.Item, q brokerclient.Queue) {
	settings, _ := l.Model.Queue(q.Vhost, q.Name)
	if settings.DeadLetterExchange == nil {
		return
	}
	target := plan.ExchangeKey(q.Vhost, *settings.DeadLetterExchange)
	exchangeField, keyField := fieldOf(q, arguments.DeadLetterExchange), fieldOf(q, arguments.DeadLetterRoutingKey)
	report := func(severity plan.Severity, field, format string, args ...any) {
		if q.Arguments[arguments.DeadLetterExchange] == nil {
			format += " (a policy sets its dead-letter exchange)"
		}
		l.report(item, field, severity, ruleDeadLetterTarget, "its dead letters reach no queue, so "+topology.UnroutedDeadLetters(q, settings, true)+": "+format, args...)
	}
	switch missing, targetType := l.missing(target), l.RoutesAs(q.Vhost, target.Name); {
	case missing != "":
		report(plan.Error, exchangeField, "%s", missing)
	case !l.Has(target):
	case target.Name == "" && settings.DeadLetterRoutingKey != nil:
		if missing := l.missing(plan.QueueKey(q.Vhost, *settings.DeadLetterRoutingKey)); missing != "" {
			report(plan.Error, keyField, "%s", missing)
		}
	case target.Name != "" && !l.leading[target]:
		report(plan.Error, exchangeField, "no binding leads from exchange %q to a queue", target.Name)
	case targetType != arguments.Direct && targetType != arguments.Topic:
	default:
		if key, lost := l.lostKey(q, settings); lost && settings.DeadLetterRoutingKey != nil {
			report(plan.Error, keyField, "exchange %q routes nothing with the key %q", target.Name, key)
		} else if lost {
			report(plan.Warning, exchangeField, "they keep their key, and exchange %q routes nothing with the key %q", target.Name, key)
		}
	}
}

// lostKey gives a key that the queue's dead letters surely can have, and that gets them nowhere.
func (l *linter) lostKey(q brokerclient.Queue, settings arguments.Queue) (key string, lost bool) {
	for _, m := range l.arrivals(q) {
		known := settings.DeadLetterRoutingKey != nil || m.direct
		if m = m.dead(settings); known && len(l.route(m)) == 0 && !l.mayGoFurther(m) {
			return m.key, true
		}
	}
	return "", false
}

// mayGoFurther reports whether a message is imported, or meets an exchange that looks at its headers or that others may bind to.
func (l *linter) mayGoFurther(m probe) bool {
	explanation, _ := l.Model.Explain(broker.Probe{Vhost: m.vhost, Exchange: m.exchange, RoutingKey: m.key})
	for _, hop := range explanation.Hops {
		if l.RoutesAs(m.vhost, hop.Exchange) == arguments.Headers || l.exported[plan.ExchangeKey(m.vhost, hop.Exchange)] {
			return true
		}
	}
	return len(explanation.Imports) > 0
}

// discardsByItself reports whether a queue dead-letters with no client's doing.
func discardsByItself(q arguments.Queue) bool {
	return q.MessageTTL != arguments.Unset ||
		(q.MaxLength != arguments.Unset || q.MaxLengthBytes != arguments.Unset) && q.Overflow != arguments.RejectPublish
}

// checkDeadLetterLoops passes over a loop in which some queues have a TTL and others none, since
// that is how a delayed retry is built.
func (l *linter) checkDeadLetterLoops() {
	for _, automatic := range []bool{true, false} {
		search := loopSearch{linter: l, automatic: automatic, depth: map[probe]int{}, reported: map[brokerclient.Key]bool{}}
		for _, item := range l.Items {
			if q, isQueue := item.Object.(brokerclient.Queue); isQueue {
				for _, m := range l.arrivals(q) {
					search.follow(q.Name, m)
				}
			}
		}
	}
}

// loopSearch goes depth first among the queues that discard by themselves, or among those that do not.
type loopSearch struct {
	*linter
	automatic bool
	path      []string
	// depth is, for each probe being followed, the length of the path when it was sent; then -1.
	depth    map[probe]int
	reported map[brokerclient.Key]bool
}

func (s *loopSearch) follow(queue string, m probe) {
	settings, _ := s.Model.Queue(m.vhost, queue)
	if settings.DeadLetterExchange == nil || discardsByItself(settings) != s.automatic {
		return
	}
	s.path = append(s.path, queue)
	m = m.dead(settings)
	if depth, seen := s.depth[m]; !seen {
		s.depth[m] = len(s.path)
		for _, next := range s.route(m) {
			s.follow(next, m)
		}
		s.depth[m] = -1
	} else if depth >= 0 {
		s.reportLoop(m.vhost, s.path[depth:])
	}
	s.path = s.path[:len(s.path)-1]
}

func (s *loopSearch) reportLoop(vhost string, loop []string) {
	first := slices.Index(loop, slices.Min(loop))
	key := plan.QueueKey(vhost, loop[first])
	if s.reported[key] {
		return
	}
	s.reported[key] = true
	var shown []string
	for i := range min(len(loop), maxShownLoop) {
		shown = append(shown, text.Name(loop[(first+i)%len(loop)]))
	}
	if len(loop) > maxShownLoop {
		shown = append(shown, "…")
	}
	circle := strings.Join(append(shown, shown[0]), " → ")
	item, _ := s.Find(key)
	q, _ := item.Object.(brokerclient.Queue)
	exchangeField := fieldOf(q, arguments.DeadLetterExchange)
	if s.automatic {
		s.report(item, exchangeField, plan.Error, ruleDeadLetterLoop,
			"dead letters go round in a circle (%s), so the broker takes out those that expire or overflow: Warren parks the stored ones that no other queue takes", circle)
	} else {
		s.report(item, exchangeField, plan.Warning, ruleDeadLetterLoop,
			"dead letters go round in a circle (%s), so a rejected message comes back at once, for ever", circle)
	}
}
