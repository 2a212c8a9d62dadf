package node

import (
	"os"
	"runtime"
	"runtime/metrics"
	"time"

	"github.com/prometheus/procfs"
)

// Usage is what one node takes of its machine, and the limits on that. What only /proc can tell is zero without it.
type Usage struct {
	PID        int           `json:"pid"`
	Uptime     time.Duration `json:"uptime"`
	Processors int           `json:"processors"`
	// Protocols has those of the node's listeners.
	Protocols []string `json:"protocols"`

	Memory        Memory `json:"memory"`
	MemoryLimit   int64  `json:"memory_limit"`
	DiskFree      int64  `json:"disk_free"`
	DiskFreeLimit int64  `json:"disk_free_limit"`
	OpenFiles     int    `json:"open_files"`
	MaxFiles      int    `json:"max_files"`
	// DiskRead and DiskWritten are bytes. A read that the page cache serves is not among them.
	DiskRead    uint64 `json:"disk_read"`
	DiskWritten uint64 `json:"disk_written"`

	Goroutines uint64 `json:"goroutines"`
	// Runnable counts the goroutines that wait for a processor.
	Runnable       uint64 `json:"runnable"`
	Collections    uint64 `json:"collections"`
	CollectedBytes uint64 `json:"collected_bytes"`
}

// Memory is in bytes. Go has one heap, and does not know what part of the program an object belongs to.
type Memory struct {
	Resident uint64 `json:"resident"`
	// Code is the resident part of mapped files, of which the program is the only one.
	Code uint64 `json:"code"`
	// Objects is the heap in use, garbage included, and the stacks.
	Objects uint64 `json:"objects"`
	// Runtime is Go's own bookkeeping.
	Runtime uint64 `json:"runtime"`
	// Unused is what Go holds for objects to come.
	Unused uint64 `json:"unused"`
}

// Used is the memory that holds something.
func (m Memory) Used() uint64 { return m.Code + m.Objects + m.Runtime }

// Allocated is the memory that the process has from the system.
func (m Memory) Allocated() uint64 { return m.Used() + m.Unused }

// Unallocated is the resident memory that nothing accounts for.
func (m Memory) Unallocated() uint64 { return m.Resident - min(m.Resident, m.Allocated()) }

// Usage gives the present figures.
func (n *Node) Usage() *Usage {
	u := &Usage{
		PID: os.Getpid(), Uptime: time.Since(n.Started), Processors: runtime.GOMAXPROCS(0),
		MemoryLimit: n.MemoryLimit, DiskFree: n.DiskFree(), DiskFreeLimit: n.DiskFreeLimit,
	}
	for _, l := range n.Listeners {
		u.Protocols = append(u.Protocols, l.Protocol)
	}
	u.readRuntime()
	u.readProcess()
	return u
}

func (u *Usage) readRuntime() {
	var total, released uint64
	m := &u.Memory
	sums := map[string]*uint64{
		"/memory/classes/total:bytes":           &total,
		"/memory/classes/heap/released:bytes":   &released,
		"/memory/classes/heap/objects:bytes":    &m.Objects,
		"/memory/classes/heap/stacks:bytes":     &m.Objects,
		"/memory/classes/heap/free:bytes":       &m.Unused,
		"/memory/classes/heap/unused:bytes":     &m.Unused,
		"/sched/goroutines:goroutines":          &u.Goroutines,
		"/sched/goroutines/runnable:goroutines": &u.Runnable,
		"/gc/cycles/total:gc-cycles":            &u.Collections,
		"/gc/heap/frees:bytes":                  &u.CollectedBytes,
	}
	samples := make([]metrics.Sample, 0, len(sums))
	for name := range sums {
		samples = append(samples, metrics.Sample{Name: name})
	}
	metrics.Read(samples)
	for _, sample := range samples {
		if sample.Value.Kind() == metrics.KindUint64 {
			*sums[sample.Name] += sample.Value.Uint64()
		}
	}
	m.Runtime = total - released - m.Objects - m.Unused
}

func (u *Usage) readProcess() {
	self, err := procfs.Self()
	if err != nil {
		return
	}
	if status, err := self.NewStatus(); err == nil {
		u.Memory.Resident, u.Memory.Code = status.VmRSS, status.RssFile
	}
	if limits, err := self.Limits(); err == nil {
		u.MaxFiles = int(limits.OpenFiles)
	}
	if open, err := self.FileDescriptorsLen(); err == nil {
		u.OpenFiles = open
	}
	if io, err := self.IO(); err == nil {
		u.DiskRead, u.DiskWritten = io.ReadBytes, io.WriteBytes
	}
}
