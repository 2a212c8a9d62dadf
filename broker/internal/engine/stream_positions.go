package engine

import (
	"maps"
	"slices"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/catalog"
)

// maxNamedReaders is how many places one stream keeps.
const maxNamedReaders = 1000

// namedReader gives the reader of that name. One that is new starts at the offset, and is stored at once.
func (q *liveQueue) namedReader(name string, offset uint64) (*streamReader, error) {
	if r := q.stream.named[name]; r != nil {
		return r, nil
	} else if len(q.stream.named) >= maxNamedReaders {
		return nil, refuse(Precondition, "%s keeps the places of %d named consumers, which is the limit; delete some", q.describe(), maxNamedReaders)
	}
	r := q.addNamedReader(name, offset)
	catalog.Put(q.vhost.topologyTx(), q.positionOf(r))
	return r, nil
}

func (q *liveQueue) addNamedReader(name string, offset uint64) *streamReader {
	r := &streamReader{Reader: q.Stream.NewReader(offset), name: name, saved: offset}
	q.stream.named[name] = r
	return r
}

func (q *liveQueue) positionOf(r *streamReader) catalog.StreamPosition {
	return catalog.StreamPosition{Vhost: q.vhost.name, Stream: q.Name, Name: r.name, Offset: r.Offset()}
}

// noteMoved has a named reader's place stored when the critical section ends, in one batch with all else that it does.
func (q *liveQueue) noteMoved(r *streamReader) {
	if r.name != "" && !r.unsaved {
		r.unsaved, q.stream.unsaved = true, append(q.stream.unsaved, r)
		q.markDirty()
	}
}

func (q *liveQueue) savePositions() {
	for _, r := range q.stream.unsaved {
		if r.unsaved = false; !r.forgotten && r.Offset() != r.saved {
			r.saved = r.Offset()
			catalog.Put(q.vhost.Tx(), q.positionOf(r))
		}
	}
	q.stream.unsaved = q.stream.unsaved[:0]
}

// forgetReader gives the key of its place, for the caller to delete.
func (q *liveQueue) forgetReader(r *streamReader) string {
	r.forgotten = true
	delete(q.stream.named, r.name)
	return q.positionOf(r).Key()
}

// abandonReaders ends the consumers and their places, since the offsets are about to mean nothing, or other messages.
func (q *liveQueue) abandonReaders() (keys []string) {
	q.cancelConsumers()
	for _, r := range q.stream.named {
		keys = append(keys, q.forgetReader(r))
	}
	return keys
}

// readPositions follows the queues.
func (e *Engine) readPositions(r *catalog.Reader) {
	catalog.Read(r, catalog.KindStreamPosition, func(p catalog.StreamPosition) error {
		if q, err := e.restoredVhost(p.Vhost).queue(p.Stream); err == nil && q.Stream != nil {
			q.addNamedReader(p.Name, p.Offset)
		} else {
			e.config.Logger.Warn("a consumer's stored place has lost its stream, and is left out", "vhost", p.Vhost, "queue", p.Stream, "consumer", p.Name)
		}
		return nil
	})
}

// ForgetStreamConsumer deletes the place that a stream keeps for a name. The next consumer to give it starts where it asks to.
func (c *Connection) ForgetStreamConsumer(queueName, name string) error {
	return c.update(func(*vhost) error {
		q, err := c.queue(auth.Read, queueName)
		if err != nil {
			return err
		} else if q.Stream == nil || q.stream.named[name] == nil {
			return refuse(NotFound, "%s has no consumer named '%s'", q.describe(), name)
		}
		r := q.stream.named[name]
		if len(r.consumers) > 0 || r.unacked > 0 {
			return refuse(Precondition, "the consumer '%s' of %s is running; stop it first", name, q.describe())
		}
		q.vhost.topologyTx().Delete(q.forgetReader(r))
		return nil
	})
}

// StreamState is a stream as it is now.
type StreamState struct {
	// FirstOffset is that of the oldest message, and NextOffset the one that the next gets.
	FirstOffset, NextOffset uint64
	// Consumers has the named ones, running or not, sorted.
	Consumers []NamedConsumer
}

// NamedConsumer is a name that a stream keeps a place for. Its JSON is the management API's.
type NamedConsumer struct {
	Name string `json:"name"`
	StreamPlace
	// Running counts the consumers that give the name now.
	Running int `json:"running"`
}

// StreamPlace is how far a consumer has come.
type StreamPlace struct {
	// Offset is that of the first message that it has not settled, and Lag counts those from there on.
	Offset uint64 `json:"offset"`
	Lag    uint64 `json:"lag"`
}

func (r *streamReader) place() StreamPlace { return StreamPlace{r.Offset(), r.Lag()} }

func (q *liveQueue) streamState() *StreamState {
	state := &StreamState{Consumers: []NamedConsumer{}}
	state.FirstOffset, state.NextOffset = q.Stream.Offsets()
	for _, name := range slices.Sorted(maps.Keys(q.stream.named)) {
		r := q.stream.named[name]
		state.Consumers = append(state.Consumers, NamedConsumer{name, r.place(), len(r.consumers)})
	}
	return state
}
