package cluster

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	seedFlag  = flag.Uint64("seed", 1, "the simulation's first seed")
	seedsFlag = flag.Uint64("seeds", 9, "how many seeds the simulation runs")
)

const (
	roundsPerSeed  = 5
	faultsPerRound = 5
)

// victim is the leader half of the time.
func (c *simCluster) victim() string {
	if leader := c.leader(); slices.Contains(c.names, leader) && c.IntN(2) == 0 {
		return leader
	}
	return c.names[c.IntN(len(c.names))]
}

// mishaps lose no synced data, so any number of them may overlap.
var mishaps = map[string]func(c *simCluster, victim string){
	"kill":           func(c *simCluster, victim string) { c.kill(victim) },
	"stop":           func(c *simCluster, victim string) { c.stop(victim) },
	"cut power":      func(c *simCluster, victim string) { c.cutPower(victim) },
	"isolate":        (*simCluster).isolate,
	"wall off":       (*simCluster).wallOff,
	"cut one way":    func(c *simCluster, victim string) { c.cut(victim, c.victim()) },
	"spoil messages": func(c *simCluster, _ string) { c.net.locked(func() { c.net.trouble = 1 + c.IntN(30) }) },
	"heal":           func(c *simCluster, _ string) { c.heal() },
	"cut power in a write": func(c *simCluster, victim string) {
		c.lightFuse(victim, 1+c.IntN(1<<c.IntN(8)))
	},
	"cut power everywhere": func(c *simCluster, _ string) { c.cutPower(c.names...) },
	"cut power everywhere, in writes": func(c *simCluster, _ string) {
		for _, name := range c.names {
			c.lightFuse(name, 1+c.IntN(6))
		}
		time.Sleep(300 * time.Millisecond)
		c.cutPower(c.names...)
	},
}

func (c *simCluster) lightFuse(name string, operations int) {
	m := c.machines[name]
	m.mu.Lock()
	defer m.mu.Unlock()
	m.fuse = operations
}

// losses ruin one node's copy, so one must be mended before the next.
var losses = map[string]func(c *simCluster, victim string){
	"wipe": (*simCluster).wipe,
	"flip a bit": func(c *simCluster, victim string) {
		c.cutPower(victim)
		c.spoilFile(victim, func(data []byte) []byte {
			used := max(1, len(strings.TrimRight(string(data), "\x00")))
			data[used-1-c.IntN(1+c.IntN(used))] ^= 1 << c.IntN(8)
			return data
		})
	},
	"truncate a file": func(c *simCluster, victim string) {
		c.kill(victim)
		c.spoilFile(victim, func(data []byte) []byte { return data[:c.IntN(len(data))] })
	},
	"delete a file": func(c *simCluster, victim string) {
		c.stop(victim)
		c.spoilFile(victim, func([]byte) []byte { return nil })
	},
}

func (c *simCluster) spoilFile(victim string, spoil func([]byte) []byte) {
	c.alter(victim, func(files map[string][]byte) {
		names := slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool {
			return len(files[name]) == 0 || name == "reserve" || strings.HasSuffix(name, ".torn")
		})
		name := names[c.IntN(len(names))]
		c.logger("test").Info("spoiling", "file", name)
		if files[name] = spoil(files[name]); files[name] == nil {
			delete(files, name)
		}
	})
}

func (c *simCluster) strike(faults map[string]func(*simCluster, string)) {
	names := slices.Sorted(maps.Keys(faults))
	name, victim := names[c.IntN(len(names))], c.victim()
	c.logger("test").Info(name, "victim", victim)
	faults[name](c, victim)
	time.Sleep(time.Duration(c.Int64N(int64(time.Millisecond << (7 + c.IntN(6))))))
}

func (c *simCluster) storm(faults int) {
	for range faults {
		c.strike(mishaps)
		for _, name := range c.names {
			if c.IntN(3) > 0 {
				c.start(name)
			}
		}
	}
	c.heal()
	for _, name := range allNames {
		c.lightFuse(name, 0)
	}
	c.start(c.names...)
}

func (c *simCluster) simulate() {
	c.start(c.names...)
	c.settle()
	for range roundsPerSeed {
		switch choice := c.IntN(6); {
		case choice == 0:
			c.logger("test").Info("resize")
			c.resize([]int{1, 3, 3, 5}[c.IntN(4)], func() { c.storm(c.IntN(2)) })
		case choice < 4 && len(c.names) > 1:
			c.strike(losses)
		}
		c.storm(faultsPerRound)
		c.settle()
		c.confirmMore(20)
	}
	c.auditAll()
}

// The seed fixes the faults. The scheduler and Raft's own timers are not seeded, so each run of a
// seed tries other interleavings.
func TestNothingConfirmedIsLostThroughAnyMixOfFaults(t *testing.T) {
	seen, confirmed := map[string]int{}, 0
	for seed := *seedFlag; seed < *seedFlag+*seedsFlag; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inCluster(t, seed, []int{3, 3, 5}[seed%3], func(c *simCluster) {
				c.simulate()
				c.kill(allNames...)
				c.closing.Wait()
				confirmed += c.confirmed()
				for event, count := range c.journal.counts {
					seen[event] += count
				}
			})
		})
	}
	t.Log(confirmed, "messages confirmed")
	for _, event := range slices.Sorted(maps.Keys(seen)) {
		t.Logf("%6d %s", seen[event], event)
	}
}
