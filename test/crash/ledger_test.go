package crash

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

// ledger follows one stream of numbered messages from its publisher to the queue where they end.
type ledger struct {
	// entry is the queue that is published to. With a dead-letter step between, it differs from exit.
	entry, exit string
	arguments   amqp.Table
	// live streams are consumed during the load. The others build a backlog.
	live bool
	// batch is how many messages make one transaction, or zero for confirms.
	batch int

	confirms atomic.Int64
	next     uint64   // the publisher's
	owed     []uint64 // confirmed, and not yet looked for; the publisher's
	seen     map[uint64]bool
}

type ledgers []*ledger

func newLedgers() ledgers {
	dying := amqp.Table{"x-max-length": 50, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}
	all := ledgers{
		{entry: "live", exit: "live", live: true},
		{entry: "quorum", exit: "quorum", live: true, arguments: amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 1000}},
		{entry: "backlog", exit: "backlog"},
		{entry: "overflowing", exit: "dead", arguments: dying},
		{entry: "transacted", exit: "transacted", batch: 8},
	}
	for _, l := range all {
		l.seen = map[uint64]bool{}
	}
	return all
}

func (all ledgers) confirmed() (sum int64) {
	for _, l := range all {
		sum += l.confirms.Load()
	}
	return sum
}

// declare makes the queues before the first kill only, so that they must survive as the messages do.
func (all ledgers) declare(t *testing.T, p *brokerProcess) {
	if all.confirmed() > 0 {
		return
	}
	ch := p.channel(t)
	_, err := ch.QueueDeclare("dead", true, false, false, false, nil)
	testenv.Must(t, err)
	for _, l := range all {
		_, err := ch.QueueDeclare(l.entry, true, false, false, false, l.arguments)
		testenv.Must(t, err)
		testenv.Must(t, ch.QueueBind(l.entry, l.entry, "amq.direct", false, nil))
	}
}

// startLoad runs publishers and consumers until the broker dies.
func (all ledgers) startLoad(t *testing.T, p *brokerProcess) *sync.WaitGroup {
	var load sync.WaitGroup
	for _, l := range all {
		if l.live {
			deliveries := subscribe(t, p.channel(t), l.exit)
			load.Go(func() {
				var last uint64
				for d := range deliveries {
					l.receive(t, d, &last)
					_ = d.Ack(false) // fails once the broker is dead
				}
			})
		}
		ch := p.channel(t)
		if l.batch > 0 {
			testenv.Must(t, ch.Tx())
			load.Go(func() { l.publishTransactions(ch) })
		} else {
			testenv.Must(t, ch.Confirm(false))
			load.Go(func() { l.publishConfirmed(ch) })
		}
	}
	return &load
}

func subscribe(t *testing.T, ch *amqp.Channel, queue string) <-chan amqp.Delivery {
	t.Helper()
	testenv.Must(t, ch.Qos(500, 0, false))
	deliveries, err := ch.Consume(queue, "", false, false, false, false, nil)
	testenv.Must(t, err)
	return deliveries
}

func bodyOf(number uint64) []byte {
	return bytes.Repeat(binary.BigEndian.AppendUint64(nil, number), int(1+number*7919%500))
}

func (l *ledger) publish(ch *amqp.Channel) (*amqp.DeferredConfirmation, error) {
	l.next++
	return ch.PublishWithDeferredConfirm("amq.direct", l.entry, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: bodyOf(l.next)})
}

func (l *ledger) promise(number uint64) {
	l.owed = append(l.owed, number)
	l.confirms.Add(1)
}

func (l *ledger) publishConfirmed(ch *amqp.Channel) {
	const window = 64
	var waiting []*amqp.DeferredConfirmation
	for oldest, alive := l.next+1, true; alive || len(waiting) > 0; {
		if alive && len(waiting) < window {
			confirm, err := l.publish(ch)
			if alive = err == nil; alive {
				waiting = append(waiting, confirm)
			}
			continue
		}
		if waiting[0].Wait() {
			l.promise(oldest)
		}
		waiting, oldest = waiting[1:], oldest+1
	}
}

func (l *ledger) publishTransactions(ch *amqp.Channel) {
	for {
		first := l.next + 1
		for range l.batch {
			_, _ = l.publish(ch) // then the commit fails too
		}
		if ch.TxCommit() != nil {
			return
		}
		for number := first; number <= l.next; number++ {
			l.promise(number)
		}
	}
}

// receive checks one delivery against the last one that the same consumer got.
func (l *ledger) receive(t *testing.T, d amqp.Delivery, last *uint64) {
	number := binary.BigEndian.Uint64(d.Body)
	switch {
	case !bytes.Equal(d.Body, bodyOf(number)):
		t.Errorf("%s: message %d is damaged", l.exit, number)
	case number <= *last:
		t.Errorf("%s: message %d came after %d", l.exit, number, *last)
	case l.seen[number] && !l.live:
		t.Errorf("%s: message %d is back after its acknowledgement was stored", l.exit, number)
	case l.seen[number] && !d.Redelivered:
		t.Errorf("%s: message %d came again without the redelivered flag", l.exit, number)
	}
	l.seen[number], *last = true, number
}

// audit drains every queue, and checks that all that was confirmed has been delivered.
func (all ledgers) audit(t *testing.T, p *brokerProcess) {
	for _, l := range all {
		var last uint64
		l.drain(t, p.channel(t), l.exit, &last)
		if l.entry != l.exit {
			l.drain(t, p.channel(t), l.entry, &last)
		}
		if i := slices.IndexFunc(l.owed, func(number uint64) bool { return !l.seen[number] }); i >= 0 {
			t.Fatalf("%s: the confirmed message %d is lost", l.entry, l.owed[i])
		}
		for number := uint64(1); l.batch > 0 && number < l.next; number++ {
			if number%uint64(l.batch) != 0 && l.seen[number] != l.seen[number+1] {
				t.Fatalf("%s: only a part of the transaction with message %d is there", l.entry, number)
			}
		}
		l.owed = nil
	}
}

func (l *ledger) drain(t *testing.T, ch *amqp.Channel, queue string, last *uint64) {
	q, err := ch.QueueDeclarePassive(queue, true, false, false, false, nil)
	testenv.Must(t, err)
	deliveries := subscribe(t, ch, queue)
	for i := range q.Messages {
		select {
		case d := <-deliveries:
			testenv.Must(t, d.Ack(false))
			l.receive(t, d, last)
		case <-time.After(testenv.Timeout):
			t.Fatalf("%s counts %d messages, and delivered %d", queue, q.Messages, i)
		}
	}
	testenv.Must(t, ch.Close()) // returns once the acknowledgements are stored
}
