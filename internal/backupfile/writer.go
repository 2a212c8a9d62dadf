package backupfile

import (
	"bufio"
	"encoding/json"
	"hash/crc32"
	"io"
)

// Writer writes a backup. Its first error is given by every later call.
type Writer struct {
	to       *bufio.Writer
	checksum uint32
}

// NewWriter begins a backup.
func NewWriter(to io.Writer, summary Summary) (*Writer, error) {
	w := &Writer{to: bufio.NewWriterSize(to, bufferBytes)}
	_, _ = w.to.Write(order.AppendUint32([]byte(Magic), Format)) // a bufio.Writer keeps its first error
	return w, w.WriteJSON(kindSummary, summary)
}

// Write writes one frame, whose payload is the parts in turn.
func (w *Writer) Write(kind Kind, parts ...[]byte) error {
	size := 1
	for _, part := range parts {
		size += len(part)
	}
	head := order.AppendUint32(w.to.AvailableBuffer(), uint32(size))
	head = append(order.AppendUint32(head, crc32.Checksum(head, castagnoli)), byte(kind))
	w.checksum = crc32.Update(w.checksum, castagnoli, head[frameHeadBytes:])
	_, _ = w.to.Write(head)
	for _, part := range parts {
		w.checksum = crc32.Update(w.checksum, castagnoli, part)
		_, _ = w.to.Write(part)
	}
	_, err := w.to.Write(order.AppendUint32(w.to.AvailableBuffer(), w.checksum))
	return err
}

// WriteJSON writes a frame that holds a value.
func (w *Writer) WriteJSON(kind Kind, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return w.Write(kind, text)
}

// Finish ends a backup that is whole.
func (w *Writer) Finish(trailer Trailer) error {
	if err := w.WriteJSON(kindTrailer, trailer); err != nil {
		return err
	}
	return w.to.Flush()
}

// Fail ends a backup that is not, and tells its reader why, if that still listens.
func (w *Writer) Fail(cause error) {
	_ = w.Write(kindFailure, []byte(cause.Error()))
	_ = w.to.Flush()
}
