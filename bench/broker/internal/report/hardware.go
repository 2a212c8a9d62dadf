package report

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Hardware describes this machine.
func Hardware() (string, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return "", fmt.Errorf("the benchmark needs Linux: %w", err)
	}
	var system unix.Utsname
	cpus, cpuErr := proc.CPUInfo()
	memory, memoryErr := proc.Meminfo()
	if err := errors.Join(cpuErr, memoryErr, unix.Uname(&system)); err != nil {
		return "", err
	}
	return fmt.Sprintf("%d cores of %s (%s), %s of memory, Linux %s, %s", runtime.NumCPU(), cpus[0].ModelName, runtime.GOARCH,
		Bytes.Format(float64(*memory.MemTotalBytes)), unix.ByteSliceToString(system.Release[:]), runtime.Version()), nil
}
