package metrics

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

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
