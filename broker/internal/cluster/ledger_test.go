package cluster

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/internal/cluster/peer"
	"github.com/warrenmq/warren/broker/internal/cluster/proxy"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store"
)

// ledger knows what clients were promised, and checks each new leader's store against that.
type ledger struct {
	mu        sync.Mutex // guards the rest
	messages  []outcome  // by number
	confirmed int
	// audited is the highest index that a sound store has been seen with.
	audited, highest store.Index
	// leases has every lease so far, and the node that had it.
	leases map[*Lease]string
	// formats has that of each store when its service began.
	formats    []uint32
	violations []string
}

// outcome has the indexes at which a message's arrival and removal were confirmed, or zeros.
type outcome struct {
	stored, removed store.Index
	taken           bool
}

func bodyOf(number int) []byte {
	return bytes.Repeat(binary.AppendUvarint(nil, uint64(number)), 1+number*7919%150)
}

func numberOf(body []byte) int {
	number, _ := binary.Uvarint(body)
	return int(number)
}

func (l *ledger) locked(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
}

func (l *ledger) violate(format string, args ...any) {
	l.violations = append(l.violations, fmt.Sprintf(format, args...))
}

func (l *ledger) noteElection(leader string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for lease, holder := range l.leases {
		if holder != leader && lease.Holds(time.Now()) {
			l.violate("%s was elected while %s held a lease", leader, holder)
		}
	}
}

// audit holds a store to the promises up to its own end: a leader that is slow to start may have
// been replaced already. A store that lacks later ones is found out when it has grown past them.
func (l *ledger) audit(end store.Index, held []store.StoredMessage, delivered uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	has, previous := map[int]bool{}, -1
	for _, m := range held {
		switch number := numberOf(m.Message.Body); {
		case number >= len(l.messages) || !bytes.Equal(m.Message.Body, bodyOf(number)):
			l.violate("a message was invented: %q", m.Message.Body)
		case number <= previous:
			l.violate("message %d follows %d", number, previous)
		case m.Seq >= delivered:
			l.violate("message %d would not be marked as redelivered", number)
		default:
			has[number], previous = true, number
		}
	}
	for number, p := range l.messages {
		if p.stored != 0 && p.stored <= end && !p.taken && !has[number] {
			l.violate("message %d was confirmed at %d, and is lost", number, p.stored)
		} else if p.removed != 0 && p.removed <= end && has[number] {
			l.violate("message %d was removed at %d, and is back", number, p.removed)
		}
	}
	l.audited = max(l.audited, end)
}

// worker is a service that publishes to one queue and consumes from it, without waiting for commits.
type worker struct {
	*ledger
	store   *store.Store
	queue   *store.SubQueue
	random  *rand.Rand
	stopped context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
}

func (l *ledger) serve(s *store.Store, seed uint64) (proxy.Service, error) {
	w := &worker{ledger: l, store: s, random: rand.New(rand.NewPCG(seed, 1))}
	tx := s.Begin()
	if len(s.Queues()) == 0 {
		tx.CreateQueue([]byte("queue"))
	}
	tx.Put("served", nil)
	end := tx.End()
	if err := s.Wait(end); err != nil {
		return nil, err
	}
	w.queue = s.Queues()[0].SubQueue(0)
	held, err := w.queue.Read(0, 1<<30, nil)
	if err != nil {
		return nil, err
	}
	l.audit(end, held, w.queue.State().Delivered)
	w.stopped, w.stop = context.WithCancel(context.Background())
	w.running.Go(func() {
		for peer.Sleep(w.stopped, time.Duration(w.random.Int64N(int64(time.Millisecond<<w.random.IntN(9))))) {
			if w.publish(); w.random.IntN(12) == 0 {
				w.consume()
			}
		}
	})
	return w, nil
}

func (w *worker) publish() {
	var number int
	w.locked(func() { number, w.messages = len(w.messages), append(w.messages, outcome{}) })
	tx := w.store.Begin()
	tx.Publish(&message.Message{Body: bodyOf(number)}, []store.Placement{{SubQueue: w.queue}})
	w.promise(tx.End(), func(index store.Index) { w.messages[number].stored, w.confirmed = index, w.confirmed+1 })
}

// consume leaves a backlog, so that there are files to compact and to send.
func (w *worker) consume() {
	if w.queue.State().Totals.Messages < 60 {
		return
	}
	taken, err := w.queue.Read(0, 2<<10, nil)
	if err != nil {
		return
	}
	for _, m := range taken {
		number := numberOf(m.Message.Body)
		w.locked(func() { w.messages[number].taken = true })
		tx := w.store.Begin()
		tx.Remove(w.queue, m.Seq, m.Seq+1, store.Totals{Messages: 1, Bytes: int64(len(m.Message.Body))})
		w.promise(tx.End(), func(index store.Index) { w.messages[number].removed = index })
	}
}

func (w *worker) promise(index store.Index, note func(store.Index)) {
	w.store.Notify(index, func(err error) {
		if err == nil {
			w.locked(func() { note(index); w.highest = max(w.highest, index) })
		}
	})
}

// Accept tells a client which listener and address it was seen with, or else echoes it.
func (w *worker) Accept(listener string, client net.Conn) {
	w.running.Go(func() {
		defer client.Close()
		if listener == "echo" {
			defer context.AfterFunc(w.stopped, func() { client.Close() })()
			_, _ = io.Copy(client, client) // until either side ends
			return
		}
		_, _ = io.WriteString(client, listener+" "+client.RemoteAddr().String()) // the client notices
	})
}

func (w *worker) Close() {
	w.stop()
	w.running.Wait()
}
