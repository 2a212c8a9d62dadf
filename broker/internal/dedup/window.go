package dedup

import (
	"encoding/binary"
	"slices"
	"sort"

	"github.com/warrenmq/warren/broker/internal/deque"
	"github.com/warrenmq/warren/broker/internal/store"
)

// A Go map of ids to times, with a list to expire them by, would take over 50 bytes for each. A window
// takes under 20: it has each id once, in the order of arrival, and finds it by a table of 4-byte slots.

const (
	chunkIDs = 1 << 10
	// chunkWork is what dropping a chunk counts for in a quota.
	chunkWork = 16 << 10
	// A slot has an id's position in its low bits, and above them a mark that is never zero.
	positionBits = 26
	positionMask = 1<<positionBits - 1
	// From manyIDs on the table is in manyShards parts, so that rebuilding one takes no more than milliseconds.
	manyIDs, manyShards = 1 << 15, 1 << 10
)

// window has ids in the order of their arrival, and numbers them by their position.
type window struct {
	chunks deque.Deque[*chunk]
	// start is the position of the first id, and end the one after the last.
	start, end uint64
	shards     []shard
	slots      int64 // in all shards
	runs       int64 // in all chunks
	// nextToShrink goes round the shards.
	nextToShrink int
}

// chunk is chunkIDs ids that are forgotten together. Only the last one has fewer.
type chunk struct {
	ids []ID
	// runs has an element where the time changes: the time, multiplied by chunkIDs, plus the index of the first id with it.
	runs   []int64
	latest int64
	// stored counts the messages of the store that end in it. They lie below the sequence number storedBelow.
	stored      store.Totals
	storedBelow uint64
}

func (c *chunk) noteStored(seq uint64, size int) {
	c.stored.Add(store.TotalsOf(size, false), +1)
	c.storedBelow = seq + 1
}

// shard is a hash table with linear probing. A slot whose id has left the window stays in use until the next rebuild.
type shard struct {
	slots []uint32
	used  int
}

func (w *window) count() int64     { return int64(w.end - w.start) }
func (w *window) bytes() int64     { return w.count()*idBytes + 4*w.slots + 8*w.runs }
func (w *window) first() *chunk    { return *w.chunks.At(0) }
func (w *window) last() *chunk     { return *w.chunks.At(w.chunks.Len() - 1) }
func (w *window) lastIsFull() bool { return w.end%chunkIDs == 0 }

// The shard, the first slot and the mark come from different bytes of an id.
func (w *window) shardOf(id *ID) *shard {
	return &w.shards[int(binary.LittleEndian.Uint16(id[4:]))&(len(w.shards)-1)]
}

func (s *shard) home(id *ID) int {
	return int(uint64(binary.LittleEndian.Uint32(id[:])) * uint64(len(s.slots)) >> 32)
}

func markOf(id *ID) uint32 { return (uint32(id[6])%63 + 1) << positionBits }

// offsetOf gives how far from the start a slot's id is, or at least count if it has left.
func (w *window) offsetOf(slot uint32) int64 { return int64((slot - uint32(w.start)) & positionMask) }

func (w *window) idAt(offset int64) *ID {
	return &(*w.chunks.At(int(offset / chunkIDs))).ids[offset%chunkIDs]
}

// probe gives the slot that has an id, or else the empty one where it would go.
func (w *window) probe(s *shard, id *ID) *uint32 {
	for i, mark := s.home(id), markOf(id); ; i++ {
		if i == len(s.slots) {
			i = 0
		}
		slot := s.slots[i]
		if slot == 0 || slot&^positionMask == mark && w.offsetOf(slot) < w.count() && *w.idAt(w.offsetOf(slot)) == *id {
			return &s.slots[i]
		}
	}
}

