package message

import (
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
)

// Memory holds a large body, or a batch of messages, and is used again once all who hold it have released it. That saves
// clearing and collecting a buffer for each. To forget a Release is safe: the garbage collector then has it. A nil Memory
// stands for bytes that only the garbage collector frees.
type Memory struct {
	data    []byte
	holders atomic.Int64
}

// MinMemoryBytes is the size from which a Memory is worth its cost.
const MinMemoryBytes = 32 << 10

// roundUp gives one of eight sizes between two powers of two.
func roundUp(size int) int {
	shift := bits.Len(uint(size-1)) - 4
	return ((size-1)>>shift + 1) << shift
}

// RoundUpForReuse is for buffers whose sizes keep changing. It leaves few sizes, so that few buffers lie unused.
func RoundUpForReuse(size int) int {
	const maxRounded = 4 << 20
	if size > maxRounded {
		return size
	}
	return 1 << bits.Len(uint(size-1))
}

// NewMemory gives one that the caller holds, and its bytes: none, with room for at least size, which is MinMemoryBytes
// or more. That room is not cleared.
func NewMemory(size int) (*Memory, []byte) {
	size = roundUp(size)
	m := unused.take(size)
	if m == nil {
		m = &Memory{data: make([]byte, 0, size)}
	}
	m.holders.Store(1)
	return m, m.data
}

// Hold adds a holder. Only one who has the message from a holder may call it.
func (m *Memory) Hold() {
	if m != nil {
		m.holders.Add(1)
	}
}

// Release ends a hold.
func (m *Memory) Release() {
	if m != nil && m.holders.Add(-1) == 0 {
		unused.put(m)
	}
}

// AgeUnusedMemory lets go of what nobody has held since the call before, and sets how many bytes may lie unused from now on.
func AgeUnusedMemory(limit int) { unused.age(limit) }

var unused = pool{limit: 8 << 20}

// pool has a limit, which sync.Pool lacks. What lies in either counts as live, and so brings the memory alarm nearer.
type pool struct {
	mu sync.Mutex
	// memories is in the order of their release. The first so many were there at the last aging.
	memories     []*Memory
	aged         int
	bytes, limit int
}

// take gives the last one of that size to be released, or nil.
func (p *pool) take(size int) *Memory {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, m := range slices.Backward(p.memories) {
		if cap(m.data) == size {
			p.remove(i)
			return m
		}
	}
	return nil
}

func (p *pool) put(m *Memory) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if cap(m.data) > p.limit {
		return
	}
	for p.memories, p.bytes = append(p.memories, m), p.bytes+cap(m.data); p.bytes > p.limit; {
		p.remove(0)
	}
}

func (p *pool) age(limit int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.limit = limit; p.aged > 0 || p.bytes > limit; {
		p.remove(0)
	}
	p.aged = len(p.memories)
}

func (p *pool) remove(i int) {
	if p.bytes -= cap(p.memories[i].data); i < p.aged {
		p.aged--
	}
	p.memories = slices.Delete(p.memories, i, i+1)
}
