package store

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store/backlog"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
	"github.com/warrenmq/warren/internal/testenv"
)

// sample is a small, cleanly stopped data folder with every kind of file and record.
type sample struct{ files map[string][]byte }

const sampleMessages = 12

func sampleMessage(seq uint64) StoredMessage {
	size := 20
	if seq == 3 {
		size = backlog.BlockBytes // so that it lies apart or, in format 1, its extent has a table
	}
	return StoredMessage{Seq: seq, Expires: int64(seq%2) * 1_800_000_000_000, Message: message.Message{
		Exchange: "orders", RoutingKey: fmt.Append(nil, "key.", seq), Properties: []byte{0x10, 0, 2},
		Annotations: message.Table{}.Append("n", message.Bool(true)), Body: bodyOf(seq, size),
	}}
}

// sampleModel is what the sample holds when it is opened.
func sampleModel() *model {
	m := newModel()
	m.catalog["vhost"], m.catalog["user"] = "/", "ada"
	m.definitions[1], m.definitions[2] = []byte("payments"), []byte("audit, edited")
	for _, key := range []subQueueKey{{1, 0}, {2, 1}} {
		sub := modelSubQueue{published: sampleMessages}
		for seq := uint64(1); seq <= sampleMessages; seq++ {
			sub.messages = append(sub.messages, sampleMessage(seq))
		}
		if key.queue == 1 {
			sub.messages[1].DeliveryState, sub.messages[7].DeliveryState, sub.delivered = 2, 1, 8
			sub.messages = slices.DeleteFunc(sub.messages, func(m StoredMessage) bool { return m.Seq == 1 || m.Seq == 5 || m.Seq == 9 })
		} else {
			sub.messages = slices.DeleteFunc(sub.messages, func(m StoredMessage) bool { return m.Seq == 3 || m.Seq == 10 })
		}
		m.subQueues[key] = sub
	}
	return m
}

func sampleFolder(t testing.TB) sample {
	t.Helper()
	fs := simfs.New(1)
	s := openOn(t, fs)
	var payments, audit *SubQueue
	add := func(tx Tx, from, to uint64) {
		for seq := from; seq < to; seq++ {
			m := sampleMessage(seq)
			tx.Publish(&m.Message, []Placement{{SubQueue: payments, Expires: m.Expires}, {SubQueue: audit, Expires: m.Expires, Transient: seq == 10}})
		}
	}
	remove := func(tx Tx, sub *SubQueue, seq uint64) {
		tx.Remove(sub, seq, seq+1, totalsOfAll([]StoredMessage{sampleMessage(seq)}))
	}
	commit(t, s, func(tx Tx) {
		tx.Put("vhost", []byte("/"))
		tx.Put("exchange", []byte("orders"))
		payments, audit = tx.CreateQueue([]byte("payments")).SubQueue(0), tx.CreateQueue([]byte("audit")).SubQueue(1)
		add(tx, 1, 7)
		remove(tx, payments, 1)
		remove(tx, payments, 5)
		remove(tx, audit, 3)
		tx.SetDeliveryState(payments, 2, 2)
	})
	testenv.Must(t, s.compactor.reclaim(true))
	testenv.Must(t, s.Close())

	s = openOn(t, fs)
	s.compactor.mu.Lock() // what follows stays in the log
	payments, audit = s.Queues()[0].SubQueue(0), s.Queues()[1].SubQueue(1)
	commit(t, s, func(tx Tx) { add(tx, 7, 10) })
	testenv.Must(t, s.wal.RotateFrom(1))
	commit(t, s, func(tx Tx) {
		add(tx, 10, sampleMessages+1)
		tx.Put("user", []byte("ada"))
		tx.Delete("exchange")
		tx.DefineQueue(audit.queue, []byte("audit, edited"))
		tx.DeleteQueue(tx.CreateQueue([]byte("deleted")))
		tx.CreateQueue(nil)
	})
	commit(t, s, func(tx Tx) {
		remove(tx, payments, 9)
		tx.SetDeliveryState(payments, 8, 1)
		tx.MarkDelivered(payments, 9)
	})
	s.compactor.wasteLeft = false
	s.compactor.mu.Unlock()
	testenv.Must(t, s.Close())
	return sample{fs.Files()}
}

// with gives a disk that holds the sample with one file replaced, or removed if data is nil.
func (s sample) with(name string, data []byte) *simfs.FS {
	files := maps.Clone(s.files)
	if files[name] = data; data == nil {
		delete(files, name)
	}
	return simfs.Holding(files)
}

func flipped(data []byte, offset, bit int) []byte {
	data = slices.Clone(data)
	data[offset] ^= 1 << bit
	return data
}
