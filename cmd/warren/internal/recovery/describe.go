package recovery

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/warrenmq/warren/cmd/warren/internal/text"
)

// Table shows what each replica holds.
func (s State) Table() string {
	var table strings.Builder
	w := tabwriter.NewWriter(&table, 0, 0, 3, ' ', 0)
	fmt.Fprintln(w, "REPLICA\tDATA")
	for _, r := range s.Replicas {
		fmt.Fprintf(w, "%s\t%s\n", r.Name, text.Safe(r.describeData()))
	}
	w.Flush()
	return table.String()
}

func (r Replica) describeData() string {
	switch log := r.log(); {
	case r.Report == nil:
		return "unknown: " + r.Silence
	case log.State == stateMember:
		return fmt.Sprintf("sound, up to batch %d of term %d", log.Index, log.Term)
	case log.State == stateSingle:
		return "sound, and a single node's"
	case log.State == stateEmpty:
		return "none"
	default:
		return cmp.Or(log.State, "unknown")
	}
}

// Consequences says what going on from a survivor does, and what may be missing afterwards.
func (s State) Consequences(survivor Replica) string {
	lines := []string{fmt.Sprintf("The Broker would go on from %s. Every pod restarts, and no volume is deleted.", survivor.Name)}
	add := func(format string, args ...any) { lines = append(lines, "- "+fmt.Sprintf(format, args...)) }
	if at := survivor.log().CompleteAt; at.IsZero() {
		add("What was confirmed last may be missing. %s has restarted since it last had a leader, and cannot tell how much.", survivor.Name)
	} else {
		add("What was confirmed after about %s may be missing.", at.UTC().Format(time.DateTime+" MST"))
	}
	add("Messages that were consumed last may come again. Every waiting message is flagged as redelivered, and transient ones are lost.")
	silent := s.where(func(r Replica) bool { return r.Report == nil })
	if len(silent) > 0 {
		add("There is no answer from %s, which may hold more. If you can bring that data back, do so instead. "+
			"A replica that returns after the recovery joins the new cluster, and its old data is not used.", names(silent))
	}
	if missing := len(s.Replicas)/2 + 1 - (len(s.Replicas) - len(silent)); missing > 0 {
		add("The new cluster forms only when %s can start. If a pod's volume is gone for good, delete its claim and the pod.", text.Count(missing, "more pod"))
	}
	add("What the other replicas hold is kept on their volumes, in files that end in .superseded.")
	return strings.Join(lines, "\n") + "\n"
}

// Progress says what a recovery that is under way waits for.
func (s State) Progress() string {
	silent := s.where(func(r Replica) bool { return r.Report == nil })
	var reasons []string
	for _, r := range silent {
		reasons = append(reasons, r.Name+": "+r.Silence)
	}
	serving := s.where(func(r Replica) bool { return r.Report != nil && r.Report.Problem == "" })
	switch survivor := s.named(s.Ordered.Survivor); {
	case !s.isPending():
		return strings.Join(append([]string{fmt.Sprintf("%d of %d replicas serve", len(serving), len(s.Replicas))}, reasons...), "; ")
	case survivor.Report == nil:
		return fmt.Sprintf("waiting for %s: %s", s.Ordered.Survivor, survivor.Silence)
	case survivor.log().State != stateStarting && survivor.log().Ordered != s.Ordered.Number:
		return "waiting for the operator to restart the pods"
	default:
		return strings.Join(append([]string{survivor.Name + ": " + survivor.Report.Problem}, reasons...), "; ")
	}
}
