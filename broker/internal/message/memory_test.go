package message

import "testing"

func TestMemoryHasLittleMoreRoomThanAskedAndReturnsToItsOwnSize(t *testing.T) {
	for size := MinMemoryBytes; size < 1<<28; size += 1 + size/7 {
		for _, size := range []int{size, RoundUpForReuse(size), RoundUpForReuse(size) + 1} {
			pool, rounded := classOf(size)
			if again, _ := classOf(rounded); rounded < size || rounded > size+size/8 || again != pool {
				t.Fatalf("%d bytes become %d, or go back to another pool", size, rounded)
			}
			if next, _ := classOf(rounded + 1); next == pool {
				t.Fatalf("%d and %d bytes share a pool", rounded, rounded+1)
			}
		}
	}
}

func TestACopyKeepsItsMemoryFromBeingUsedAgain(t *testing.T) {
	const size = 2 * MaxBorrowedBody
	memory, body := NewMemory(size)
	(&Message{Body: body[:size], Memory: memory}).Copy()
	memory.Release()
	if next, _ := NewMemory(size); next == memory {
		t.Error("the next body got the same memory")
	}
}
