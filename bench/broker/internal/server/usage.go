package server

import (
	"errors"
	"io/fs"
	"path/filepath"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// Usage is what a process has used since it started.
type Usage struct {
	CPU          time.Duration
	RSS, PeakRSS float64 // bytes
}

// Usage reads the broker's use of CPU and memory. That of a cluster is the sum over its nodes, but for
// the peak, which is the highest.
func (s *Server) Usage() (sum Usage, err error) {
	for _, p := range s.processes[len(s.processes)-max(1, len(s.members)):] {
		usage, readErr := UsageOf(p.pid)
		sum, err = Usage{sum.CPU + usage.CPU, sum.RSS + usage.RSS, max(sum.PeakRSS, usage.PeakRSS)}, errors.Join(err, readErr)
	}
	return sum, err
}

// UsageOf reads any process's use of CPU and memory.
func UsageOf(pid int) (Usage, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return Usage{}, err
	}
	stat, statErr := proc.Stat()
	status, statusErr := proc.NewStatus()
	cpu := time.Duration(stat.CPUTime() * float64(time.Second))
	return Usage{cpu, float64(status.VmRSS), float64(status.VmHWM)}, errors.Join(statErr, statusErr)
}

// Disk gives the bytes allocated to the broker's data folder.
func (s *Server) Disk() (total float64, err error) {
	err = filepath.Walk(s.path(dataDir), func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			total += float64(info.Sys().(*syscall.Stat_t).Blocks * 512)
		}
		if errors.Is(err, fs.ErrNotExist) { // The broker deletes files as we walk.
			return nil
		}
		return err
	})
	return total, err
}
