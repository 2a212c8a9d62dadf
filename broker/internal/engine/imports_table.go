package engine

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

type bindingSet = map[*binding]struct{}

// importTable has the imports that exist. Each is in its exporter's router too. The table lets an importer
// end one without the exporter's lock: the import is then an orphan, until the exporter takes it out of its router.
type importTable struct {
	// dropped counts the imported messages that were neither queued nor parked.
	dropped atomic.Uint64

	mu sync.Mutex // guards the fields below. No other lock is taken under it
	// byQueue has them by the importer's queue, and byImporter counts them by its vhost.
	byQueue    map[*liveQueue]bindingSet
	byImporter map[*vhost]int
	orphans    map[*vhost]bindingSet // by exporter
}

func addTo[K comparable](sets map[K]bindingSet, key K, b *binding) {
	if sets[key] == nil {
		sets[key] = bindingSet{}
	}
	sets[key][b] = struct{}{}
}

func removeFrom[K comparable](sets map[K]bindingSet, key K, b *binding) (existed bool) {
	_, existed = sets[key][b]
	if delete(sets[key], b); len(sets[key]) == 0 {
		delete(sets, key)
	}
	return existed
}

func (t *importTable) add(b *binding) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byQueue == nil {
		t.byQueue, t.byImporter, t.orphans = map[*liveQueue]bindingSet{}, map[*vhost]int{}, map[*vhost]bindingSet{}
	}
	addTo(t.byQueue, b.Queue.Value, b)
	t.byImporter[importerOf(b)]++
}

// remove makes an import an orphan, and reports whether it still existed.
func (t *importTable) remove(b *binding) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !removeFrom(t.byQueue, b.Queue.Value, b) {
		return false
	}
	if t.byImporter[importerOf(b)]--; t.byImporter[importerOf(b)] == 0 {
		delete(t.byImporter, importerOf(b))
	}
	addTo(t.orphans, exporterOf(b), b)
	exporterOf(b).hasOrphans.Store(true)
	return true
}

func (t *importTable) takeOrphan(b *binding) {
	t.mu.Lock()
	defer t.mu.Unlock()
	removeFrom(t.orphans, exporterOf(b), b)
}

func (t *importTable) takeOrphans(exporter *vhost) []*binding {
	t.mu.Lock()
	defer t.mu.Unlock()
	orphans := slices.Collect(maps.Keys(t.orphans[exporter]))
	delete(t.orphans, exporter)
	exporter.hasOrphans.Store(false)
	return orphans
}

func (t *importTable) into(q *liveQueue) []*binding {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Keys(t.byQueue[q]))
}

// withEndIn gives those with either end in a vhost or, for nil, all.
func (t *importTable) withEndIn(v *vhost) (found []*binding) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, imports := range t.byQueue {
		for b := range imports {
			if v == nil || importerOf(b) == v || exporterOf(b) == v {
				found = append(found, b)
			}
		}
	}
	return found
}

func (t *importTable) countInto(v *vhost) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byImporter[v]
}

func (t *importTable) count() (total int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, n := range t.byImporter {
		total += n
	}
	return total
}
