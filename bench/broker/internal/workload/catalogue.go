// Package workload says what the benchmark measures, and runs it on each broker. To add a workload,
// give it a function that returns a Workload, and list it in a group of the catalogue.
package workload

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/warrenmq/warren/bench/broker/internal/report"
	"github.com/warrenmq/warren/bench/broker/internal/server"
)

// Headline is the group that runs by default.
const Headline = "headline"

// Workload is one experiment, which gives one or more figures.
type Workload struct {
	Name  string
	Group string
	// Heavy marks a workload that takes RabbitMQ minutes, so that by default only Warren runs it.
	Heavy bool

	position   int
	figures    []report.Figure
	options    server.Options
	alone      bool         // needs an unused broker, or leaves it unfit for others
	onlyWarren bool         // means nothing on a single RabbitMQ
	measure    func(*trial) // on a broker
	limit      func(*trial) // on the bare machine; may be nil
}

// Catalogue lists every workload, in the order of the report.
func Catalogue() []Workload {
	var all []Workload
	add := func(group string, workloads []Workload) {
		for _, w := range workloads {
			w.Group, w.position = group, len(all)
			all = append(all, w)
		}
	}
	add(Headline, headline())
	add("routing", routingCosts())
	add("imports", imports())
	add("scale", scale())
	add("amqp091", amqp091Go.rates(0, headlineRates()...))
	add("tls", overTLS.rates(0, headlineRates()...))
	add("amqp1", throughAMQP1())
	add("mqtt", throughMQTT())
	add("stomp", throughSTOMP())
	add("cluster", cluster())
	add("backlog", backlogs())
	add("bulk", bulkOperations())
	add("time", timeAndDuplicates())
	add("streams", streams())
	add("soak", []Workload{soak()})
	return all
}

// Select gives the workloads of the groups whose names match. No groups means all of them.
func Select(groups []string, names *regexp.Regexp) ([]Workload, error) {
	all := Catalogue()
	for _, group := range groups {
		if !slices.ContainsFunc(all, func(w Workload) bool { return w.Group == group }) {
			return nil, fmt.Errorf("there is no group %q; -list shows them", group)
		}
	}
	chosen := slices.DeleteFunc(all, func(w Workload) bool {
		return !names.MatchString(w.Name) || len(groups) > 0 && !slices.Contains(groups, w.Group)
	})
	if len(chosen) == 0 {
		return nil, fmt.Errorf("no workload matches %q; -list shows them", names)
	}
	return chosen, nil
}

func (w Workload) heavy() Workload {
	w.Heavy = true
	return w
}
