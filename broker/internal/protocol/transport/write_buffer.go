package transport

import (
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"

	"github.com/warrenmq/warren/broker/internal/bulktls"
	"github.com/warrenmq/warren/broker/internal/message"
)

const (
	// highWaterBytes is how much may wait for a client before deliveries to it pause.
	highWaterBytes = 256 << 10
	// lowMemoryHighWaterBytes replaces it while the client's vhost is short of memory. One read from a
	// publisher could otherwise fill the buffers of all its subscribers before that publisher is blocked.
	lowMemoryHighWaterBytes = 16 << 10
	// maxUnreadReplyBytes is how much may wait, beyond one message, before the broker stops reading the client's requests.
	maxUnreadReplyBytes = 4 << 20
	// writeChunkBytes is about how much of a large body goes to the socket in one call.
	writeChunkBytes = 1 << 20
)

// output is the bytes for one write: data, with large bodies spliced in by reference.
type output struct {
	data        []byte
	shared      []sharedPart
	sharedBytes int
	hasDelivery bool
	// pinned has the bodies that the shared parts are of, and held their memory.
	pinned []bodyID
	held   []*message.Memory
	// postponed comes after data. Only the pending output has any.
	postponed      []Postponed
	postponedBytes int
}

type sharedPart struct {
	at   int // in data
	data []byte
}

var outputs = sync.Pool{New: func() any { return new(output) }}

func (b *output) size() int {
	if b == nil {
		return 0
	}
	return len(b.data) + b.sharedBytes + b.postponedBytes
}

// copiedSize is the memory that belongs to this output alone.
func (b *output) copiedSize() int {
	if b == nil {
		return 0
	}
	return max(cap(b.data), len(b.data)+b.postponedBytes) + cap(b.postponed)*int(unsafe.Sizeof(Postponed{}))
}

// parts lists the bytes in order, with bodies cut into chunks.
func (b *output) parts() net.Buffers {
	parts, at := make(net.Buffers, 0, 2*len(b.shared)+1), 0
	for _, part := range b.shared {
		parts, at = slices.AppendSeq(append(parts, b.data[at:part.at]), slices.Chunk(part.data, writeChunkBytes)), part.at
	}
	return append(parts, b.data[at:])
}

// unshare drops the shared parts from that index on.
func (b *output) unshare(from int) {
	for _, part := range b.shared[from:] {
		b.sharedBytes -= len(part.data)
	}
	b.shared = b.shared[:from]
}

func (b *output) recycle() {
	if b.copiedSize() <= 4*highWaterBytes {
		*b = output{data: b.data[:0], postponed: b.postponed}
		outputs.Put(b)
	}
}

// WriteBuffer gathers what is to be sent to a client, from any goroutine, and never blocks those who add to it.
type WriteBuffer struct {
	conn     *Conn
	tryWrite func(fd uintptr) bool
	lease    Lease // nil outside a cluster
	sent     atomic.Uint64
	stalled  atomic.Bool // in WaitForClient
	// sending is being written, and belongs to whoever set writing.
	sending *output

	mu      sync.Mutex // guards the fields below
	changed sync.Cond  // signalled when the pending output is taken, or writing ends
	pending *output
	writing bool
	// sendingBytes is the size of the output that a goroutine is writing, and sendingCopied is its copiedSize.
	sendingBytes, sendingCopied int
	failed                      bool
	full                        bool // Append has reported no room, so onRoom must be called
	// charged is the memory that is charged to the client's vhost, until the buffer is closed.
	charged int
	closed  bool
	onRoom  func()
}

// OnRoom sets what is called, with no lock held, when there is room again after Append reported none.
func (o *WriteBuffer) OnRoom(f func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.onRoom = f
}

// Append calls encode under the buffer's lock to append whole frames, and reports whether there is
// room for more deliveries. If encode panics, none of what it appended is sent.
func (o *WriteBuffer) Append(encode func(buffer []byte) []byte) (room bool) {
	o.mu.Lock()
	if o.encodePostponed(); o.pending == nil {
		o.pending = o.newOutput()
	}
	b, whole := o.pending, len(o.pending.shared)
	defer func() {
		if len(b.shared) > whole {
			b.unshare(whole)
		}
		o.mu.Unlock()
	}()
	b.data = encode(b.data)
	whole = len(b.shared)
	if room = o.hasRoom(b.size()) && !o.failed; !room {
		o.full = true
	}
	if o.failed {
		o.pending = nil
	}
	o.charge()
	return room
}

func (o *WriteBuffer) isLowOnMemory() bool {
	engineConn := o.conn.engineConn.Load()
	return engineConn != nil && engineConn.HoldsMuchMemory()
}

func (o *WriteBuffer) newOutput() *output {
	b := outputs.Get().(*output)
	if b.copiedSize() > 2*lowMemoryHighWaterBytes && o.isLowOnMemory() {
		b.data, b.postponed = nil, nil
	}
	return b
}

func (o *WriteBuffer) hasRoom(waitingBytes int) bool {
	return waitingBytes < lowMemoryHighWaterBytes || waitingBytes < highWaterBytes && !o.isLowOnMemory()
}

// charge must be called with mu held. It leaves out large bodies, which the send budget counts.
func (o *WriteBuffer) charge() {
	now := o.sendingCopied + o.pending.copiedSize()
	if o.closed {
		now = 0
	}
	if now == o.charged {
		return
	}
	if engineConn := o.conn.engineConn.Load(); engineConn != nil {
		engineConn.ChargeMemory(int64(now - o.charged))
		o.charged = now
	}
}

