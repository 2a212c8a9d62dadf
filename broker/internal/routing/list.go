package routing

import "iter"

// list keeps items in the order of their arrival, and removes any of them in constant time.
// Its links live inside the items, and the zero list is empty.
type list[T any] struct{ first *link[T] }

type link[T any] struct {
	item T
	// next is nil in the last link, and previous in the first link is the last.
	next, previous *link[T]
	// seen, in the first link, says when a search last found this list.
	seen mark
}

func (l list[T]) empty() bool { return l.first == nil }

func (l *list[T]) push(added *link[T]) {
	if l.first == nil {
		l.first, added.previous = added, added
		return
	}
	last := l.first.previous
	last.next, added.previous, l.first.previous = added, last, added
}

func (l *list[T]) remove(gone *link[T]) {
	if gone.next != nil {
		gone.next.previous = gone.previous
	} else {
		l.first.previous = gone.previous
	}
	if gone == l.first {
		l.first = gone.next
	} else {
		gone.previous.next = gone.next
	}
	gone.next, gone.previous = nil, nil
}

// all lets the loop remove the item that it was given, but no other.
func (l *list[T]) all() iter.Seq[T] {
	return func(yield func(T) bool) {
		for at := l.first; at != nil; {
			item := at.item
			at = at.next
			if !yield(item) {
				return
			}
		}
	}
}
