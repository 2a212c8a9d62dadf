package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"

	"k8s.io/client-go/rest"
)

var (
	// The API server's own writes are to other resources, such as leases.
	apiWriteSeries = regexp.MustCompile(`(?m)^apiserver_request_total\{.*(?:group="warrenmq.io"|resource="(?:events|secrets)").*verb="(?:POST|PUT|PATCH|APPLY|DELETE)".*\} (\S+)$`)
	channelSeries  = regexp.MustCompile(`(?m)^rabbitmq_channels_opened_total(?:\{.*\})? (\S+)$`)
)

// apiWrites is the API server's own count of write requests, failed ones too.
func (r *rig) apiWrites() (float64, error) {
	client, err := rest.HTTPClientFor(r.cluster.Config)
	if err != nil {
		return 0, err
	}
	return sum(client, r.cluster.Config.Host+"metrics", apiWriteSeries)
}

// channelsOpened is the broker's count. The operator opens a channel for each declaration or deletion, and two for a session.
func (r *rig) channelsOpened() (float64, error) {
	return sum(http.DefaultClient, r.brokerMetrics, channelSeries)
}

func sum(client *http.Client, url string, series *regexp.Regexp) (total float64, err error) {
	response, err := client.Get(url)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	matches := series.FindAllSubmatch(text, -1)
	if len(matches) == 0 {
		return 0, errors.Join(err, fmt.Errorf("%s has no series like %s", url, series))
	}
	for _, match := range matches {
		value, invalid := strconv.ParseFloat(string(match[1]), 64)
		total, err = total+value, errors.Join(err, invalid)
	}
	return total, err
}

// tally is the counters at one moment, or their growth since another.
type tally struct{ apiWrites, channels, cpu float64 }

func (r *rig) tally() (t tally, err error) {
	var errs [3]error
	t.apiWrites, errs[0] = r.apiWrites()
	t.channels, errs[1] = r.channelsOpened()
	if r.operator.cmd != nil {
		t.cpu, _, errs[2] = r.operator.usage()
	}
	return t, errors.Join(errs[:]...)
}

// during gives the counters' growth over some work.
func (r *rig) during(work func() error) (tally, error) {
	before, err := r.tally()
	if err != nil {
		return tally{}, err
	}
	if err := work(); err != nil {
		return tally{}, err
	}
	after, err := r.tally()
	return tally{after.apiWrites - before.apiWrites, after.channels - before.channels, after.cpu - before.cpu}, err
}
