package transport

import (
	"net"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/warrenmq/warren/broker/internal/message"
)

const (
	// roomBytes is how much may wait for a client before deliveries to it pause.
	roomBytes = 256 << 10
	// stallBytes is how much more than one message may wait before the broker stops reading the client's requests.
	stallBytes = 4 << 20
)

// batch is bytes to send: data, with large bodies spliced in by reference.
type batch struct {
	data        []byte
	shared      []sharedPart
	sharedBytes int
	delivers    bool
}

type sharedPart struct {
	at   int // in data
	data []byte
}

var batches = sync.Pool{New: func() any { return new(batch) }}

func (b *batch) size() int {
	if b == nil {
		return 0
	}
	return len(b.data) + b.sharedBytes
}

func (b *batch) writeTo(socket net.Conn) (int64, error) {
	if len(b.shared) == 0 {
		n, err := socket.Write(b.data)
		return int64(n), err
	}
	parts, at := make(net.Buffers, 0, 2*len(b.shared)+1), 0
	for _, part := range b.shared {
		parts, at = append(parts, b.data[at:part.at], part.data), part.at
	}
	parts = append(parts, b.data[at:])
	return parts.WriteTo(socket)
}

func (b *batch) recycle() {
	if cap(b.data) <= 4*roomBytes {
		*b = batch{data: b.data[:0]}
		batches.Put(b)
	}
}

// Outbox gathers what is to be sent to a client, from any goroutine, and never blocks those who add to it.
type Outbox struct {
	socket   net.Conn
	raw      syscall.RawConn // nil unless the socket is plain TCP
	tryWrite func(fd uintptr) bool
	fail     func(error)
	lease    Lease // nil outside a cluster
	sent     atomic.Uint64
	stalled  atomic.Bool // in WaitForClient
	// sending is being written, and belongs to whoever set writing.
	sending *batch

	mu      sync.Mutex // guards the fields below
	changed sync.Cond  // when a batch is taken, or writing ends
	waiting *batch
	writing bool
	broken  bool
	full    bool // End has said so, and onRoom is owed
	onRoom  func()
}

func (o *Outbox) init(socket net.Conn, raw syscall.RawConn, fail func(error)) {
	o.socket, o.raw, o.fail, o.tryWrite, o.changed.L = socket, raw, fail, o.writeReady, &o.mu
}

// OnRoom sets what is called, with no lock held, when there is room again after End reported none.
func (o *Outbox) OnRoom(f func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.onRoom = f
}

// Begin locks the outbox and gives its buffer, to be appended to and passed to End.
func (o *Outbox) Begin() []byte {
	o.mu.Lock()
	if o.waiting == nil {
		o.waiting = batches.Get().(*batch)
	}
	return o.waiting.data
}

// AppendBody appends all or a part of a message's body, between Begin and End. A large body is not copied.
func (o *Outbox) AppendBody(buffer []byte, m *message.Message, part []byte) []byte {
	o.MarkDelivery()
	if len(m.Body) <= message.MaxBorrowedBody {
		return append(buffer, part...)
	}
	o.waiting.shared = append(o.waiting.shared, sharedPart{len(buffer), part})
	o.waiting.sharedBytes += len(part)
	return buffer
}

// Send buffers a copy of data.
func (o *Outbox) Send(data []byte) { o.End(append(o.Begin(), data...)) }

// End takes the buffer back, and reports whether there is room for more deliveries.
func (o *Outbox) End(buffer []byte) (room bool) {
	o.waiting.data = buffer
	if room = o.waiting.size() < roomBytes && !o.broken; !room {
		o.full = true
	}
	if o.broken {
		o.waiting = nil
	}
	o.mu.Unlock()
	return room
}

// Flush starts sending. It writes what the socket takes at once, which spares a switch of
// goroutines, and leaves the rest to a goroutine that ends when all is sent.
func (o *Outbox) Flush() { o.flush(true) }

func (o *Outbox) flush(atOnce bool) {
	o.mu.Lock()
	if o.writing || o.waiting.size() == 0 {
		o.mu.Unlock()
		return
	}
	o.writing = true
	if atOnce && o.raw != nil && !o.full && len(o.waiting.shared) == 0 && o.mayWrite(o.waiting) {
		o.sending, o.waiting = o.waiting, nil
		o.mu.Unlock()
		_ = o.raw.Write(o.tryWrite) // the goroutine meets the same error, and reports it
		o.mu.Lock()
		if o.sending == nil && o.waiting == nil {
			o.stopWriting()
			return
		}
	}
	o.mu.Unlock()
	go o.writeAll()
}

func (o *Outbox) writeReady(fd uintptr) bool {
	b := o.sending
	if n, _ := syscall.Write(int(fd), b.data); n > 0 {
		o.sent.Add(uint64(n))
		b.data = b.data[:copy(b.data, b.data[n:])]
	}
	if len(b.data) == 0 {
		b.recycle()
		o.sending = nil
	}
	return true
}

func (o *Outbox) writeAll() {
	for {
		var err error
		if b := o.sending; b != nil {
			var n int64
			n, err = o.writeUnderLease(b)
			o.sent.Add(uint64(n))
			b.recycle()
		}
		if err != nil {
			o.fail(err)
		}
		o.mu.Lock()
		o.sending, o.waiting = o.waiting, nil
		if o.broken = err != nil; o.broken || o.sending == nil {
			o.sending = nil
			o.stopWriting()
			return
		}
		owed, onRoom := o.full, o.onRoom
		o.full = false
		o.changed.Broadcast()
		o.mu.Unlock()
		if owed && onRoom != nil {
			onRoom()
		}
	}
}

// stopWriting also unlocks.
func (o *Outbox) stopWriting() {
	o.writing = false
	o.changed.Broadcast()
	o.mu.Unlock()
}

func (o *Outbox) idle() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return !o.writing
}

// WaitForClient blocks while a client leaves the answers to its requests unread. Deliveries alone,
// which pause by themselves, never fill the outbox that far.
func (o *Outbox) WaitForClient(largestMessage int) {
	o.Flush()
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.writing && o.waiting != nil && (len(o.waiting.data) > stallBytes || o.waiting.size() > largestMessage+stallBytes) {
		o.stalled.Store(true)
		o.changed.Wait()
		o.stalled.Store(false)
	}
}

func (o *Outbox) drain() {
	o.Flush()
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.writing {
		o.changed.Wait()
	}
}
