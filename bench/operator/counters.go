package main

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"

	"k8s.io/client-go/rest"

	"github.com/warrenmq/warren/bench/internal/process"
)

var (
	// The API server's own writes are to other resources, such as leases.
	apiWriteSeries = regexp.MustCompile(`(?m)^apiserver_request_total\{.*(?:group="warrenmq.io"|resource="(?:events|secrets)").*verb="(?:POST|PUT|PATCH|APPLY|DELETE)".*\} (\S+)$`)
	channelSeries  = regexp.MustCompile(`(?m)^rabbitmq_channels_opened_total(?:\{.*\})? (\S+)$`)
)

// counters has their values at one moment, or their growth since another.
type counters struct {
	// apiWrites is the API server's own count of write requests, failed ones too.
	apiWrites float64
	// channels is the broker's count. The operator opens a channel for each declaration or deletion, and two for a session.
	channels float64
	cpu      float64 // the operator's, in seconds
}

func (r *rig) counters() (c counters) {
	client, err := rest.HTTPClientFor(r.cluster.Config)
	r.must(err)
	c.apiWrites = r.sum(client, r.cluster.Config.Host+"metrics", apiWriteSeries)
	c.channels = r.sum(http.DefaultClient, "http://"+r.metrics+"/metrics", channelSeries)
	if r.operator != nil {
		c.cpu, _ = r.operatorUsage()
	}
	return c
}

// during gives the counters' growth over some work.
func (r *rig) during(work func()) counters {
	before := r.counters()
	work()
	after := r.counters()
	return counters{after.apiWrites - before.apiWrites, after.channels - before.channels, after.cpu - before.cpu}
}

func (r *rig) sum(client *http.Client, url string, series *regexp.Regexp) (total float64) {
	response, err := client.Get(url)
	r.must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	r.must(err)
	matches := series.FindAllSubmatch(text, -1)
	if len(matches) == 0 {
		r.must(fmt.Errorf("%s has no series like %s", url, series))
	}
	for _, match := range matches {
		value, err := strconv.ParseFloat(string(match[1]), 64)
		r.must(err)
		total += value
	}
	return total
}

// operatorUsage gives the CPU seconds so far, and the most resident memory so far.
func (r *rig) operatorUsage() (cpu, peak float64) {
	usage, err := process.UsageOf(r.operator.PID)
	r.must(err)
	return usage.CPU.Seconds(), usage.PeakRSS
}
