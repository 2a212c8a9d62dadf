// Package repair makes a damaged data folder usable again. It loads a store past the damage, drops the
// messages that cannot be read, keeps a copy of each damaged file, and has the store replace them all
// with one checkpoint. It reports what it found, and what is lost.
package repair

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/internal/store/backlog"
	"github.com/warrenmq/warren/broker/internal/store/datadir"
	"github.com/warrenmq/warren/broker/internal/store/format"
	"github.com/warrenmq/warren/broker/internal/store/wal"
)

// Store is the store under repair, which is empty at first and is not running.
type Store interface {
	// Load takes on a manifest's state.
	Load(*format.Manifest)
	// Apply makes a batch's changes. It tells the Repair of each record that it cannot apply, and goes on.
	Apply(wal.StoredBatch, *Repair) (placements int, err error)
	// Contents gives the sub-queues, by queue, and the numbers of queues and of other definitions.
	Contents() (subQueues []SubQueue, queues, keys int)
	// Save writes a checkpoint in place of the whole log and of these backlog files. The new log begins
	// with the batch next, and new queues get IDs above lastQueueID.
	Save(next format.Index, rewrite map[uint64]bool, lastQueueID uint64) error
}

// Repair is one run over a data folder.
type Repair struct {
	dir    *datadir.Dir
	source *backlog.Source
	store  Store
	names  []string // of the folder's files at the start, sorted

	manifest *format.Manifest
	// synced is the last batch that the manifest or the synced mark shows to have been synced.
	synced format.Index
	next   format.Index    // above every batch that the folder has had
	batch  wal.StoredBatch // the one being applied
	torn   string          // the segment that ends in a torn write, if any

	report   strings.Builder
	problems map[string][]string // by the name of the file
	// undefined counts the messages for each queue whose definition is lost.
	undefined     map[uint64]int
	warnedOfLoss  bool
	lacksManifest bool
	lostMessages  int64
}

// Run repairs the source's folder and writes the report. It leaves a sound folder as it is.
func Run(store Store, source *backlog.Source, report io.Writer) error {
	r := &Repair{dir: source.Dir, source: source, store: store, problems: map[string][]string{}, undefined: map[uint64]int{}}
	r.dir.OnDamage = r.noteDamage
	err := r.run()
	_, reportErr := io.WriteString(report, r.report.String())
	return errors.Join(err, reportErr)
}

func (r *Repair) run() (err error) {
	if r.names, err = r.dir.List(); err != nil {
		return err
	}
	if used, err := r.dir.HasData(r.names); err != nil || !used {
		return cmp.Or(err, errors.New("it holds no data of Warren's"))
	}
	slices.Sort(r.names)
	if err := r.loadManifest(); err != nil {
		return err
	}
	if err := r.replayLog(); err != nil {
		return err
	}
	var lastQueueID uint64
	for _, lastQueueID = range slices.Sorted(maps.Keys(r.undefined)) {
		r.printf("Lost: the definition of queue %d, and so its messages, of which the log has %d.", lastQueueID, r.undefined[lastQueueID])
	}
	subQueues, queues, keys := r.store.Contents()
	var messages int64
	for _, q := range subQueues {
		if err := r.dropUnreadable(q); err != nil {
			return err
		}
		messages += q.Totals.Messages
	}
	contents := fmt.Sprintf("%s in %s, and %s", plural(messages, "message"), plural(int64(queues), "queue"), plural(int64(keys), "other definition"))
	if len(r.problems) == 0 {
		r.printf("No damage found: %s.", contents)
		return nil
	}
	if err := r.replaceDamagedFiles(lastQueueID); err != nil {
		return err
	}
	r.printf("Repaired. Saved: %s. Known to be lost: %s.", contents, plural(r.lostMessages, "message"))
	return nil
}

func (r *Repair) loadManifest() (err error) {
	if r.manifest, _, err = r.dir.ReadManifest(); r.dir.Tolerate(err) != nil {
		return err
	} else if err != nil {
		r.doWithoutManifest()
	}
	r.store.Load(r.manifest)
	return backlog.CheckFiles(r.dir, r.manifest.Backlogs)
}

// doWithoutManifest starts from nothing. That loses nothing only if the log still has its first batch.
func (r *Repair) doWithoutManifest() {
	r.manifest, r.lacksManifest = &format.Manifest{Version: format.First, LogFirst: 1}, true
	if !slices.Contains(r.names, datadir.SegmentName(1)) {
		r.printf("Lost: the queues, their messages and the other definitions from before the oldest file of the log.")
	}
	for _, name := range r.names {
		if number, ok := datadir.ParseBacklogName(name); ok {
			r.manifest.LastBacklog = max(r.manifest.LastBacklog, number)
			r.damage(name, "no manifest tells whose messages it holds")
		}
	}
}

// replaceDamagedFiles first copies them, and does not move them, so that an interrupted repair can be run again.
func (r *Repair) replaceDamagedFiles(lastQueueID uint64) error {
	if err := r.dir.RemoveIfExists(datadir.ReserveFile); err != nil {
		return err
	}
	for _, name := range r.names {
		if r.problems[name] == nil && name != r.torn {
			continue
		}
		aside := datadir.UnusedName(r.names, name, datadir.DamagedSuffix)
		data, err := r.dir.ReadFile(name)
		if err != nil {
			return err
		}
		if err := r.dir.Replace(aside, data); err != nil {
			return err
		}
		r.printf("Kept the original of %s as %s.", name, aside)
	}
	rewrite := map[uint64]bool{}
	for number := range r.manifest.Backlogs {
		rewrite[number] = r.problems[datadir.BacklogName(number)] != nil
	}
	return r.store.Save(r.next, rewrite, lastQueueID)
}