// find gives when an id was last added, and how many were added after it.
func (w *window) find(id ID) (at, age int64, found bool) {
	if w.count() == 0 {
		return 0, 0, false
	}
	s := w.shardOf(&id)
	if s.used == 0 {
		return 0, 0, false
	}
	slot := *w.probe(s, &id)
	if slot == 0 {
		return 0, 0, false
	}
	offset := w.offsetOf(slot)
	runs := (*w.chunks.At(int(offset / chunkIDs))).runs
	after := sort.Search(len(runs), func(i int) bool { return runs[i]%chunkIDs > offset%chunkIDs })
	return runs[after-1] / chunkIDs, w.count() - offset - 1, true
}

func (w *window) add(id ID, at int64) {
	if w.push(id, at); w.shards == nil || len(w.shards) == 1 && w.count() > manyIDs {
		w.indexAll()
	} else {
		w.index(w.count() - 1)
	}
}

// push adds an id that cannot be found until it is indexed.
func (w *window) push(id ID, at int64) {
	if w.lastIsFull() {
		// Only a window that has filled a chunk is likely to fill the next.
		w.chunks.Push(&chunk{ids: make([]ID, 0, min(w.count(), chunkIDs))})
	}
	c := w.last()
	if n := len(c.runs); n == 0 || c.runs[n-1]/chunkIDs != at {
		c.runs, c.latest = append(c.runs, at*chunkIDs+int64(len(c.ids))), max(c.latest, at)
		w.runs++
	}
	c.ids = append(c.ids, id)
	if w.end++; w.lastIsFull() {
		c.runs = slices.Clone(c.runs)
	}
}

// indexAll makes a new table, of the size that the ids need.
func (w *window) indexAll() {
	if w.shards = make([]shard, 1); w.count() > manyIDs {
		w.shards = make([]shard, manyShards)
	}
	size := slotsFor(int(w.count()) / len(w.shards))
	for i := range w.shards {
		w.shards[i].slots = make([]uint32, size)
	}
	w.slots = int64(size * len(w.shards))
	for offset := range w.count() {
		w.index(offset)
	}
}

// slotsFor leaves room for half as many again.
func slotsFor(ids int) int { return ids*3/2 + 16 }

func (w *window) index(offset int64) {
	id := w.idAt(offset)
	s := w.shardOf(id)
	if s.used >= len(s.slots)/8*7 {
		w.rebuild(s)
	}
	slot := w.probe(s, id)
	if *slot == 0 {
		s.used++
	}
	*slot = markOf(id) | (uint32(w.start)+uint32(offset))&positionMask
}

// rebuild drops the slots of the ids that have left, and fits the shard to the rest.
func (w *window) rebuild(s *shard) {
	live := slices.DeleteFunc(s.slots, func(slot uint32) bool { return slot == 0 || w.offsetOf(slot) >= w.count() })
	w.slots -= int64(len(s.slots))
	s.slots, s.used = make([]uint32, slotsFor(len(live))), 0
	w.slots += int64(len(s.slots))
	// All ids are fetched first, so that the processor can wait for several of them at once.
	homes := make([]uint32, len(live))
	for i, slot := range live {
		homes[i] = uint32(s.home(w.idAt(w.offsetOf(slot))))
	}
	for i, slot := range live {
		at := int(homes[i])
		for s.slots[at] != 0 {
			at = (at + 1) % len(s.slots)
		}
		s.slots[at] = slot
	}
	s.used = len(live)
}

func (w *window) dropFirst() {
	c := w.chunks.Pop()
	if w.chunks.Len() == 0 {
		*w = window{}
		return
	}
	w.start, w.runs = w.start+chunkIDs, w.runs-int64(len(c.runs))
	// A shard is rebuilt as it fills, so without this a table would stay large after a burst.
	for i := 0; i < 8 && w.slots > 3*w.count()+16*int64(len(w.shards)); i++ {
		w.nextToShrink = (w.nextToShrink + 1) % len(w.shards)
		w.rebuild(&w.shards[w.nextToShrink])
	}
}
