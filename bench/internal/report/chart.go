package report

import (
	"bytes"
	_ "embed"
	"fmt"
	"text/template"
)

//go:embed chart.svg.tmpl
var chartSource string

var chartTemplate = template.Must(template.New("chart").Parse(chartSource))

// The chart's geometry, in pixels.
const (
	chartTop   = 64
	pairHeight = 58
	longestBar = 600
)

type bar struct {
	Length float64
	Label  string
}

type pair struct {
	Y                int
	Title, Ratio     string
	Warren, RabbitMQ bar
}

// Chart draws a group's rates as SVG. They span several powers of ten, so each pair of bars has its own scale.
func (r *Results) Chart(group string) ([]byte, error) {
	var pairs []pair
	for _, row := range r.Rows {
		ratio, ok := row.ratio()
		if !ok || row.Group != group || row.Unit != Rate {
			continue
		}
		ours, theirs := Median(row.Series[Warren].Values), Median(row.Series[RabbitMQ].Values)
		draw := func(v float64) bar { return bar{max(longestBar*v/max(ours, theirs), 1), Rate.Format(v)} }
		pairs = append(pairs, pair{chartTop + len(pairs)*pairHeight, row.Title, Factor.Format(ratio), draw(ours), draw(theirs)})
	}
	if len(pairs) == 0 {
		return nil, fmt.Errorf("nothing to chart: no rate in the group %q was measured on both brokers", group)
	}
	var out bytes.Buffer
	err := chartTemplate.Execute(&out, map[string]any{"Height": chartTop + len(pairs)*pairHeight + 8, "Pairs": pairs})
	return out.Bytes(), err
}
