package cluster

import (
	"slices"
	"sync"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/warrenmq/warren/broker/internal/store/disk"
)

const (
	// catchUpBytes is how much of the log is read at a time for a follower that is behind, and maxCatchUps for how many at once.
	catchUpBytes = 2 << 20
	maxCatchUps  = 4
	// catchUpLife is how long what was read waits to be asked for again.
	catchUpLife = time.Second
)

// catchUps reads entries for followers that are behind, so that Raft's goroutine does not wait for the disk. Raft is
// told that there are none meanwhile, and asks again when the follower next answers. Only that goroutine may use it.
type catchUps struct {
	reads   []*catchUp
	running sync.WaitGroup
}

// catchUp is one read. Its other fields belong to its goroutine until done is closed.
type catchUp struct {
	from      uint64
	began     time.Time
	done      chan struct{}
	announced bool

	entries []*raftpb.Entry
	// err is why the read ended before an entry that is still in the log.
	err error
}

func (c *catchUp) isDone() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// take gives the entries from an index on that have been read, up to about maxBytes. If there are none, it has them read.
func (all *catchUps) take(l *raftStorage, from, to, maxBytes uint64) []*raftpb.Entry {
	for _, c := range all.reads {
		if c.from != from {
			continue
		} else if !c.isDone() {
			return nil
		} else if len(c.entries) == 0 && c.err != nil {
			panic(unreadable{c.err})
		}
		count := 0
		for size := uint64(0); count < len(c.entries) && from+uint64(count) < to && size <= maxBytes; count++ {
			size += uint64(len(c.entries[count].Data)) + entryOverhead
		}
		if taken := c.entries[:count:count]; count > 0 {
			c.from, c.entries = from+uint64(count), c.entries[count:]
			return taken
		}
	}
	if all.dropSpent(); len(all.reads) < maxCatchUps {
		c := &catchUp{from: from, began: time.Now(), done: make(chan struct{})}
		all.reads = append(all.reads, c)
		all.running.Go(func() {
			defer l.wake()
			defer close(c.done)
			for index, size := from, 0; index < to && size < catchUpBytes; index++ {
				entry, err := l.read(index)
				if err != nil {
					if base, _ := l.Bounds(); index > uint64(base) && !disk.IsShortage(err) {
						c.err = err
					}
					return
				}
				c.entries, size = append(c.entries, entry), size+len(entry.Data)+entryOverhead
			}
		})
	}
	return nil
}

// haveNews reports, once for each read, that it has entries.
func (all *catchUps) haveNews() (news bool) {
	for _, c := range all.reads {
		if !c.announced && c.isDone() {
			c.announced, news = true, news || len(c.entries) > 0 || c.err != nil
		}
	}
	return news
}

func (all *catchUps) dropSpent() {
	all.reads = slices.DeleteFunc(all.reads, func(c *catchUp) bool {
		return c.isDone() && (len(c.entries) == 0 && c.err == nil || time.Since(c.began) > catchUpLife && c.announced)
	})
}
