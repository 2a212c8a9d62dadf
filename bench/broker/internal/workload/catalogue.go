// Package workload says what the benchmark measures, and runs it on each broker. To add a workload,
// give it a function that returns a Workload, and list it in a group of the catalogue.
package workload

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/warrenmq/warren/bench/broker/internal/server"
	"github.com/warrenmq/warren/bench/internal/report"
)

const (
	// Headline is the group that runs by default.
	Headline = "headline"
	// HeadlineSection is its heading in the report.
	HeadlineSection = "One node"
	// Manual stands for all the groups that the manual's table shows.
	Manual = "manual"
)

// Workload is one experiment, which gives one or more figures.
type Workload struct {
	Name  string
	Group string
	// Heavy marks a workload that takes RabbitMQ minutes, so that by default only Warren runs it.
	Heavy bool

	section    string // the group's heading
	inManual   bool
	position   int
	figures    []report.Figure
	options    server.Options
	alone      bool         // needs an unused broker, or leaves it unfit for others
	onlyWarren bool         // means nothing on RabbitMQ
	onNATS     bool         // needs only plain queues
	unprofiled bool         // takes its own profiles, or replaces its broker within a run
	measure    func(*trial) // on a broker
	limit      func(*trial) // on the bare machine; may be nil
}

// Catalogue lists every workload, in the order of the report.
func Catalogue() []Workload {
	var all []Workload
	inManual := true
	add := func(group, section string, workloads ...Workload) {
		for _, w := range workloads {
			w.Group, w.section, w.inManual, w.position = group, section, inManual, len(all)
			all = append(all, w)
		}
	}
	add(Headline, HeadlineSection, headline()...)
	add("tls", "TLS", throughTLS()...)
	add("cluster", "Three nodes", cluster()...)
	add("routing", "Routing, 16 B", routing()...)
	add("clients", "Other clients", otherClients()...)
	add("latency", "Latency", latency(), latencyBesideFlood(), coldDrain())
	add("locks", "50 producers and 50 consumers on 50 queues", lockShares()...)
	add("memory", "Memory and restarts", footprint(), backlog("backlog-10m", "A backlog of 10 million messages of 100 B", 10_000_000, 100), handover())
	add("time", "Delays and deduplication", timeAndDuplicates()...)
	add("streams", "Streams", streams()...)
	add("backup", "Backup and restore", backups()...)
	inManual = false
	add("costs", "The cost of each way to route", routingCosts()...)
	add("imports", "Imports", imports()...)
	add("scale", "Scale", scale()...)
	add("protocols", "Protocols", protocolDetails()...)
	add("backlog", "Backlogs", backlog("backlog-2m", "A backlog of 2 million messages of 1 KiB", 2_000_000, kib), stalledQueue())
	add("bulk", "Bulk operations", bulkOperations()...)
	add("soak", "Ten minutes", soak())
	return all
}

// Select gives the workloads of the groups whose names match. No groups means all of them.
func Select(groups []string, names *regexp.Regexp) ([]Workload, error) {
	all := Catalogue()
	for _, group := range groups {
		if !slices.ContainsFunc(all, func(w Workload) bool { return w.isIn(group) }) {
			return nil, fmt.Errorf("there is no group %q; -list shows them", group)
		}
	}
	chosen := slices.DeleteFunc(all, func(w Workload) bool {
		return !names.MatchString(w.Name) || len(groups) > 0 && !slices.ContainsFunc(groups, w.isIn)
	})
	if len(chosen) == 0 {
		return nil, fmt.Errorf("no workload matches %q; -list shows them", names)
	}
	return chosen, nil
}

func (w Workload) isIn(group string) bool { return w.Group == group || group == Manual && w.inManual }

func (w Workload) heavy() Workload {
	w.Heavy = true
	return w
}
