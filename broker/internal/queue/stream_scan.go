package queue

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/warrenmq/warren/internal/arguments"
)

// streamCursorFormat has the offsets at which a scan goes on and ends. They mean the same after any restart.
const streamCursorFormat = "%d-%d"

// StreamScanner takes one step through a stream's committed messages. A message's id is its offset.
type StreamScanner struct {
	stream    *Stream
	next, end uint64 // seqs
	// chosen, unless nil, has the only seqs to look at, sorted.
	chosen []uint64
	scanReader
}

// NewScanner starts after a cursor. If that is empty it covers the messages from one place up to, and not including, another.
func (s *Stream) NewScanner(after string, ids []string, from, until arguments.Offset) (*StreamScanner, error) {
	var first, end uint64
	var err error
	if after == "" {
		if first, err = s.Seek(from)(); err == nil {
			end, err = s.Seek(until)()
		}
	} else if _, _ = fmt.Sscanf(after, streamCursorFormat, &first, &end); after != fmt.Sprintf(streamCursorFormat, first, end) || max(first, end) >= 1<<63 {
		return nil, fmt.Errorf("%.40q is not a cursor of a stream", after)
	}
	scanner := &StreamScanner{stream: s, next: s.seqOf(first), end: min(s.seqOf(end), s.end()), scanReader: scanReader{batch: s.queue.group.Batch, err: err}}
	if ids != nil {
		scanner.chosen = []uint64{}
	}
	for _, id := range ids {
		offset, err := strconv.ParseUint(id, 10, 63)
		if err != nil {
			return nil, fmt.Errorf("%.40q is not a message id: in a stream that is the offset", id)
		} else if offset >= s.base {
			scanner.chosen = append(scanner.chosen, s.seqOf(offset))
		}
	}
	slices.Sort(scanner.chosen)
	return scanner, nil
}

// Step is Scanner.Step.
func (s *StreamScanner) Step(visit func(Scanned) (more bool)) (Progress, error) {
	progress, readAhead := Progress{Ready: s.stream.queue.Depth.Ready}, scanPageBytes
	for more := true; ; {
		if s.chosen != nil {
			i, _ := slices.BinarySearch(s.chosen, s.next)
			if s.next, readAhead = s.end, 1; i < len(s.chosen) {
				s.next = s.chosen[i]
			}
		}
		if s.next >= s.end {
			return progress, s.err
		} else if !more {
			progress.Next = fmt.Sprintf(streamCursorFormat, s.stream.offsetOf(s.next), s.stream.offsetOf(s.end))
			return progress, nil
		}
		stored := s.read(s.stream.sub.stored, s.next, readAhead)
		if stored == nil || stored.Seq >= s.end {
			return progress, s.err
		}
		_, isChosen := slices.BinarySearch(s.chosen, stored.Seq)
		s.next = stored.Seq + 1
		progress.Scanned++
		if !stored.Lost && (isChosen || s.chosen == nil) {
			s.stream.addOffsets(s.page[:1])
			more = visit(Scanned{Entry: Entry{Seq: stored.Seq, Size: int32(stored.BodySize)}, Message: &stored.Message, ArrivedAt: stored.Expires})
		}
		more = more && s.mayGoOn(&progress)
	}
}
