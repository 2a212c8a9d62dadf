package format

import (
	"bytes"
	"math/bits"

	"github.com/warrenmq/warren/broker/internal/store/seqset"
)

// versionTag opens the content of a manifest after version 1, and is followed by the version, so that
// a repair can do without the file's header. No content of version 1 begins so: it is a zero written long.
var versionTag = []byte{0x80, 0}

// Manifest is the stored form of a checkpoint: the store's state just after the batch of Index.
type Manifest struct {
	Version     uint32
	Index       Index
	Term        uint64
	LastQueueID uint64
	LastBacklog uint64
	// LogFirst is the first batch that the log still has. The live messages of earlier ones are in backlog files.
	LogFirst Index
	// Backlogs has the size of each backlog file, by its number.
	Backlogs map[uint64]int64
	// Catalog is so many Keys, each encoded with its value. One may come twice, with the same value.
	Catalog   []byte
	Keys      int
	Queues    []Queue
	SubQueues []*SubQueue
}

// Queue is what a manifest says of a queue.
type Queue struct {
	ID         uint64
	Definition []byte
}

// SubQueue is what a manifest says of a queue's messages of one priority.
type SubQueue struct {
	QueueID  uint64
	Priority uint8
	// Live is the seqs that have been given out and not removed.
	Live   seqset.Set
	Totals Totals
	// Delivered is above every seq that may have been sent to a consumer.
	Delivered uint64
	// StaleBelow is the first seq since the last start, if that start ended any transient message.
	// A transient message below it is gone, though Live learns so only when a read comes across it.
	StaleBelow uint64
	// DeliveryStates has those that were set after their messages were stored.
	DeliveryStates seqset.Map
	// Extents hold the messages that have left the log. The slice is replaced, never changed.
	Extents []Extent
}

// IsStale reports whether a restart has ended an entry's message.
func (q *SubQueue) IsStale(e *QueueEntry) bool { return e.Transient && e.Seq < q.StaleBelow }

// Append encodes the manifest's content.
func (m *Manifest) Append(out []byte) []byte {
	if m.Version > First {
		out = AppendNumbers(append(out, versionTag...), uint64(m.Version))
	}
	out = AppendNumbers(out, uint64(m.Index), m.Term, m.LastQueueID, m.LastBacklog, uint64(m.LogFirst), uint64(len(m.Backlogs)))
	for number, size := range m.Backlogs {
		out = AppendNumbers(out, number, uint64(size))
	}
	out = append(AppendNumbers(out, uint64(m.Keys)), m.Catalog...)
	out = AppendNumbers(out, uint64(len(m.Queues)))
	for _, q := range m.Queues {
		out = AppendDefinition(AppendNumbers(out, q.ID), q.Definition)
	}
	out = AppendNumbers(out, uint64(len(m.SubQueues)))
	for _, q := range m.SubQueues {
		out = q.append(out, m.Version)
	}
	return out
}

func (q *SubQueue) append(out []byte, version uint32) []byte {
	out = AppendNumbers(out, q.QueueID, uint64(q.Priority), q.Live.First, q.Live.Next, q.Delivered, q.StaleBelow)
	out = AppendNumbers(AppendTotals(out, q.Totals), uint64(len(q.Live.Holes)))
	end := q.Live.First
	for _, hole := range q.Live.Holes {
		out, end = AppendNumbers(out, hole.From-end, hole.To-hole.From), hole.To
	}
	out, end = AppendNumbers(appendDeliveryStates(out, q.DeliveryStates, version), uint64(len(q.Extents))), 0
	for i := range q.Extents {
		out, end = q.Extents[i].append(out, end, version), q.Extents[i].Seqs.To
	}
	return out
}

// appendDeliveryStates writes a list of page, state and seqs or, in version 1, of seq and state.
func appendDeliveryStates(out []byte, states seqset.Map, version uint32) []byte {
	var list []byte
	var length uint64
	for page, groups := range states {
		for _, group := range groups {
			if version > First {
				list, length = AppendNumbers(list, page, group.Value, group.Seqs), length+1
				continue
			}
			for seqs := group.Seqs; seqs != 0; seqs &= seqs - 1 {
				list, length = AppendNumbers(list, page*seqset.PageSeqs+uint64(bits.TrailingZeros64(seqs)), group.Value), length+1
			}
		}
	}
	return append(AppendNumbers(out, length), list...)
}

// ManifestHead reads a manifest's content only as far as the files that it needs.
func (d *Decoder) ManifestHead() *Manifest {
	m := &Manifest{Version: First, Backlogs: map[uint64]int64{}}
	if rest, tagged := bytes.CutPrefix(d.Data, versionTag); tagged {
		d.Data = rest
		if m.Version = uint32(d.Number()); m.Version <= First || m.Version > Latest {
			d.fail()
		}
	}
	m.Index, m.Term = Index(d.Number()), d.Number()
	m.LastQueueID, m.LastBacklog, m.LogFirst = d.Number(), d.Number(), Index(d.Number())
	for range d.count() {
		number := d.Number()
		m.Backlogs[number] = int64(d.Number())
		if !IsKept(number) {
			m.LastBacklog = max(m.LastBacklog, number) // or the next file would take the place of one in use
		}
	}
	return m
}

// ParseManifest reads all of a manifest's content, and reports whether it is well formed.
func ParseManifest(content []byte) (*Manifest, bool) {
	d := &Decoder{Data: content}
	m := d.ManifestHead()
	m.Keys = d.count()
	catalog := d.Data
	for range 2 * m.Keys {
		d.Bytes()
	}
	m.Catalog, m.Queues = catalog[:len(catalog)-len(d.Data)], make([]Queue, d.count())
	defined := make(map[uint64]bool, len(m.Queues))
	for i := range m.Queues {
		m.Queues[i] = Queue{d.Number(), d.Definition()}
		defined[m.Queues[i].ID] = true
	}
	for range d.count() {
		q := d.subQueue(m)
		if d.Failed || !defined[q.QueueID] {
			return nil, false
		}
		m.SubQueues = append(m.SubQueues, q)
	}
	return m, d.Done() && m.LogFirst > 0
}

func (d *Decoder) subQueue(m *Manifest) *SubQueue {
	q := &SubQueue{QueueID: d.Number(), Priority: uint8(d.Number()), Live: seqset.Set{First: d.Number(), Next: d.Number()}}
	q.Delivered, q.StaleBelow, q.Totals = d.Number(), d.Number(), d.Totals()
	if q.Live.First == 0 || q.Live.First > q.Live.Next {
		d.fail()
	}
	end := q.Live.First
	for range d.count() {
		hole := d.rangeAfter(end, q.Live.Next)
		q.Live.Remove(hole)
		end = hole.To
	}
	for range d.count() {
		if m.Version > First {
			q.DeliveryStates.SetGroup(d.Number(), seqset.Group{Value: d.Number(), Seqs: d.Number()})
		} else {
			q.DeliveryStates.Set(d.Number(), d.Number())
		}
	}
	end, q.Extents = 0, make([]Extent, d.count())
	for i := range q.Extents {
		e := d.extent(end, q.Live.Next, m.Version)
		if e.Offset < 0 || e.Offset > m.Backlogs[e.File]-int64(e.Size)-int64(e.TableSize) {
			d.fail()
		}
		q.Extents[i], end = e, e.Seqs.To
	}
	return q
}
