package store

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/broker/internal/store/datadir"
	"github.com/warrenmq/warren/broker/internal/store/disk"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
)

var (
	cutsFlag = flag.Int("cuts", 1000, "how many power cuts the simulation makes")
	seedFlag = flag.Uint64("seed", 1, "the simulation's first seed")
)

const livesPerSeed = 25

// withKept is counted beside the cuts.
const withKept = "a start with a kept segment"

// simulation takes one data folder through many lives of a process. Each ends at a chosen file
// operation, and the next must find exactly the state after some batch, no older than the last commit.
type simulation struct {
	*workload
	fs *simfs.FS
	// history has the state after each Tx from the last that is known to be committed.
	history   []version
	committed Index
	// skip names operations that are to do nothing, to show that the simulation notices.
	skip func(simfs.Op) bool

	mu       sync.Mutex // guards the rest, for the interceptor
	fault    fault
	struck   bool
	recovery bool
	delays   *rand.Rand
	cuts     map[string]int // by operation
}

type version struct {
	index Index
	model *model
}

// fault is what happens at the countdown'th operation of a kind, on a file with this in its name.
type fault struct {
	kind      simfs.Kind
	file      string
	countdown int
	what      string
}

func newSimulation(seed uint64, cuts map[string]int) *simulation {
	sim := &simulation{workload: newWorkload(seed), fs: simfs.New(seed), delays: rand.New(rand.NewPCG(seed, 2)), cuts: cuts}
	sim.history = []version{{0, newModel()}}
	sim.fs.Intercept(sim.intercept)
	return sim
}

func (sim *simulation) intercept(op simfs.Op) error {
	if sim.skip != nil && sim.skip(op) {
		return simfs.ErrPretend
	}
	sim.mu.Lock()
	delay := time.Duration(sim.delays.IntN(4000)) * time.Microsecond
	err := sim.strike(op)
	sim.mu.Unlock()
	// A slow checkpoint lets changes overtake it. Other operations may be under a lock, where the
	// simulated clock cannot run.
	if op.Kind != simfs.Read && op.Kind != simfs.Open && (strings.HasPrefix(op.Name, datadir.Manifest) || path.Ext(op.Name) == datadir.BacklogSuffix) {
		time.Sleep(delay)
	}
	return err
}

func (sim *simulation) strike(op simfs.Op) error {
	if op.Kind != sim.fault.kind || op.Name != "" && !strings.Contains(op.Name, sim.fault.file) {
		return nil
	}
	if sim.fault.countdown--; sim.fault.countdown != 0 {
		return nil
	}
	sim.struck = true
	switch sim.fault.what {
	case "error":
		return syscall.EIO
	case "kill":
		sim.fs.Kill()
	default:
		sim.fs.CutPower()
		phase := map[bool]string{true: "recovering", false: "running"}[sim.recovery]
		sim.cuts[strings.TrimSpace(fmt.Sprint(phase, " ", op.Kind, " ", strings.TrimLeft(op.Name, "0123456789.")))]++
	}
	return nil
}

func (sim *simulation) locked(f func()) {
	sim.mu.Lock()
	defer sim.mu.Unlock()
	f()
}

// unexplained gives err unless the fault, or a full disk, accounts for it.
func (sim *simulation) unexplained(err error) error {
	sim.mu.Lock()
	defer sim.mu.Unlock()
	_, isDamage := errors.AsType[*datadir.DamageError](err)
	_, isDifference := errors.AsType[differenceError](err)
	if !isDamage && !isDifference && (sim.struck || disk.IsFull(err)) {
		return nil
	}
	return err
}

