package flow

import (
	"encoding/binary"
	"fmt"
)

// StampSize is how many bytes of a body the stamp takes.
const StampSize = 16

// Stamp identifies a message. It opens the body.
type Stamp struct{ Producer, Sequence uint64 }

// Put writes the stamp into a body.
func (s Stamp) Put(body []byte) {
	binary.LittleEndian.PutUint64(body[8:], s.Sequence)
	binary.LittleEndian.PutUint64(body, s.Producer)
}

// ReadStamp reads the stamp from a body of at least StampSize bytes.
func ReadStamp(body []byte) Stamp {
	return Stamp{binary.LittleEndian.Uint64(body), binary.LittleEndian.Uint64(body[8:])}
}

// Sink checks the deliveries on one connection. It is for one goroutine.
type Sink struct {
	flow          *Flow
	subscriptions int
	next          []uint64 // the sequence number due, by subscription and then producer
	tallies       []tally  // by producer, since the last Flush
}

type tally struct{ count, fingerprint uint64 }

func newSink(f *Flow, subscriptions int) *Sink {
	s := &Sink{flow: f, subscriptions: subscriptions, tallies: make([]tally, len(f.producers))}
	for range subscriptions {
		for _, p := range f.producers {
			s.next = append(s.next, p.arrived())
		}
	}
	return s
}

// Deliver checks a message, given the start of its body and its whole size. A fault fails the flow.
func (s *Sink) Deliver(subscription int, body []byte, size int) {
	f := s.flow
	if size != f.shape.Size || len(body) < StampSize {
		f.fail(fmt.Errorf("message damaged: a body of %d bytes arrived with %d", f.shape.Size, size))
		return
	}
	stamp := ReadStamp(body)
	if stamp.Producer >= uint64(len(s.tallies)) || uint(subscription) >= uint(s.subscriptions) {
		f.fail(fmt.Errorf("message damaged: unknown publisher %d or subscription %d", stamp.Producer, subscription))
		return
	}
	next := &s.next[subscription*len(s.tallies)+int(stamp.Producer)]
	if stamp.Sequence != *next && (stamp.Sequence < *next || !f.shape.Shared) && !f.shape.Unordered {
		f.fail(outOfOrder(stamp, *next))
		return
	}
	*next = stamp.Sequence + 1
	t := &s.tallies[stamp.Producer]
	t.count++
	t.fingerprint += scramble(stamp.Sequence)
	if f.shape.PerSecond > 0 {
		f.producers[stamp.Producer].clock.arrive(stamp.Sequence)
	}
}

// Flush tells the publishers what has arrived. A consumer calls it before it waits for more.
func (s *Sink) Flush() {
	for id, t := range s.tallies {
		if t.count > 0 {
			p := s.flow.producers[id]
			p.fingerprint.Add(t.fingerprint)
			p.delivered.Add(t.count)
			p.wake()
			s.tallies[id] = tally{}
		}
	}
}

func outOfOrder(got Stamp, due uint64) error {
	fault := "lost or reordered"
	if got.Sequence < due {
		fault = "repeated or reordered"
	}
	return fmt.Errorf("messages %s: number %d of publisher %d arrived when %d was due", fault, got.Sequence, got.Producer, due)
}

// scramble spreads a sequence number over 64 bits, so that different sets have different sums.
func scramble(n uint64) uint64 {
	n = (n + 1) * 0x9e3779b97f4a7c15
	return (n ^ n>>32) * 0xd6e8feb86659fd93
}
