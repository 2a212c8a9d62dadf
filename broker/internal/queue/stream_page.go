package queue

import (
	"cmp"
	"encoding/binary"
	"slices"
	"unsafe"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/internal/arguments"
)

// A page takes at most this part of the room that its vhost has in the cache.
const pageShare = 8

// shortPageBytes takes about as long to read and deliver as a confirm takes on a fast disk.
const shortPageBytes = 64 << 10

// PageKey tells apart the reads of a stream. Readers that need the same one share it.
type PageKey struct {
	from uint64
	// Large is zero, or the size of the body of the one large message that is to be read.
	Large int
}

// Page is a run of a stream's messages, ready to be delivered. It never changes once it is read.
type Page struct {
	PageKey
	stream   *Stream
	end      uint64 // the seq after those that it covers
	maxBytes int
	messages []store.StoredMessage
	weight   int64
	// readers counts those that hold it. Meanwhile it is charged to the cache.
	readers int
}

// NewPage gives one that is yet to be read.
func (s *Stream) NewPage(key PageKey) *Page {
	group := s.queue.group
	room := (group.Cache.Free.Load() - group.pageBytes) / pageShare
	return &Page{PageKey: key, stream: s, end: s.end(), maxBytes: int(min(max(room, minPageBytes), maxPageBytes))}
}

// Shorten makes the page quick to read and to deliver.
func (p *Page) Shorten() { p.maxBytes = min(p.maxBytes, shortPageBytes) }

// IsRecent reports whether the page is for readers that keep up, and so is likely to be found in memory.
func (p *Page) IsRecent() bool {
	depth := &p.stream.queue.Depth
	return int64(p.end-p.from)*(depth.ReadyBytes/max(depth.Ready, 1)+MessageOverhead) <= maxPageBytes
}

// Read needs no lock.
func (p *Page) Read() (err error) {
	if stored := p.stream.sub.stored; p.Large > 0 {
		p.end = p.from + 1
		p.messages, err = stored.ReadRange(p.from, p.end, 1)
	} else if p.messages, err = stored.ListRange(p.from, p.end, p.maxBytes); len(p.messages) > 0 {
		p.end = p.messages[len(p.messages)-1].Seq + 1
	}
	p.stream.addOffsets(p.messages)
	for i := range p.messages {
		m := &p.messages[i].Message
		p.weight += int64(m.Size() + len(m.Properties) + int(unsafe.Sizeof(p.messages[i])))
	}
	return err
}

// addOffsets gives each message the header with its offset, in place of any that its publisher set.
func (s *Stream) addOffsets(page []store.StoredMessage) {
	offset, size := message.Int(0), 0
	for i := range page {
		size += len(page[i].Message.Properties) + 4 + 1 + len(arguments.StreamOffset) + len(offset)
	}
	encoded := make([]byte, 0, size)
	var headers message.Table
	for i := range page {
		if page[i].Unread || page[i].Lost {
			continue
		}
		m, start := &page[i].Message, len(encoded)
		properties := m.Decoded()
		if properties.Headers.Get(arguments.StreamOffset) != nil {
			properties.Headers = properties.Headers.Without(arguments.StreamOffset)
		}
		binary.BigEndian.PutUint64(offset[1:], s.offsetOf(page[i].Seq))
		headers = append(headers[:0], properties.Headers...).Append(arguments.StreamOffset, offset)
		properties.SetHeaders(headers)
		encoded = properties.Append(encoded)
		m.Properties = encoded[start:len(encoded):len(encoded)]
	}
}

// MayStay reports whether readers that cannot take its messages now may keep it. If not, they read it again.
func (p *Page) MayStay() bool {
	group := p.stream.queue.group
	return p.Large == 0 && group.Cache.Free.Load() > group.pageBytes
}

// InUse reports whether any reader holds it.
func (p *Page) InUse() bool { return p.readers > 0 }

func (p *Page) hold(change int) {
	if p.readers += change; p.readers == max(change, 0) {
		group := p.stream.queue.group
		group.pageBytes += int64(change) * p.weight
		group.CachedBytes += int64(change) * p.weight
		group.Cache.Free.Add(-int64(change) * p.weight)
	}
}

// find gives the first message from a seq on, or nil.
func (p *Page) find(seq uint64) *store.StoredMessage {
	i := int(seq - p.from)
	if i >= len(p.messages) || p.messages[i].Seq != seq {
		i, _ = slices.BinarySearchFunc(p.messages, seq, func(m store.StoredMessage, seq uint64) int { return cmp.Compare(m.Seq, seq) })
	}
	if i == len(p.messages) {
		return nil
	}
	return &p.messages[i]
}
