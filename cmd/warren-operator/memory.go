package main

import (
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	// collectorPercent of the memory limit is where the garbage collector starts to work harder.
	collectorPercent = 85
	// Between two collections the heap grows by leastGrowth bytes or by growthPercent, whichever is more.
	leastGrowth   = 32 << 20
	growthPercent = 20
)

// keepWithinMemoryLimit gives the container's limit, or 0. Unaware of it, the garbage collector would let the heap double.
func keepWithinMemoryLimit() int64 {
	limit, err := memlimit.FromCgroup()
	if err != nil || limit > math.MaxInt64 {
		return 0
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(int64(limit) / 100 * collectorPercent)
	}
	return int64(limit)
}

// paceCollector sets the heap's growth after each collection. Go's default, to double, collects a small heap
// too often, and wastes memory on a large one, which is nearly all cache.
func paceCollector() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(max(growthPercent, int(100*leastGrowth/max(live[0].Value.Uint64(), leastGrowth/8))))
	runtime.AddCleanup(new(*int), func(struct{}) { paceCollector() }, struct{}{})
}
