package metrics

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"net/http"
	"slices"
	"strconv"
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

// add takes the names and values of labels in turn.
func add[N int | int64 | uint64 | float64](out series, name, help string, value N, labels ...string) {
	named := prometheus.Labels{}
	for pair := range slices.Chunk(labels, 2) {
		named[pair[0]] = pair[1]
	}
	out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, named), valueType(name), float64(value))
}

func (out series) flag(name, help string, raised bool) {
	if raised {
		add(out, name, help, 1)
	} else {
		add(out, name, help, 0)
	}
}

// histogram takes counts that are not cumulated, and of which the last lies above every bound.
func (out series) histogram(name, help string, bound func(i int) float64, counts []uint64, sum float64) {
	buckets := map[float64]uint64{}
	var total uint64
	for i, n := range counts {
		if total += n; i < len(counts)-1 {
			buckets[bound(i)] = total
		}
	}
	out <- prometheus.MustNewConstHistogram(prometheus.NewDesc(name, help, nil, nil), total, sum, buckets)
}

// collector describes nothing beforehand, since what there is to report changes between scrapes.
type collector func(series)

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) { c(out) }

// textWriter sends a scrape in Prometheus' text format as it is made. The client library would hold
// every sample in memory first, which for many queues is enough to raise the memory alarm.
type textWriter struct {
	http.ResponseWriter
	body   *bufio.Writer // keeps its first error, which means that the scraper has gone
	packer *gzip.Writer
}

// beginText starts an answer with the series whose number is fixed.
func beginText(w http.ResponseWriter, r *http.Request, fixed ...prometheus.Collector) *textWriter {
	text := &textWriter{ResponseWriter: w, body: bufio.NewWriter(w)}
	if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		w.Header().Set("Content-Encoding", "gzip")
		text.packer, _ = gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
		text.body.Reset(text.packer)
	}
	plain := r.Clone(r.Context())
	plain.Header = http.Header{}
	serve(fixed...).ServeHTTP(text, plain)
	return text
}

func (t *textWriter) Write(data []byte) (int, error) { return t.body.Write(data) }

func (t *textWriter) end() {
	if t.body.Flush() == nil && t.packer != nil {
		_ = t.packer.Close() // fails only if the scraper has gone
	}
}

// write sends the wanted metrics of all objects of a kind.
func write[Object any](t *textWriter, prefix string, wanted selection, metrics []metric[Object], objects []Object, labelsOf func(*Object) string) {
	labelled := make([]string, len(objects))
	for i := range objects {
		labelled[i] = labelsOf(&objects[i])
	}
	for _, m := range metrics {
		if len(objects) == 0 || !wanted.hasFamily(m.families...) {
			continue
		}
		name := prefix + m.name
		fmt.Fprintf(t.body, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, m.help, strings.ToLower(valueType(name).ToDTO().String()))
		var line []byte
		for i := range objects {
			line = append(append(append(line[:0], name...), labelled[i]...), ' ')
			line = append(strconv.AppendInt(line, m.read(&objects[i]), 10), '\n')
			if _, err := t.body.Write(line); err != nil {
				return
			}
		}
	}
}

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// labels takes names and values in turn.
func labels(pairs ...string) string {
	parts := make([]string, 0, len(pairs)/2)
	for i := 0; i < len(pairs); i += 2 {
		parts = append(parts, pairs[i]+`="`+labelEscapes.Replace(pairs[i+1])+`"`)
	}
	return "{" + strings.Join(parts, ",") + "}"
}
