package migrate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/warrenmq/warren/cmd/warren/internal/text"
	"github.com/warrenmq/warren/internal/arguments"
	"github.com/warrenmq/warren/internal/brokerclient"
)

const (
	// maxRounds is how often a queue is moved, if it has messages again at each count.
	maxRounds = 3
	// recoveryTime is how long a queue that cannot be counted is given to come up.
	recoveryTime = 15 * time.Second
	// fewReturns is the delivery limit up to which an interruption is a danger.
	fewReturns = 2
)

type contents map[brokerclient.Key]brokerclient.QueueContents

func (m *migration) readContents(ctx context.Context, broker *brokerclient.Client) (contents, error) {
	var listed []brokerclient.QueueContents
	if err := m.ask(ctx, broker, func() (err error) { listed, err = broker.Contents(ctx); return err }); err != nil {
		return nil, fmt.Errorf("counting the messages on %s: %w", m.nameOf(broker), err)
	}
	all := contents{}
	for _, q := range listed {
		if m.covers(q.Vhost) {
			all[q.Key()] = q
		}
	}
	return all, nil
}

// queue is one of the old broker's, over the whole run.
type queue struct {
	brokerclient.QueueContents
	// listed says that it was there at the last count.
	listed bool
	// moved is a lower bound if inexact, since a shovel's count starts again with Warren.
	moved   int64
	inexact bool
	// found is the most that it was seen to hold.
	found          int64
	onWarrenBefore int64
	// obstacle says why no more is tried, and idle that the last try moved nothing.
	obstacle    string
	tried, idle bool
	keepsShovel bool
}

// isEmpty takes unknown for not empty.
func (q *queue) isEmpty() bool { return q.Messages != nil && *q.Messages == 0 }

func (q *queue) ready() int64 { return ptr.Deref(q.Messages, 0) - q.Unacknowledged }

type queues map[brokerclient.Key]*queue

func (all queues) update(counts contents) {
	for _, q := range all {
		q.listed = false
	}
	for key, counted := range counts {
		if all[key] == nil {
			all[key] = &queue{}
		}
		q := all[key]
		q.QueueContents, q.listed, q.found = counted, true, max(q.found, ptr.Deref(counted.Messages, 0))
	}
}

func (all queues) sorted() []*queue {
	return slices.SortedFunc(maps.Values(all), func(a, b *queue) int { return cmp.Or(cmp.Compare(a.Vhost, b.Vhost), cmp.Compare(a.Name, b.Name)) })
}

// moveMessages moves what the queues hold and counts them, until the count shows nothing more that can be moved.
func (m *migration) moveMessages(ctx context.Context, definitions objects) error {
	all := queues{}
	// A queue that is not listed may still be starting, so each one in the definitions must be accounted for.
	for key, object := range definitions {
		switch o := object.(type) {
		case brokerclient.Queue:
			if m.covers(o.Vhost) {
				all[key] = &queue{QueueContents: brokerclient.QueueContents{Queue: o}}
			}
		case brokerclient.Exchange:
			if m.covers(o.Vhost) && o.Type == arguments.Delayed && !m.From.Info.IsWarren() {
				m.note(key, "the messages that it delays are in no queue, and are not counted. Run this again when the longest delay has passed")
			}
		}
	}
	if err := m.count(ctx, all); err != nil {
		return err
	}
	mv := &mover{migration: m, queues: all}
	for round := 0; round < maxRounds+m.outages; round++ {
		work, err := mv.chooseWork(ctx, definitions)
		if err != nil {
			return err
		} else if len(work) == 0 {
			break
		}
		if err := mv.move(ctx, work); err != nil {
			return err
		}
		if err := m.count(ctx, all); err != nil {
			return err
		}
	}
	return m.reportQueues(ctx, all)
}

// count waits until the counts are from after this call, and from long enough after the broker's start.
func (m *migration) count(ctx context.Context, all queues) error {
	since, outages, told := time.Now(), m.outages, false
	for {
		asked := time.Now()
		counts, err := m.readContents(ctx, m.From)
		if err != nil {
			return err
		} else if m.outages != outages {
			since, outages = time.Now(), m.outages
		}
		all.update(counts)
		var wait time.Duration
		for _, q := range all {
			switch {
			case q.listed && q.Outage != "", !q.listed && q.Durable && !q.AutoDelete && !q.Exclusive:
				wait = recoveryTime
			case q.listed && q.Type != arguments.Classic && !m.From.Info.IsWarren():
				wait = max(wait, brokerclient.StatisticsLag)
			}
		}
		if asked.Sub(since) >= wait || wait == 0 {
			return nil
		} else if !told {
			told = true
			m.Notify("Waiting a few seconds for %s's counts to be current.", m.nameOf(m.From))
		}
		pause(ctx, time.Second)
	}
}

