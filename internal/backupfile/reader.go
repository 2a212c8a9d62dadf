package backupfile

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
)

// InvalidError says why some bytes are not a whole backup. Its text follows the name of what was read.
type InvalidError struct{ Problem string }

func (e *InvalidError) Error() string { return e.Problem }

func invalid(format string, args ...any) error { return &InvalidError{fmt.Sprintf(format, args...)} }

// Reader checks a backup as it reads it. A frame that it gives is intact, but only io.EOF says that the backup is.
type Reader struct {
	Summary Summary
	// Trailer is set by the time of io.EOF.
	Trailer Trailer

	from          *bufio.Reader
	maxFrameBytes int
	offset        int64
	placements    int64
	checksum      uint32
	buffer        []byte
}

// NewReader reads as far as the summary. No frame may be larger than maxFrameBytes.
func NewReader(from io.Reader, maxFrameBytes int) (*Reader, error) {
	r := &Reader{from: bufio.NewReaderSize(from, bufferBytes), maxFrameBytes: maxFrameBytes}
	switch start, err := r.from.Peek(len(Magic)); {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case len(start) == 0:
		return nil, invalid("is empty")
	case bytes.HasPrefix(start, []byte("\x1f\x8b")):
		return nil, invalid("is compressed: unpack it with gunzip first")
	case !bytes.HasPrefix([]byte(Magic), start):
		return nil, invalid("is not a backup that warren backup wrote, or its first bytes are damaged")
	}
	head, err := r.read(len(Magic) + 4)
	if err != nil {
		return nil, err
	}
	if format := order.Uint32(head[len(Magic):]); format < 1 || format > Format {
		return nil, invalid("has format %d, and this release reads format %d: it is damaged, or a newer release wrote it", format, Format)
	}
	kind, payload, err := r.readFrame()
	if err == nil && (kind != kindSummary || json.Unmarshal(payload, &r.Summary) != nil) {
		err = r.Malformed("it has no summary")
	}
	return r, err
}

// Next gives a payload that is valid until it is called again.
func (r *Reader) Next() (Kind, []byte, error) {
	kind, payload, err := r.readFrame()
	switch {
	case err != nil:
		return 0, nil, err
	case kind == KindMessage:
		placements, _ := binary.Uvarint(payload)
		r.placements += int64(placements)
	case kind == kindFailure:
		return 0, nil, invalid("was not finished: %s", payload)
	case kind == kindTrailer:
		return 0, nil, r.finish(payload)
	case kind != KindRecord && kind != KindQueue:
		return 0, nil, r.Malformed("a part has the unknown kind %q", kind)
	}
	return kind, payload, nil
}

func (r *Reader) finish(trailer []byte) error {
	if json.Unmarshal(trailer, &r.Trailer) != nil {
		return r.Malformed("its trailer cannot be read")
	}
	if _, err := r.from.Peek(1); err != nil {
		return err
	}
	return invalid("is damaged: more follows its end at byte %d", r.offset)
}

// Malformed is the error for a frame that passes its checksum, and makes no sense.
func (r *Reader) Malformed(format string, args ...any) error {
	return invalid("is damaged before byte %d: %s", r.offset, fmt.Sprintf(format, args...))
}

// Bytes is how much has been read.
func (r *Reader) Bytes() int64 { return r.offset }

// Percent is about how many of the messages have been read.
func (r *Reader) Percent() int64 { return min(100*r.placements/max(r.Summary.Placements, 1), 100) }

func (r *Reader) readFrame() (Kind, []byte, error) {
	start := r.offset
	damaged := func() (Kind, []byte, error) {
		return 0, nil, invalid("is damaged: the part at byte %d fails its checksum", start)
	}
	head, err := r.read(frameHeadBytes)
	if err != nil {
		return 0, nil, err
	}
	size := int64(order.Uint32(head))
	if size == 0 || crc32.Checksum(head[:4], castagnoli) != order.Uint32(head[4:]) {
		return damaged()
	} else if size > int64(r.maxFrameBytes) {
		return 0, nil, invalid("has a message or an object of %d bytes, which is too large for this broker's --max-message-size", size)
	}
	frame, err := r.read(int(size) + checksumBytes)
	if err != nil {
		return 0, nil, err
	}
	if r.checksum = crc32.Update(r.checksum, castagnoli, frame[:size]); r.checksum != order.Uint32(frame[size:]) {
		return damaged()
	}
	return Kind(frame[0]), frame[1:size], nil
}

func (r *Reader) read(size int) ([]byte, error) {
	r.buffer = slices.Grow(r.buffer[:0], size)[:size]
	n, err := io.ReadFull(r.from, r.buffer)
	if r.offset += int64(n); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, invalid("is cut short: it ends after %d bytes", r.offset)
	}
	return r.buffer, err
}

// Check reads a backup to its end, and calls progress after each frame.
func Check(from io.Reader, progress func(*Reader)) (*Reader, error) {
	r, err := NewReader(from, MaxFrameBytes)
	for err == nil {
		progress(r)
		_, _, err = r.Next()
	}
	if errors.Is(err, io.EOF) && r != nil {
		return r, nil
	}
	return nil, err
}
