package transport

import (
	"slices"
	"sync"
	"sync/atomic"
)

// budget bounds the bytes of the large bodies that are in flight in one direction. Those who find
// no room wait in line. There is always room for one, whatever its size.
type budget struct {
	limit int
	// crowded says that somebody is in line.
	crowded atomic.Bool

	mu     sync.Mutex // guards the fields below, and all shares and claims
	used   int
	shares map[*Conn]*share
	line   []*claim
	// inLine is the part of used whose holders are in line for more.
	inLine int
	// stretch is the part of used that does not count, because stalled clients hold it.
	stretch int
	// quiet counts the reviews since anything moved. A release sets it to -1.
	quiet int
}

// share is what one connection holds of a budget.
type share struct {
	bytes int
	// bodies counts, for each that is being sent, how often the connection refers to it.
	bodies map[bodyID]int
	inLine bool
	// moved is the connection's byte count at the last review, if there has been one.
	moved    uint64
	reviewed bool
}

// claim is a place in line.
type claim struct {
	size int
	// holder is set if the claim adds to a share.
	holder *share
	// admit is called under the budget's lock, and must not block.
	admit    func()
	admitted bool
}

func (b *budget) shareOf(c *Conn) *share {
	s := b.shares[c]
	if s == nil {
		if s = new(share); b.shares == nil {
			b.shares = map[*Conn]*share{}
		}
		b.shares[c] = s
	}
	return s
}

func (b *budget) lineLength() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.line)
}

// fits also holds if all holders are in line, since none of them would ever make room.
func (b *budget) fits(size int) bool {
	counted := b.used - b.stretch
	return counted+size <= b.limit || counted <= b.inLine
}

// take uses room if there is some, and nobody has to be passed for it.
func (b *budget) take(size int, first bool) bool {
	if !first && len(b.line) > 0 || !b.fits(size) {
		return false
	}
	b.used += size
	return true
}

func (b *budget) join(c *claim, first bool) {
	at := len(b.line)
	if first {
		at = 0
	}
	if b.line = slices.Insert(b.line, at, c); c.holder != nil {
		c.holder.inLine = true
		b.inLine += c.holder.bytes
	}
	b.advance()
}

func (b *budget) leave(c *claim) {
	at := slices.Index(b.line, c)
	if b.line = slices.Delete(b.line, at, at+1); c.holder != nil {
		c.holder.inLine = false
		b.inLine -= c.holder.bytes
	}
}

func (b *budget) release(size int) {
	b.used, b.quiet = b.used-size, -1
	b.advance()
}

// advance admits the first in line for as long as there is room.
func (b *budget) advance() {
	for len(b.line) > 0 && b.take(b.line[0].size, true) {
		c := b.line[0]
		b.leave(c)
		c.admitted = true
		c.admit()
	}
	b.crowded.Store(len(b.line) > 0)
}

// review keeps stalled clients from holding the budget against all others. Once nothing has moved for
// so many reviews, some of what they hold stops counting, until they move or leave. If that raises
// the memory alarm, Relieve closes them. progress gives a byte count, and whether it is up to the client.
func (b *budget) review(patience int, progress func(*Conn) (moved uint64, upToClient bool)) {
	stalled := 0
	for c, s := range b.shares {
		switch moved, upToClient := progress(c); {
		case s.inLine:
			s.reviewed = false
		case s.reviewed && upToClient && moved-s.moved < stuckBytes:
			s.moved, stalled = moved, stalled+s.bytes
		default:
			s.moved, s.reviewed, b.quiet = moved, true, -1
		}
	}
	if b.quiet++; b.quiet >= patience && len(b.line) > 0 {
		b.stretch, b.quiet = b.stretch+max(b.line[0].size, b.limit/4), 0
	}
	b.stretch = min(b.stretch, stalled, b.used)
	b.advance()
}
