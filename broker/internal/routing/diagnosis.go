package routing

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const (
	// maxMisses is how many misses a hop lists, and maxFaults how many faults a miss names.
	maxMisses = 5
	maxFaults = 3
	// maxEffort bounds the time that Explain spends on misses, since publishers wait meanwhile.
	// Comparing with a binding takes baseEffort, and more for long keys and tables.
	maxEffort  = 4_000_000
	baseEffort = 100
)

// How far a fault puts a binding from the message. A fault in a word or a value adds up to
// wrongPart, by how unlike the two are.
const (
	nearMiss    = 1
	wrongPart   = 100
	missingPart = 2*wrongPart + 1
)

// diagnosis says why a binding missed. It decides nothing: the matcher has done that already.
type diagnosis struct {
	distance int
	// reason is called only for the few that are shown.
	reason func() string
}

func because(distance int, format string, args ...any) diagnosis {
	return diagnosis{distance, func() string { return fmt.Sprintf(format, args...) }}
}

type candidate[X, Q any] struct {
	diagnosis
	binding *Binding[X, Q]
}

// nearest keeps the maxMisses nearest candidates, in order.
type nearest[X, Q any] []candidate[X, Q]

func (n *nearest[X, Q]) offer(c candidate[X, Q]) {
	at := len(*n)
	for at > 0 && cmp.Or(cmp.Compare(c.distance, (*n)[at-1].distance), cmp.Compare(c.binding.Key, (*n)[at-1].binding.Key)) < 0 {
		at--
	}
	if at < maxMisses {
		*n = slices.Insert((*n)[:min(len(*n), maxMisses-1)], at, c)
	}
}

func (x *explainer[X, Q]) addMiss(hop *Hop, closest *nearest[X, Q], b *Binding[X, Q]) {
	hop.Unmatched++
	if x.effort <= 0 {
		return
	}
	x.effort -= baseEffort + 4*len(b.Arguments) + len(x.headers) + (strings.Count(x.key, ".")+1)*len(b.Key)
	d := b.Source.matcher.diagnose(b.rule(), &x.probe)
	if b.Source.Name == "" {
		d = diagnoseText("the key", x.key, "the queue's name is", b.Key)
	}
	closest.offer(candidate[X, Q]{d, b})
}

func diagnoseText(subject, got, wantedBy, wanted string) diagnosis {
	return diagnosis{textDistance(got, wanted), func() string {
		return fmt.Sprintf("%s is %q where %s %q%s", subject, got, wantedBy, wanted, nearMissHint(got, wanted))
	}}
}

// nearMissHint points out a difference that is easy to overlook.
func nearMissHint(a, b string) string {
	switch {
	case strings.EqualFold(a, b):
		return " (only the case differs)"
	case strings.TrimSpace(a) == strings.TrimSpace(b):
		return " (only the white space around it differs)"
	default:
		return ""
	}
}

// textDistance grows with the share of two texts that lies between their common start and end.
func textDistance(a, b string) int {
	if a == b {
		return 0
	}
	if nearMissHint(a, b) != "" {
		return nearMiss
	}
	shorter, longer := min(len(a), len(b)), max(len(a), len(b))
	start, end := 0, 0
	for start < shorter && a[start] == b[start] {
		start++
	}
	for start+end < shorter && a[len(a)-1-end] == b[len(b)-1-end] {
		end++
	}
	return wrongPart + wrongPart*(longer-start-end)/longer
}

func joinFaults(faults []diagnosis) string {
	var reasons []string
	for _, fault := range faults[:min(len(faults), maxFaults)] {
		reasons = append(reasons, fault.reason())
	}
	if extra := len(faults) - maxFaults; extra > 0 {
		reasons = append(reasons, fmt.Sprintf("and %d more", extra))
	}
	return strings.Join(reasons, "; ")
}
