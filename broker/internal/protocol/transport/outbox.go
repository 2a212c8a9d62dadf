package transport

import (
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/warrenmq/warren/broker/internal/message"
)

const (
	// roomBytes is how much may wait for a client before deliveries to it pause.
	roomBytes = 256 << 10
	// tightRoomBytes replaces it while the client's vhost holds much of the memory. One read from a publisher
	// would otherwise fill the buffers of all its subscribers before that publisher could be blocked.
	tightRoomBytes = 16 << 10
	// stallBytes is how much more than one message may wait before the broker stops reading the client's requests.
	stallBytes = 4 << 20
	// pieceBytes is about how much of a large body goes to the socket in one call.
	pieceBytes = 1 << 20
)

// batch is bytes to send: data, with large bodies spliced in by reference.
type batch struct {
	data        []byte
	shared      []sharedPart
	sharedBytes int
	delivers    bool
	// pinned has the bodies that the shared parts are of.
	pinned []bodyID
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

// copiedSize is the memory that the batch shares with no other.
func (b *batch) copiedSize() int {
	if b == nil {
		return 0
	}
	return cap(b.data)
}

// parts lists the bytes in order, with no body longer than a piece.
func (b *batch) parts() net.Buffers {
	parts, at := make(net.Buffers, 0, 2*len(b.shared)+1), 0
	for _, part := range b.shared {
		parts, at = slices.AppendSeq(append(parts, b.data[at:part.at]), slices.Chunk(part.data, pieceBytes)), part.at
	}
	return append(parts, b.data[at:])
}

// unshare drops the bodies from that one on.
func (b *batch) unshare(from int) {
	for _, part := range b.shared[from:] {
		b.sharedBytes -= len(part.data)
	}
	b.shared = b.shared[:from]
}

func (b *batch) recycle() {
	if cap(b.data) <= 4*roomBytes {
		*b = batch{data: b.data[:0]}
		batches.Put(b)
	}
}

// Outbox gathers what is to be sent to a client, from any goroutine, and never blocks those who add to it.
type Outbox struct {
	conn     *Conn
	raw      syscall.RawConn // nil unless the socket is plain TCP
	tryWrite func(fd uintptr) bool
	lease    Lease // nil outside a cluster
	sent     atomic.Uint64
	stalled  atomic.Bool // in WaitForClient
	// sending is being written, and belongs to whoever set writing.
	sending *batch

	mu      sync.Mutex // guards the fields below
	changed sync.Cond  // when a batch is taken, or writing ends
	waiting *batch
	writing bool
	// sendingBytes is the size of the batch that a goroutine is writing, and sendingCopied its copiedSize.
	sendingBytes, sendingCopied int
	broken                      bool
	full                        bool // Append has said so, and onRoom is owed
	// charged is what the client's vhost has been told of the batches' memory, until the outbox is closed.
	charged int
	closed  bool
	onRoom  func()
}

func (o *Outbox) init(conn *Conn, raw syscall.RawConn) {
	o.conn, o.raw, o.tryWrite, o.changed.L = conn, raw, o.writeReady, &o.mu
}

// OnRoom sets what is called, with no lock held, when there is room again after Append reported none.
func (o *Outbox) OnRoom(f func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.onRoom = f
}

// Append has encode append whole frames to the buffer, under the outbox's lock, and reports whether
// there is room for more deliveries. If encode panics, nothing of what it appended is sent.
func (o *Outbox) Append(encode func(buffer []byte) []byte) (room bool) {
	o.mu.Lock()
	if o.waiting == nil {
		o.waiting = o.newBatch()
	}
	b, whole := o.waiting, len(o.waiting.shared)
	defer func() {
		if len(b.shared) > whole {
			b.unshare(whole)
		}
		o.mu.Unlock()
	}()
	b.data = encode(b.data)
	whole = len(b.shared)
	if room = o.hasRoom(b.size()) && !o.broken; !room {
		o.full = true
	}
	if o.broken {
		o.waiting = nil
	}
	o.charge()
	return room
}

func (o *Outbox) isTight() bool {
	link := o.conn.link.Load()
	return link != nil && link.HoldsMuchMemory()
}

func (o *Outbox) newBatch() *batch {
	b := batches.Get().(*batch)
	if cap(b.data) > 2*tightRoomBytes && o.isTight() {
		b.data = nil
	}
	return b
}

func (o *Outbox) hasRoom(waitingBytes int) bool {
	return waitingBytes < tightRoomBytes || waitingBytes < roomBytes && !o.isTight()
}

// charge needs mu. It leaves out large bodies, which connections share and a budget bounds.
func (o *Outbox) charge() {
	now := o.sendingCopied + o.waiting.copiedSize()
	if o.closed {
		now = 0
	}
	if now == o.charged {
		return
	}
	if link := o.conn.link.Load(); link != nil {
		link.ChargeMemory(int64(now - o.charged))
		o.charged = now
	}
}

// AppendBody appends all or a part of a message's body, inside Append. A large body is not copied.
func (o *Outbox) AppendBody(buffer []byte, m *message.Message, part []byte) []byte {
	o.MarkDelivery()
	if len(m.Body) <= message.MaxBorrowedBody {
		return append(buffer, part...)
	}
	if b, id := o.waiting, idOf(m.Body); len(b.pinned) == 0 || b.pinned[len(b.pinned)-1] != id {
		b.pinned = append(b.pinned, id)
		o.conn.server.sending.pin(o.conn, id)
	}
	return o.AppendShared(buffer, part)
}

// AppendShared appends bytes that never change without copying them, inside Append.
func (o *Outbox) AppendShared(buffer, data []byte) []byte {
	o.MarkDelivery()
	o.waiting.shared = append(o.waiting.shared, sharedPart{len(buffer), data})
	o.waiting.sharedBytes += len(data)
	return buffer
}

// Send buffers a copy of data.
func (o *Outbox) Send(data []byte) {
	o.Append(func(buffer []byte) []byte { return append(buffer, data...) })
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
	o.sendingBytes, o.sendingCopied = o.sending.size(), o.sending.copiedSize()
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
	budget := &o.conn.server.sending
	var afterWrite func()
	for {
		var err error
		if b := o.sending; b != nil {
			err = o.conn.Guard(func() error { return o.writeUnderLease(b) })
			for _, id := range b.pinned {
				budget.unpin(o.conn, id)
			}
			b.recycle()
		}
		if err != nil {
			o.conn.Disconnect(err)
		} else {
			o.tell(afterWrite)
		}
		o.mu.Lock()
		o.sending, o.waiting = o.waiting, nil
		if o.broken = err != nil; o.broken || o.sending == nil {
			o.sending = nil
			o.stopWriting()
			return
		}
		owed, onRoom := o.full, o.onRoom
		o.full, o.sendingBytes, o.sendingCopied = false, o.sending.size(), o.sending.copiedSize()
		o.charge()
		o.changed.Broadcast()
		o.mu.Unlock()
		switch afterWrite = nil; {
		case !owed:
		case (len(o.sending.pinned) == 0 || budget.isAmple(o.sending.sharedBytes)) && !o.isTight():
			o.tell(onRoom)
		default:
			afterWrite = onRoom // so that a slow client holds one body, and not two
		}
	}
}

func (o *Outbox) tell(onRoom func()) {
	if onRoom != nil {
		_ = o.conn.Guard(func() error {
			onRoom()
			return nil
		})
	}
}

// write counts a large batch piece by piece, so that a slow client can be told from one that has stopped.
func (o *Outbox) write(b *batch) error {
	if len(b.shared) == 0 {
		n, err := o.conn.socket.Write(b.data)
		o.sent.Add(uint64(n))
		return err
	}
	for parts := b.parts(); len(parts) > 0; {
		count := 0
		for size := 0; count < len(parts) && size < pieceBytes; count++ {
			size += len(parts[count])
		}
		piece := parts[:count]
		n, err := piece.WriteTo(o.conn.socket)
		if o.sent.Add(uint64(n)); err != nil {
			return err
		}
		parts = parts[count:]
	}
	return nil
}

// stopWriting also unlocks.
func (o *Outbox) stopWriting() {
	o.writing, o.sendingBytes, o.sendingCopied = false, 0, 0
	o.charge()
	o.changed.Broadcast()
	o.mu.Unlock()
}

func (o *Outbox) idle() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return !o.writing
}

// size is how many bytes the outbox keeps in memory.
func (o *Outbox) size() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.sendingBytes + o.waiting.size()
}

// WaitForRoom paces an answer that comes in many parts. If deliveries would pause, it blocks until what waits is being sent.
func (o *Outbox) WaitForRoom() {
	o.Flush()
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.writing && o.waiting.size() >= roomBytes {
		o.stalled.Store(true)
		o.changed.Wait()
		o.stalled.Store(false)
	}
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

// drain closes the outbox, and reports whether all was sent.
func (o *Outbox) drain() bool {
	o.Flush()
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.writing {
		o.changed.Wait()
	}
	o.closed = true
	o.charge()
	return !o.broken
}
