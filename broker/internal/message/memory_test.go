package message

import (
	"slices"
	"testing"
)

func TestMemoryHasLittleMoreRoomThanAsked(t *testing.T) {
	for size := MinMemoryBytes; size < 1<<28; size += 1 + size/7 {
		for _, size := range []int{size, RoundUpForReuse(size), RoundUpForReuse(size) + 1} {
			if rounded := roundUp(size); rounded < size || rounded > size+size/8 || roundUp(rounded) != rounded {
				t.Fatalf("%d bytes become %d", size, rounded)
			}
		}
	}
}

func TestUnusedMemoryStaysWithinItsLimitAndGoesWhenItIsOld(t *testing.T) {
	p := pool{limit: 100}
	put := func(sizes ...int) {
		for _, size := range sizes {
			p.put(&Memory{data: make([]byte, 0, size)})
		}
	}
	expect := func(when string, want ...int) {
		t.Helper()
		var got []int
		total := 0
		for _, m := range p.memories {
			got, total = append(got, cap(m.data)), total+cap(m.data)
		}
		if !slices.Equal(got, want) || p.bytes != total {
			t.Fatalf("%s, the pool has %v and counts %d bytes; want %v", when, got, p.bytes, want)
		}
	}
	put(40, 30, 20, 101, 25)
	expect("past the limit", 30, 20, 25)
	p.age(100)
	if p.take(21) != nil {
		t.Error("it gave memory of another size")
	}
	p.put(p.take(20))
	put(10)
	p.age(100)
	expect("after two agings", 20, 10)
	put(50, 5)
	p.age(10)
	expect("with a lower limit", 5)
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
