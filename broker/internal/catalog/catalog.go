// Package catalog defines what the broker stores of its topology, and how. Each durable object is one
// JSON record in the store, under a key made of its kind and its identity. The same types describe an
// object when it is declared or listed.
//
// The keys and the JSON names are part of the data folder's format, and must not change.
package catalog

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store"
)

// Kind is the first word of a record's key.
type Kind string

// The kinds of record. Queues have none: a QueueRecord is stored with its queue's messages.
const (
	KindSeeded          Kind = "seeded"
	KindParameter       Kind = "parameter"
	KindVhost           Kind = "vhost"
	KindUser            Kind = "user"
	KindPermission      Kind = "permission"
	KindTopicPermission Kind = "topic-permission"
	KindPolicy          Kind = "policy"
	KindExchange        Kind = "exchange"
	KindBinding         Kind = "binding"
	KindImport          Kind = "import"
	KindRetained        Kind = "retained"
	KindShovel          Kind = "shovel"
	KindStreamPosition  Kind = "stream-position"
	KindMQTTSession     Kind = "mqtt-session"
	// KindTemporaryQueue is only in a handover.
	KindTemporaryQueue Kind = "temporary-queue"
)

// Key gives the key of the record of this kind that has that identity.
func (k Kind) Key(identity ...string) string {
	key := []byte(k)
	for _, part := range identity {
		key = strconv.AppendQuoteToASCII(append(key, ' '), part)
	}
	return string(key)
}

// KindOf gives the kind of the record with that key.
func KindOf(key string) Kind {
	kind, _, _ := strings.Cut(key, " ")
	return Kind(kind)
}

// Record is an object that can be stored.
type Record interface{ Key() string }

// Seeded records that the data folder has been given its first vhost and user.
type Seeded struct{}

// Key implements Record.
func (Seeded) Key() string { return KindSeeded.Key() }

// Put stores a record, in place of any other with its key.
func Put(tx store.Tx, r Record) { tx.Put(r.Key(), Encode(r)) }

// Encode gives the stored form of a value.
func Encode(value any) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err) // records hold only text, whole numbers and bytes
	}
	return encoded
}

// Reader hands out a store's records, one kind at a time. It stops at its first error. The zero value has none.
type Reader struct {
	unread map[Kind][][]byte
	err    error
}

// NewReader reads the records that the store has now.
func NewReader(s *store.Store) *Reader {
	r, all := &Reader{}, maps.Collect(s.Catalog())
	for _, key := range slices.Sorted(maps.Keys(all)) {
		r.Add(key, all[key])
	}
	return r
}

// Add gives it one more record to hand out.
func (r *Reader) Add(key string, record []byte) {
	if r.unread == nil {
		r.unread = map[Kind][][]byte{}
	}
	r.unread[KindOf(key)] = append(r.unread[KindOf(key)], record)
}

// Read passes each record of a kind to restore, in the order of their keys.
func Read[R Record](r *Reader, kind Kind, restore func(R) error) {
	for i := 0; i < len(r.unread[kind]) && r.err == nil; i++ {
		var record R
		err := json.Unmarshal(r.unread[kind][i], &record)
		if err == nil {
			err = restore(record)
		}
		if err != nil {
			r.err = fmt.Errorf("a stored %s: %w", kind, err)
		}
	}
	delete(r.unread, kind)
}

// ReadQueues passes each of the store's queues to restore, with its record, the oldest first. It gives those that have none.
func (r *Reader) ReadQueues(s *store.Store, restore func(QueueRecord, *store.Queue) error) (undefined []*store.Queue) {
	temporary := map[uint64]QueueRecord{}
	Read(r, KindTemporaryQueue, func(q TemporaryQueue) error { temporary[q.ID] = q.Record; return nil })
	for _, stored := range s.Queues() {
		record, known := temporary[stored.ID()]
		var err error
		switch {
		case r.err != nil:
			return nil
		case stored.Definition() != nil:
			err = json.Unmarshal(stored.Definition(), &record)
		case !known:
			undefined = append(undefined, stored)
			continue
		}
		if err == nil {
			err = restore(record, stored)
		}
		if err != nil {
			r.err = fmt.Errorf("stored queue %d: %w", stored.ID(), err)
		}
	}
	return undefined
}

// Finish gives the first error. A kind that nobody has read is one too, since its objects would be lost.
func (r *Reader) Finish() error {
	if r.err == nil && len(r.unread) > 0 {
		return fmt.Errorf("it has records of kind %q, which a newer release wrote", slices.Sorted(maps.Keys(r.unread)))
	}
	return r.err
}

// CheckName refuses a name that some protocol could not carry. what says whose name it is.
func CheckName(what, name string) error {
	if len(name) > message.MaxShortString {
		return fmt.Errorf("the %s has %d bytes, and the limit is %d", what, len(name), message.MaxShortString)
	}
	if !utf8.ValidString(name) {
		return fmt.Errorf("the %s %q is not valid UTF-8", what, name)
	}
	return nil
}

// CheckRequiredName is CheckName for a name that cannot be empty.
func CheckRequiredName(what, name string) error {
	if name == "" {
		return fmt.Errorf("the %s is empty", what)
	}
	return CheckName(what, name)
}