// AppendBody appends all or a part of a message's body, inside Append. A large body is not copied.
func (o *WriteBuffer) AppendBody(buffer []byte, m *message.Message, part []byte) []byte {
	o.MarkDelivery()
	if !message.IsLarge(len(m.Body)) {
		return append(buffer, part...)
	}
	if b, id := o.pending, idOf(m.Body); len(b.pinned) == 0 || b.pinned[len(b.pinned)-1] != id {
		b.pinned, b.held = append(b.pinned, id), append(b.held, m.Memory)
		m.Memory.Hold()
		o.conn.server.sending.pin(o.conn, id)
	}
	return o.AppendShared(buffer, part)
}

// AppendShared appends bytes that never change without copying them, inside Append.
func (o *WriteBuffer) AppendShared(buffer, data []byte) []byte {
	o.MarkDelivery()
	o.pending.shared = append(o.pending.shared, sharedPart{len(buffer), data})
	o.pending.sharedBytes += len(data)
	return buffer
}

// Send buffers a copy of data.
func (o *WriteBuffer) Send(data []byte) {
	o.Append(func(buffer []byte) []byte { return append(buffer, data...) })
}

// Flush starts sending. It writes what the socket takes at once, which saves a goroutine switch,
// and leaves the rest to a goroutine that ends when all is sent.
func (o *WriteBuffer) Flush() { o.flush(true) }

func (o *WriteBuffer) flush(atOnce bool) {
	o.mu.Lock()
	if o.encodePostponed(); o.writing || o.pending.size() == 0 {
		o.mu.Unlock()
		return
	}
	o.writing = true
	if atOnce && o.conn.raw != nil && !o.full && len(o.pending.shared) == 0 && o.mayWrite(o.pending) {
		o.sending, o.pending = o.pending, nil
		o.mu.Unlock()
		_ = o.conn.raw.Write(o.tryWrite) // the goroutine meets the same error, and reports it
		o.mu.Lock()
		if o.sending == nil && o.pending == nil {
			o.stopWriting()
			return
		}
	}
	o.sendingBytes, o.sendingCopied = o.sending.size(), o.sending.copiedSize()
	o.mu.Unlock()
	go o.writeAll()
}

func (o *WriteBuffer) writeReady(fd uintptr) bool {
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

func (o *WriteBuffer) writeAll() {
	budget := &o.conn.server.sending
	var afterWrite func()
	for {
		var err error
		if b := o.sending; b != nil {
			err = o.conn.CatchPanic(func() error { return o.writeUnderLease(b) })
			for i, id := range b.pinned {
				budget.unpin(o.conn, id)
				b.held[i].Release()
			}
			b.recycle()
		}
		if err != nil {
			o.conn.Disconnect(err)
		} else {
			o.notify(afterWrite)
		}
		o.mu.Lock()
		o.encodePostponed()
		o.sending, o.pending = o.pending, nil
		if o.failed = err != nil; o.failed || o.sending == nil {
			o.sending = nil
			o.stopWriting()
			return
		}
		wasFull, onRoom := o.full, o.onRoom
		o.full, o.sendingBytes, o.sendingCopied = false, o.sending.size(), o.sending.copiedSize()
		o.charge()
		o.changed.Broadcast()
		o.mu.Unlock()
		switch afterWrite = nil; {
		case !wasFull:
		case (len(o.sending.pinned) == 0 || budget.hasHeadroom(o.sending.sharedBytes)) && !o.isLowOnMemory():
			o.notify(onRoom)
		default:
			afterWrite = onRoom // so that a slow client holds one body, and not two
		}
	}
}

func (o *WriteBuffer) notify(onRoom func()) {
	if onRoom != nil {
		_ = o.conn.CatchPanic(func() error {
			onRoom()
			return nil
		})
	}
}

// write counts a large output chunk by chunk, so that a slow client can be told from one that has stopped.
func (o *WriteBuffer) write(b *output) error {
	if len(b.shared) == 0 {
		n, err := o.conn.socket.Write(b.data)
		o.sent.Add(uint64(n))
		return err
	}
	for parts := b.parts(); len(parts) > 0; {
		count := 0
		for size := 0; count < len(parts) && size < writeChunkBytes; count++ {
			size += len(parts[count])
		}
		n, err := bulktls.WriteBuffers(o.conn.socket, parts[:count])
		if o.sent.Add(uint64(n)); err != nil {
			return err
		}
		parts = parts[count:]
	}
	return nil
}

// stopWriting also unlocks.
func (o *WriteBuffer) stopWriting() {
	o.writing, o.sendingBytes, o.sendingCopied = false, 0, 0
	o.charge()
	o.changed.Broadcast()
	o.mu.Unlock()
}

func (o *WriteBuffer) idle() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return !o.writing
}

// size is how many bytes the write buffer keeps in memory.
func (o *WriteBuffer) size() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.sendingBytes + o.pending.size()
}

// WaitForRoom is back-pressure for a reply of many parts. Above the high-water mark, it blocks until those are being sent.
func (o *WriteBuffer) WaitForRoom() {
	o.Flush()
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.writing && o.pending.size() >= highWaterBytes {
		o.stalled.Store(true)
		o.changed.Wait()
		o.stalled.Store(false)
	}
}

// WaitForClient blocks while a client leaves the replies to its requests unread. Deliveries alone
// never fill the buffer that far, because they pause at the high-water mark.
func (o *WriteBuffer) WaitForClient(largestMessage int) {
	o.Flush()
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.writing && o.pending != nil && (len(o.pending.data) > maxUnreadReplyBytes || o.pending.size() > largestMessage+maxUnreadReplyBytes) {
		o.stalled.Store(true)
		o.changed.Wait()
		o.stalled.Store(false)
	}
}

// drain closes the write buffer, and reports whether all was sent.
func (o *WriteBuffer) drain() bool {
	o.Flush()
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.writing {
		o.changed.Wait()
	}
	o.closed = true
	o.charge()
	return !o.failed
}
