package repair

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/internal/store/datadir"
	"github.com/warrenmq/warren/broker/internal/store/format"
	"github.com/warrenmq/warren/broker/internal/store/seqset"
)

const (
	// maxListed bounds how many problems of one file, and lost ranges of one sub-queue, a report lists.
	maxListed = 10
	// maxShownBytes bounds how much of a queue's definition a report shows to identify it.
	maxShownBytes = 200
)

func (r *Repair) printf(line string, args ...any) { fmt.Fprintf(&r.report, line+"\n", args...) }

func (r *Repair) damage(name, problem string, args ...any) {
	r.noteDamage(&datadir.DamageError{Path: name, Problem: fmt.Sprintf(problem, args...)})
}

func (r *Repair) noteDamage(damage *datadir.DamageError) {
	name := filepath.Base(damage.Path)
	if known := r.problems[name]; len(known) < maxListed && !slices.Contains(known, damage.Problem) {
		r.problems[name] = append(known, damage.Problem)
		r.printf("Damaged: %s: %s.", name, damage.Problem)
	}
}

// LostRecord reports a record of the batch at hand that cannot be applied.
func (r *Repair) LostRecord(problem error) {
	r.damage(r.batch.File, "in batch %d, %v", r.batch.Index, problem)
	r.warnOfLostRecords()
}

// UndefinedQueue counts messages for a queue whose definition is lost.
func (r *Repair) UndefinedQueue(id uint64, messages int) { r.undefined[id] += messages }

func (r *Repair) warnOfLostRecords() {
	if !r.warnedOfLoss {
		r.warnedOfLoss = true
		r.printf("Records of the log are lost. Besides any messages listed below, they may have held a queue's " +
			"last messages, changes to definitions, or acknowledgements, whose messages will be delivered again.")
	}
}

// reportLost tells which of a sub-queue's live seqs have no message, given the totals of those that have.
func (r *Repair) reportLost(q SubQueue, missing []seqset.Range, found format.Totals) {
	var lost int64
	var ranges []string
	for _, gap := range missing {
		lost += int64(q.Live.Count(seqset.Between(max(gap.From, q.StaleBelow), gap.To)))
		if len(ranges) < maxListed {
			ranges = append(ranges, gap.String())
		}
	}
	// Below StaleBelow a gap may be only transient messages that a restart ended, so there the totals have to tell.
	if len(missing) > 0 && missing[0].From < q.StaleBelow {
		lost = max(lost, q.Totals.Messages-found.Messages)
	}
	if lost == 0 {
		return
	}
	if len(missing) > maxListed {
		ranges = append(ranges, "others")
	}
	r.lostMessages += lost
	r.printf("Lost: %s (numbered %s, priority %d) from queue %d, defined as %q.", plural(lost, "message"),
		strings.Join(ranges, ", "), q.Priority, q.QueueID, q.Definition[:min(len(q.Definition), maxShownBytes)])
}

func plural(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
