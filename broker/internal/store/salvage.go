package store

import (
	"errors"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"slices"
	"strings"
)

const (
	// maxListed bounds how many problems of one file, and lost ranges of one lane, a report lists.
	maxListed = 10
	// maxShownBytes bounds how much of a queue's definition a report shows to identify it.
	maxShownBytes = 200
	// maxBridgedSeqs bounds the memory that one gap in a lane's part of the log can take.
	maxBridgedSeqs = 1 << 22
)

// salvage collects the damage that a repair reads past. A nil salvage excuses nothing.
type salvage struct {
	report   strings.Builder
	problems map[string][]string // by the name of the file
	// undefined counts the messages for each queue whose definition is lost.
	undefined map[uint64]int
	// blame makes damage of a problem in the batch at hand.
	blame        func(problem error) error
	warned       bool
	lostMessages int64
}

func (v *salvage) printf(format string, args ...any) {
	fmt.Fprintf(&v.report, format+"\n", args...)
}

// excuse notes damage and gives nil for it. It gives any other error back.
func (v *salvage) excuse(err error) error {
	if v == nil || !v.note(err) {
		return err
	}
	return nil
}

// note reports whether err is damage, and puts it in the report if so.
func (v *salvage) note(err error) bool {
	damage, ok := errors.AsType[*DamageError](err)
	if !ok {
		return false
	}
	name := filepath.Base(damage.Path)
	if known := v.problems[name]; len(known) < maxListed && !slices.Contains(known, damage.Problem) {
		v.problems[name] = append(known, damage.Problem)
		v.printf("Damaged: %s: %s.", name, damage.Problem)
	}
	return true
}

func (v *salvage) isDamaged(name string) bool { return v.problems[name] != nil }

func (v *salvage) lostRecord(problem error) {
	v.note(v.blame(problem))
	v.warnOfLostRecords()
}

func (v *salvage) warnOfLostRecords() {
	if !v.warned {
		v.warned = true
		v.printf("Records of the log are lost. Besides any messages listed below, they may have held a queue's " +
			"last messages, changes to definitions, or acknowledgements, whose messages will be delivered again.")
	}
}

// bridgeGap gives a lane an empty entry for each seq before this one whose record is lost.
func (v *salvage) bridgeGap(l *SubQueue, seq uint64, known bool) {
	// A start refuses a gap, so it is damage even if no record is known to be lost.
	skips := !known && seq > l.live.next || len(l.inLog.held()) > 0 && seq > l.inLog.end()
	if skips && len(v.problems) == 0 {
		v.lostRecord(fmt.Errorf("message %d of queue %d is out of order", seq, l.queue.id))
	}
	if len(l.inLog.held()) > 0 && seq > l.inLog.end() && seq-l.inLog.end() <= maxBridgedSeqs {
		at := l.inLog.held()[len(l.inLog.held())-1].at
		for l.inLog.end() < seq {
			l.inLog.add(l.inLog.end(), logEntry{at: at})
		}
	}
	if !known && seq > l.live.next && (len(l.inLog.held()) == 0 || seq == l.inLog.end()) {
		l.live.next = seq
	}
}

// reportLost tells which of a lane's live seqs have no message, given the tally of those that have.
func (v *salvage) reportLost(l *SubQueue, missing []span, found Totals) {
	var lost int64
	var ranges []string
	for _, gap := range missing {
		lost += int64(l.live.count(span{max(gap.from, l.staleBelow), gap.to}))
		if len(ranges) < maxListed {
			ranges = append(ranges, gap.String())
		}
	}
	// Below staleBelow a gap may be only ended transient messages, so there the tally has to tell.
	if len(missing) > 0 && missing[0].from < l.staleBelow {
		lost = max(lost, l.tally.Messages-found.Messages)
	}
	if lost == 0 {
		return
	}
	if len(missing) > maxListed {
		ranges = append(ranges, "others")
	}
	v.lostMessages += lost
	definition := l.queue.definition
	v.printf("Lost: %s (numbered %s, priority %d) from queue %d, defined as %q.", plural(lost, "message"),
		strings.Join(ranges, ", "), l.priority, l.queue.id, definition[:min(len(definition), maxShownBytes)])
}

// recoverSalt works a segment's salt out of the header of its first batch, by running the checksum
// backwards. It gives fallback if there is no such header.
func recoverSalt(data []byte, fallback uint32) uint32 {
	if len(data) < batchHeaderSize {
		return fallback
	}
	state := ^order.Uint32(data[32:])
	for _, b := range slices.Backward(data[:32]) {
		for range 8 {
			if state>>31 == 1 {
				state = (state^crc32.Castagnoli)<<1 | 1
			} else {
				state <<= 1
			}
		}
		state ^= uint32(b)
	}
	if _, ok := parseBatchHeader(data, ^state); !ok {
		return fallback
	}
	return ^state
}

func plural(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