// live runs one process, from Open to its end.
func (sim *simulation) live() error {
	next := fault{
		kind:      simfs.Kinds[sim.IntN(len(simfs.Kinds))],
		countdown: 1 + sim.IntN(1<<sim.IntN(7)),
		what:      []string{"cut", "cut", "cut", "cut", "cut", "kill", "error"}[sim.IntN(7)],
	}
	if sim.IntN(2) == 0 {
		next.file, next.countdown = []string{datadir.BacklogSuffix, datadir.Manifest}[sim.IntN(2)], 1+sim.IntN(3)
	}
	sim.locked(func() { sim.fault, sim.struck, sim.recovery = next, false, true })
	_, cleanShutdown := sim.fs.Files()[datadir.CleanShutdown]
	s, err := Open("data", Options{FS: sim.fs, SegmentBytes: 4 << 10, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return sim.unexplained(err)
	}
	sim.locked(func() { sim.recovery = false })
	sim.store = s
	if len(keptNames(s)) > 0 {
		sim.locked(func() { sim.cuts[withKept]++ })
	}
	if err = sim.resume(!cleanShutdown); err == nil {
		err = sim.work()
	}
	if sim.IntN(3) == 0 {
		sim.fs.CutPower()
		sim.locked(func() { sim.struck = true })
	}
	closeErr := s.Close()
	sim.committed = s.Committed()
	if last := sim.history[len(sim.history)-1].index; err == nil && closeErr == nil && sim.committed < last {
		return differs("a clean stop committed %d of %d batches", sim.committed, last)
	}
	if open := sim.fs.OpenFiles(); open != 0 {
		return differs("%d files are left open", open)
	}
	return errors.Join(sim.unexplained(err), sim.unexplained(closeErr))
}

// resume finds the version that a store has recovered, and checks the store against it.
func (sim *simulation) resume(crashed bool) error {
	recovered := sim.store.Committed()
	if recovered < sim.committed {
		return differs("batch %d was committed, and recovery ends at %d", sim.committed, recovered)
	}
	for len(sim.history) > 1 && sim.history[len(sim.history)-1].index > recovered {
		sim.history = sim.history[:len(sim.history)-1]
	}
	last := sim.history[len(sim.history)-1]
	sim.model = last.model.clone()
	sim.model.restart(crashed)
	sim.history = []version{last, {sim.store.Begin().End(), sim.model.clone()}}
	return sim.model.check(sim.store)
}

func (sim *simulation) work() error {
	for range sim.IntN(120) {
		index, err := sim.transact()
		sim.history = append(sim.history, version{index, sim.model.clone()})
		if err != nil || sim.store.Err() != nil {
			return err
		}
		switch choice := sim.IntN(100); {
		case choice < 50:
			sim.store.Notify(index, func(error) {})
			synctest.Wait()
		case choice < 60:
			sim.store.Notify(index, func(error) {})
			runtime.Gosched()
		case choice < 75:
			time.Sleep(time.Duration(sim.IntN(5000)) * time.Microsecond)
		case choice < 78:
			time.Sleep(time.Duration(sim.IntN(1500)) * time.Millisecond)
		case choice < 79:
			sim.fs.SetCapacity(sim.fs.Used() + sim.Int64N(2000))
		case choice < 83:
			sim.fs.SetCapacity(0)
		}
	}
	return nil
}

// simulate runs seed after seed until there have been so many power cuts, or a life goes wrong.
func simulate(t *testing.T, wantCuts int, skip func(simfs.Op) bool) (cuts map[string]int, err error) {
	cuts = map[string]int{}
	for seed, total := *seedFlag, 0; total < wantCuts && err == nil; seed++ {
		synctest.Test(t, func(*testing.T) {
			sim := newSimulation(seed, cuts)
			sim.skip = skip
			for life := 0; life < livesPerSeed && err == nil; life++ {
				if err = sim.live(); err != nil {
					err = fmt.Errorf("seed %d, life %d: %w", seed, life, err)
				}
			}
		})
		total = 0
		for _, n := range cuts {
			total += n
		}
		total -= cuts[withKept]
	}
	return cuts, err
}

func TestAPowerCutAtAnyOperationLosesNothingCommitted(t *testing.T) {
	cuts, err := simulate(t, *cutsFlag, nil)
	if err != nil {
		t.Fatal(err)
	}
	if t.Log(cuts); cuts[withKept] == 0 {
		t.Error("no segment was ever kept")
	}
	for _, op := range []string{
		"running write log", "running sync log", "running create log", "running truncate log", "running remove log",
		"running create backlog", "running write backlog", "running sync backlog", "running remove backlog",
		"running write manifest.draft", "running sync manifest.draft", "running rename manifest.draft",
		"running sync-dir", "running allocate reserve",
		"recovering read log", "recovering sync log", "recovering truncate log", "recovering sync-dir",
	} {
		if cuts[op] == 0 {
			t.Errorf("the power was never cut at %q", op)
		}
	}
}

func TestTheSimulationFailsWithoutAnyOneKindOfSync(t *testing.T) {
	syncOf := func(suffix string) func(simfs.Op) bool {
		return func(op simfs.Op) bool { return op.Kind == simfs.Sync && strings.HasSuffix(op.Name, suffix) }
	}
	for name, skip := range map[string]func(simfs.Op) bool{
		"the log":       syncOf(datadir.SegmentSuffix),
		"backlog files": syncOf(datadir.BacklogSuffix),
		"the manifest":  syncOf(datadir.Manifest + datadir.DraftSuffix),
		"the folder":    func(op simfs.Op) bool { return op.Kind == simfs.SyncDir },
	} {
		if _, err := simulate(t, 1000, skip); err == nil {
			t.Errorf("the simulation passed with no sync of %s", name)
		} else {
			t.Logf("with no sync of %s: %v", name, err)
		}
	}
}
