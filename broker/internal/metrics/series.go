package metrics

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

// series sends the samples of one scrape.
type series chan<- prometheus.Metric

// valueType goes by Prometheus' rule for names.
func valueType(name string) prometheus.ValueType {
	if strings.HasSuffix(name, "_total") {
		return prometheus.CounterValue
	}
	return prometheus.GaugeValue
}

func add[N int | int64 | uint64 | float64](out series, name, help string, value N) {
	out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), valueType(name), float64(value))
}

func (out series) flag(name, help string, raised bool) {
	if raised {
		add(out, name, help, 1)
	} else {
		add(out, name, help, 0)
	}
}

// info is a sample that exists for its labels.
func (out series) info(name, help string, labels prometheus.Labels) {
	out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), prometheus.GaugeValue, 1)
}

// histogram takes counts that are not cumulated, and of which the last lies above every bound.
func (out series) histogram(name, help string, bounds []float64, counts []uint64, sum float64) {
	buckets := make(map[float64]uint64, len(bounds))
	var total uint64
	for i, n := range counts {
		if total += n; i < len(bounds) {
			buckets[bounds[i]] = total
		}
	}
	out <- prometheus.MustNewConstHistogram(prometheus.NewDesc(name, help, nil, nil), total, sum, buckets)
}

// collector describes nothing beforehand, since what there is to report changes between scrapes.
type collector func(series)

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) { c(out) }
