package queue

import (
	"cmp"
	"fmt"
	"slices"
)

// delayedPosition is the place of a delayed message. As text it is the message's id, or a cursor.
// Positions are in the order of their buckets' spans.
type delayedPosition struct {
	start       int64
	bucket, seq uint64
}

const delayedFormat = "d%d-%d-%d"

func (p delayedPosition) String() string { return fmt.Sprintf(delayedFormat, p.start, p.bucket, p.seq) }

func (p delayedPosition) compare(other delayedPosition) int {
	return cmp.Or(cmp.Compare(p.start, other.start), cmp.Compare(p.bucket, other.bucket), cmp.Compare(p.seq, other.seq))
}

func (b *bucket) position(seq uint64) delayedPosition {
	return delayedPosition{b.Slot << b.Shift, b.stored.ID(), seq}
}

func parseDelayedPosition(text string) (p delayedPosition, err error) {
	if _, _ = fmt.Sscanf(text, delayedFormat, &p.start, &p.bucket, &p.seq); p.String() != text {
		err = fmt.Errorf("%.40q is not the id or the cursor of a delayed message", text)
	}
	return p, err
}

// Splits changes whenever delayed messages move to other positions.
func (q *Messages) Splits() int64 { return q.splits }

// HasSplitPast reports whether any may have moved to a position after a cursor.
func (q *Messages) HasSplitPast(cursor string) bool {
	p, err := parseDelayedPosition(cursor)
	return err == nil && p.start <= q.splitUntil
}

// DelayedScanner is Scanner for a queue's delayed messages. It goes through them roughly by their due times.
type DelayedScanner struct {
	queue *Messages
	after delayedPosition
	// chosen, unless nil, has the only messages to look at: for each bucket their sequence numbers, sorted.
	chosen map[uint64][]uint64
	scanReader
}

// NewDelayedScanner is NewScanner for the delayed messages.
func (q *Messages) NewDelayedScanner(after string, ids []string) (s *DelayedScanner, err error) {
	if s = (&DelayedScanner{queue: q, scanReader: scanReader{batch: q.group.Batch}}); after != "" {
		if s.after, err = parseDelayedPosition(after); err != nil {
			return nil, err
		}
	}
	if ids != nil {
		s.chosen = map[uint64][]uint64{}
	}
	for _, text := range ids {
		id, err := parseDelayedPosition(text)
		if err != nil {
			return nil, err
		}
		s.chosen[id.bucket] = append(s.chosen[id.bucket], id.seq)
	}
	for _, seqs := range s.chosen {
		slices.Sort(seqs)
	}
	return s, nil
}

// Step is Scanner.Step.
func (s *DelayedScanner) Step(visit func(Scanned) (more bool)) (Progress, error) {
	progress, more := Progress{Ready: s.queue.Depth.Ready}, true
	if s.queue.delayed == nil {
		return progress, nil
	}
	buckets := s.queue.delayed.buckets
	slices.SortFunc(buckets, func(a, b *bucket) int { return a.position(0).compare(b.position(0)) })
	for _, b := range buckets {
		if b.position(b.messages.Next()).compare(s.after) <= 0 {
			continue
		} else if b.stored.ID() != s.after.bucket {
			s.after = b.position(0)
		}
		s.page = nil
		for seq, ahead := s.next(b); seq != 0; seq, ahead = s.next(b) {
			stored := s.read(b.messages, seq, ahead)
			if stored == nil {
				break
			} else if !more {
				progress.Next = s.after.String()
				return progress, nil
			}
			s.after.seq = stored.Seq
			progress.Scanned++
			skipped := stored.Lost || b.lent[stored.Seq] || s.chosen != nil && !slices.Contains(s.chosen[b.stored.ID()], stored.Seq)
			more = (skipped || visit(b.scanned(stored))) && s.mayGoOn(&progress)
		}
		if s.err != nil {
			return Progress{}, s.err
		}
	}
	return progress, nil
}

// next gives where to read on in a bucket, and how much. It gives zero if nothing more is chosen there.
func (s *DelayedScanner) next(b *bucket) (seq uint64, readAhead int) {
	if s.chosen == nil {
		return s.after.seq + 1, scanPageBytes
	}
	seqs := s.chosen[b.stored.ID()]
	if i, _ := slices.BinarySearch(seqs, s.after.seq+1); i < len(seqs) {
		return seqs[i], 1
	}
	return 0, 0
}
