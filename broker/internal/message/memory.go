package message

import (
	"math/bits"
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

// Each size is rounded up to one of 1<<classBits between two powers of two.
const classBits = 3

var unused [bits.UintSize << classBits]sync.Pool

func classOf(size int) (pool *sync.Pool, rounded int) {
	shift := bits.Len(uint(size-1)) - 1 - classBits
	steps := (size - 1) >> shift
	return &unused[shift<<classBits|steps&(1<<classBits-1)], (steps + 1) << shift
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
	pool, rounded := classOf(size)
	m, _ := pool.Get().(*Memory)
	if m == nil {
		m = &Memory{data: make([]byte, 0, rounded)}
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
		pool, _ := classOf(cap(m.data))
		pool.Put(m)
	}
}
