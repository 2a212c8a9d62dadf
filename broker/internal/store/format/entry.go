package format

// QueueEntry is a message in one sub-queue, as a backlog file holds it. It has the message itself,
// or says where that lies, or is lost.
type QueueEntry struct {
	Seq           uint64
	Expires       int64
	DeliveryState uint64
	BodySize      uint32
	Transient     bool
	// Shared says that other sub-queues may have the same message.
	Shared bool
	// Lost says that the message was damaged. Its size and whether it was transient may be guesses.
	Lost bool

	Message []byte // encoded; nil until it is loaded
	Where   Location
}

// Location is a frame that holds nothing but a message.
type Location struct {
	// File is a backlog file's number, or zero for the log, whose offsets are positions.
	File   uint64
	Offset int64
	Size   uint32
}

// Append encodes the entry with its message or, if reference is set, with that in its place.
func (e *QueueEntry) Append(out []byte, reference Location) []byte {
	flags := Bit(e.Transient) * flagTransient
	switch {
	case e.Lost:
		return AppendNumbers(appendPlacement(out, e.Seq, e.Expires, e.DeliveryState, flags|flagLost), uint64(e.BodySize))
	case reference.Size > 0:
		out = appendPlacement(out, e.Seq, e.Expires, e.DeliveryState, flags|flagReference)
		return AppendNumbers(out, uint64(e.BodySize), uint64(reference.Offset), uint64(reference.Size))
	default:
		return append(appendPlacement(out, e.Seq, e.Expires, e.DeliveryState, flags), e.Message...)
	}
}

// Parse reads an entry of an extent, and reports whether it is well formed. A reference must point
// to before its extent.
func (e *QueueEntry) Parse(payload []byte, in *Extent) bool {
	d := Decoder{Data: payload}
	seq, expires, deliveryState, flags := d.placement()
	*e = QueueEntry{Seq: seq, Expires: expires, DeliveryState: deliveryState, Transient: flags&flagTransient != 0}
	switch {
	case flags&flagLost != 0:
		e.Lost, e.BodySize = true, uint32(d.Number())
	case flags&flagReference != 0:
		e.Shared, e.BodySize = true, uint32(d.Number())
		offset, size := d.Number(), d.Number()
		if size <= FrameHeaderSize || size >= 1<<31 || offset > uint64(in.Offset) || size > uint64(in.Offset)-offset {
			return false
		}
		e.Where = Location{in.File, int64(offset), uint32(size)}
	default:
		e.Message = d.Data
		e.BodySize = d.SkipMessage()
	}
	return d.Done()
}
