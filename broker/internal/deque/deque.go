// Package deque is a ring buffer of values that gives its memory back as it empties.
package deque

// keptSlots is the size below which a ring is not worth shrinking.
const keptSlots = 16

// Deque is a first-in, first-out sequence with indexed access. The zero value is empty.
type Deque[T any] struct {
	slots []T // the length is zero or a power of two
	first int
	count int
	// slack counts the removals since the ring was last a quarter full. Shrinking waits for it,
	// so that a ring which fills and empties in waves is not reallocated in each.
	slack int
}

// Len is the number of values.
func (d *Deque[T]) Len() int { return d.count }

// At points to the i-th value, until the next change.
func (d *Deque[T]) At(i int) *T { return &d.slots[(d.first+i)&(len(d.slots)-1)] }

// Push adds a value at the back.
func (d *Deque[T]) Push(value T) {
	if d.count == len(d.slots) {
		d.resize(max(1, 2*d.count))
	}
	*d.At(d.count) = value
	d.count++
}

// PushFront adds a value at the front.
func (d *Deque[T]) PushFront(value T) {
	if d.count == len(d.slots) {
		d.resize(max(1, 2*d.count))
	}
	d.first = (d.first - 1) & (len(d.slots) - 1)
	*d.At(0) = value
	d.count++
}

// Pop removes the value at the front.
func (d *Deque[T]) Pop() T {
	var zero T
	slot := d.At(0)
	value := *slot
	*slot = zero
	d.first = (d.first + 1) & (len(d.slots) - 1)
	d.count--
	if d.count >= len(d.slots)/4 {
		d.slack = 0
	} else if d.slack++; d.slack > len(d.slots) {
		d.Shrink()
	}
	return value
}

// Shrink gives back the slots that are far beyond what the values need.
func (d *Deque[T]) Shrink() {
	size := len(d.slots)
	for size > keptSlots && d.count < size/4 {
		size /= 2
	}
	if size < len(d.slots) {
		d.resize(size)
	}
}

// DeleteFunc removes the values for which unwanted is true, and keeps the order of the others.
func (d *Deque[T]) DeleteFunc(unwanted func(*T) bool) {
	var zero T
	kept := 0
	for i := range d.count {
		value := *d.At(i)
		drop := unwanted(d.At(i))
		*d.At(i) = zero
		if !drop {
			*d.At(kept) = value
			kept++
		}
	}
	d.count = kept
}

func (d *Deque[T]) resize(size int) {
	slots := make([]T, size)
	for i := range d.count {
		slots[i] = *d.At(i)
	}
	d.slots, d.first, d.slack = slots, 0, 0
}
