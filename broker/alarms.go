package broker

import (
	"context"
	"math"
	"runtime"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/warrenmq/warren/broker/internal/engine"
)

const (
	resourceInterval = 100 * time.Millisecond
	// memoryAlarmPercent of the limit blocks publishers. The rest is the garbage collector's room to work in.
	memoryAlarmPercent = 60
	// recollectInterval is how often garbage is collected while any vhost is blocked for memory. Blocked publishers
	// allocate nothing, so without it nobody would learn that consumers have made room.
	recollectInterval = time.Second
)

// MemoryAvailable is the container's memory limit in bytes or, without one, the machine's memory.
func MemoryAvailable() int64 {
	limit, err := memlimit.ApplyFallback(memlimit.FromCgroup, memlimit.FromSystem)()
	if err != nil || limit > math.MaxInt64 {
		return math.MaxInt64
	}
	return int64(limit)
}

func (c *Config) memoryAlarmLimit() int64 { return c.MemoryLimit / 100 * memoryAlarmPercent }

// liveMemory is what the last garbage collection found in use, plus the stacks.
func liveMemory() int64 {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() + samples[1].Value.Uint64())
}

// diskRoom is what is left before the disk alarm: in a cluster, on the voter that has the least once it holds that much.
func (s *service) diskRoom(held int64) int64 {
	room := s.store.Free() - s.config.DiskFreeLimit
	if n := s.clusterNode.Load(); n != nil {
		room = min(room, n.PeerDiskRoom(held))
	}
	return room
}

// watchResources raises and clears the alarms, until the service stops. The broker's own alarm has a goroutine to
// itself, so that a long change to one vhost cannot delay it.
func (s *service) watchResources() {
	limit := s.config.memoryAlarmLimit()
	watch := func(due <-chan struct{}, check func()) {
		check()
		s.running.Go(func() { repeat(s.stopped, resourceInterval, due, check) })
	}
	var collected time.Time
	var blocksVhost atomic.Bool
	watch(nil, func() {
		if (liveMemory() > limit || blocksVhost.Load()) && time.Since(collected) > recollectInterval {
			runtime.GC()
			collected = time.Now()
		}
		s.engine.SetShortage(liveMemory() > limit, s.diskRoom(0) < 0)
	})
	watch(s.engine.ReviewDue(), func() {
		held, _ := s.store.DiskUse()
		s.engine.ReviewFairness(engine.Room{Disk: s.diskRoom(held), Memory: limit - liveMemory()})
		blocksVhost.Store(s.engine.BlockedVhosts().Memory > 0)
	})
}

// repeat calls check at each interval and whenever that is due, until it is stopped.
func repeat(stopped context.Context, interval time.Duration, due <-chan struct{}, check func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-due:
		case <-stopped.Done():
			return
		}
		check()
	}
}
