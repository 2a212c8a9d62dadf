package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/warrenmq/warren/bench/broker/internal/workload"
)

type options struct {
	workload.Runner
	groups, names, brokers string
	list, render           bool
	binary, brokerArgs     string
	dir, results, chart    string
	manual                 string
}

func parseFlags() (options, error) {
	var o options
	flag.StringVar(&o.groups, "groups", "", "comma-separated `groups` to run, manual or all (default headline; with -run, all)")
	flag.StringVar(&o.names, "run", "", "run only the workloads whose names match this `regexp`")
	flag.BoolVar(&o.list, "list", false, "list the groups and their workloads")
	flag.StringVar(&o.brokers, "brokers", "warren,rabbitmq,nats,limit", "comma-separated `subjects`; limit is the bare machine")
	flag.IntVar(&o.Runs, "runs", 5, "runs of each workload, of which the median counts")
	seconds := flag.Float64("seconds", 3, "length of a run")
	flag.BoolVar(&o.Heavy, "heavy", false, "run RabbitMQ also on the workloads that take it minutes")
	flag.BoolVar(&o.Smoke, "smoke", false, "cut every count to a hundredth, to see only that the workloads work")
	flag.StringVar(&o.binary, "warren", "", "`path` of warren-broker (default: build ./cmd/warren-broker)")
	flag.StringVar(&o.brokerArgs, "warren-args", "", "more `arguments` for warren-broker, separated by spaces")
	flag.StringVar(&o.ProfileDir, "profile", "", "save Warren's CPU profile of each run as `folder`/WORKLOAD.RUN.pprof")
	flag.StringVar(&o.dir, "dir", "/var/tmp", "`folder` for the brokers' data, on the disk to be measured")
	flag.StringVar(&o.results, "results", "", "merge the results into this JSON `file`, and report all that it holds")
	flag.StringVar(&o.chart, "chart", "", "draw the headline rates in this SVG `file`")
	flag.StringVar(&o.manual, "manual", "", "replace the table in this page of the manual, a Markdown `file`")
	flag.BoolVar(&o.render, "render", false, "run nothing; only show what -results holds")
	flag.Parse()
	o.RunTime = time.Duration(*seconds * float64(time.Second))
	switch {
	case flag.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q; -run chooses workloads", flag.Arg(0))
	case o.Runs < 1 || o.RunTime < time.Millisecond:
		return o, errors.New("-runs must be 1 or more, and -seconds 0.001 or more")
	case o.Smoke && (o.results != "" || o.chart != "" || o.manual != ""):
		return o, errors.New("the figures of -smoke mean nothing, so -results, -chart and -manual do not take them")
	case o.render:
		if _, err := os.Stat(o.results); err != nil {
			return o, fmt.Errorf("-render needs a file of -results: %w", err)
		}
	}
	return o, nil
}

func (o options) workloads() ([]workload.Workload, error) {
	names, err := regexp.Compile(o.names)
	if err != nil {
		return nil, fmt.Errorf("-run: %w", err)
	}
	groups := split(o.groups)
	if o.groups == "all" {
		groups = nil
	} else if o.groups == "" && o.names == "" {
		groups = []string{workload.Headline}
	}
	return workload.Select(groups, names)
}

func split(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
}