// obstacleTo says why a queue's messages are not to be moved into Warren's queue, or gives "".
func (m *migration) obstacleTo(from *queue, to brokerclient.QueueContents, exists bool) string {
	switch {
	case from.Exclusive:
		return "it is exclusive, so only the connection that made it can read it"
	case from.AutoDelete:
		return "it is auto-delete, so a shovel that is interrupted would delete it with its messages. Let its consumers empty it"
	case from.Type == "stream":
		return "it is a stream, whose messages cannot be taken out. Copy them with a shovel, or let its consumers finish them"
	case !exists:
		return "Warren has no such queue"
	}
	if danger := dangerIn(to, from.QueueContents); danger != "" {
		return "Warren's queue " + danger + ", so it could lose them. Make the two alike, and run this again"
	}
	return ""
}

func settingsOf(q brokerclient.QueueContents) arguments.Queue {
	return arguments.EffectiveQueue(q.Arguments, q.PolicyDefinition, q.Type)
}

// dangerIn says how a queue could lose messages that the old one keeps. Its length limit cannot, since the shovel respects that.
func dangerIn(to, from brokerclient.QueueContents) string {
	old, now := settingsOf(from), settingsOf(to)
	isTighter := func(now, old int64) bool { return now != arguments.Unset && (old == arguments.Unset || now < old) }
	switch {
	case to.Exclusive || to.AutoDelete || !to.Durable && from.Durable:
		return "is temporary"
	case isTighter(now.MessageTTL, old.MessageTTL):
		return fmt.Sprintf("has a shorter message TTL, of %d ms", now.MessageTTL)
	case isTighter(now.Expires, old.Expires):
		return fmt.Sprintf("expires sooner, after %d ms without use", now.Expires)
	case old.DeadLetterExchange != nil && now.DeadLetterExchange == nil:
		return "has no dead-letter exchange"
	default:
		return ""
	}
}

func (q *queue) dropsAfterFewReturns() bool {
	limit := settingsOf(q.QueueContents).DeliveryLimit
	return limit != arguments.Unset && limit <= fewReturns
}

func (m *migration) noteRisks(from *queue, to brokerclient.QueueContents, hasShovel bool) {
	key := from.Key()
	if consumers := ptr.Deref(from.Consumers, 0); consumers > 0 && !hasShovel {
		m.note(key, "%s lists %s, so others may have taken some of its messages", m.nameOf(m.From), text.Count(consumers, "consumer"))
	}
	if expires := settingsOf(to).Expires; expires != arguments.Unset {
		m.note(key, "Warren deletes it, with its messages, after %v without a consumer", time.Duration(expires)*time.Millisecond)
	}
	if !to.Durable {
		m.note(key, "it is not durable, so a crash of Warren loses its messages")
	}
	if from.dropsAfterFewReturns() {
		m.note(key, "its delivery limit is so low that an interruption could cost a message, so it is moved one message at a time")
	}
}

func (m *migration) reportQueues(ctx context.Context, all queues) error {
	onWarren, err := m.readContents(ctx, m.To)
	if err != nil {
		return err
	}
	for _, q := range all.sorted() {
		to, exists := onWarren[q.Key()]
		if !q.listed && (q.Exclusive || q.AutoDelete) {
			continue // its client has left
		}
		r := QueueReport{Vhost: q.Vhost, Name: q.Name, Moved: q.countMoved(to), Left: q.Messages, OnWarren: to.Messages, Problem: m.problemOf(q)}
		if !q.listed {
			r.Left = nil
		}
		if r.Moved > 0 && !exists {
			r.Problem = "Warren's queue has gone since the messages were moved"
		}
		m.report.Queues = append(m.report.Queues, r)
	}
	return nil
}

// countMoved makes up for what a shovel forgot when Warren restarted or failed over, which the run may not have noticed.
func (q *queue) countMoved(to brokerclient.QueueContents) int64 {
	if !q.tried || !q.listed || q.Messages == nil {
		return q.moved
	}
	gone := q.found - *q.Messages
	if !q.inexact {
		gone = min(gone, ptr.Deref(to.Messages, 0)-q.onWarrenBefore)
	}
	return max(q.moved, gone)
}

func (m *migration) problemOf(q *queue) string {
	switch {
	case !q.listed && q.isEmpty() && !q.Durable:
		return ""
	case !q.listed:
		return m.nameOf(m.From) + " no longer lists it"
	case q.isEmpty():
		return ""
	case q.obstacle != "":
		return q.obstacle
	case q.Messages == nil:
		return "it cannot be counted, since " + cmp.Or(q.Outage, "the broker gives no count")
	case q.ready() <= 0:
		return "its consumers have not acknowledged them. Stop the consumers, and run this again"
	default:
		return "more keep coming. Stop its publishers, and run this again"
	}
}
