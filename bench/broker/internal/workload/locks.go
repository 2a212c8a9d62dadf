package workload

import (
	"bytes"
	"errors"
	"regexp"

	"github.com/google/pprof/profile"

	"github.com/warrenmq/warren/bench/internal/report"
)

// lock says from a stack whether a lock is held. The innermost function that either pattern matches decides.
type lock struct{ held, free *regexp.Regexp }

var (
	// Every function of the engine counts, but for those that take the lock or run between two critical sections.
	vhostLock = lock{
		held: regexp.MustCompile(`/engine\.\(\*(Session\)\.(Publish|Settle)$|vhost\)\.(run|runWorker|finishSection)$)`),
		free: regexp.MustCompile(`/engine\.(\(\*vhost\)\.(lock|unlock|unlockWhile|release|pause)$|.*[pP]repare)`),
	}
	storeLock = lock{
		held: regexp.MustCompile(`/store\.(Tx\.|\(\*Store\)\.(seal|commit$|Notify$|beginCheckpoint)|\(\*reader\)\.locate)`),
		free: regexp.MustCompile(`^sync\.\(\*(RW)?Mutex\)`),
	}
)

func (l lock) isHeldIn(sample *profile.Sample) bool {
	for _, location := range sample.Location {
		for _, line := range location.Line {
			if name := line.Function.Name; l.held.MatchString(name) || l.free.MatchString(name) {
				return l.held.MatchString(name)
			}
		}
	}
	return false
}

// share gives the part of a profile's samples in which the lock is held.
func (l lock) share(p *profile.Profile) float64 {
	var held, all int64
	for _, sample := range p.Sample {
		if all += sample.Value[0]; l.isHeldIn(sample) {
			held += sample.Value[0]
		}
	}
	return float64(held) / float64(max(all, 1))
}

// lockShares shows what more cores could do: a vhost's work can spread over as many as its share goes into one.
func lockShares() []Workload {
	return []Workload{
		lockShare("pairs-50", "Transient, 16 B", traffic{size: 16}),
		lockShare("pairs-50-1k", "Transient, 1 KiB", traffic{size: kib}),
		lockShare("pairs-50-confirm", "Persistent, 1 KiB, 100 confirms in flight each", traffic{size: kib, inFlight: 100}),
	}
}

func lockShare(name, title string, tr traffic) Workload {
	rate := report.Figure{Title: title + ": all together", Unit: report.Rate}
	vhost := report.Figure{Title: title + ": CPU time under the vhost's lock", Unit: report.Portion, Bound: 0.25}
	store := report.Figure{Title: title + ": CPU time under the store's lock", Unit: report.Portion, Bound: 0.25}
	tr.topology, tr.pairs = classic, 50
	w := Workload{Name: name, figures: []report.Figure{rate, vhost}, onlyWarren: true, unprofiled: true}
	if tr.inFlight > 0 {
		w.figures = append(w.figures, store)
	}
	w.measure = func(t *trial) {
		s, run := tr.start(t, ""), 0
		t.warmUp(s.Flow)
		t.repeat(func() {
			var taken []byte
			t.together(func() { taken = t.profile(run) }, func() { t.recordRun(rate, s.Flow) })
			run++
			p, err := profile.Parse(bytes.NewReader(taken))
			t.must(err)
			if t.record(vhost, vhostLock.share(p)); tr.inFlight > 0 {
				t.record(store, storeLock.share(p))
			}
			if !t.Smoke && (vhostLock.share(p) == 0 || tr.inFlight > 0 && storeLock.share(p) == 0) {
				t.must(errors.New("no sample holds a lock, so the functions that take it must have other names now"))
			}
		})
	}
	return w
}
