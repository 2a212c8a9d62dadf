package main

import (
	"fmt"
	"log"
	"slices"

	"github.com/warrenmq/warren/bench/internal/report"
)

// position puts the operator's rows after the broker's.
const position = 1 << 20

// record adds a run to a figure, whose target is the most that it should be, or 0 for none.
func (r *rig) record(title string, value, target float64, unit report.Unit) {
	log.Printf("%s: %s", title, unit.Format(value))
	at := slices.IndexFunc(r.rows, func(row *report.Row) bool { return row.Title == title })
	if at < 0 {
		at = len(r.rows)
		r.rows = append(r.rows, &report.Row{
			Figure: report.Figure{Title: title, Unit: unit, Bound: target}, Group: "The operator", Position: position + at,
			Series: map[string]*report.Series{report.Warren: {}},
		})
	}
	series := r.rows[at].Series[report.Warren]
	series.Values = append(series.Values, value)
}

// requireNoWrites ends the benchmark if the operator wrote while nothing had changed.
func (r *rig) requireNoWrites(when string, toAPIServer, toBroker float64) {
	if toAPIServer != 0 || toBroker != 0 {
		r.must(fmt.Errorf("%s the operator wrote %.0f times to the API server and %.0f times to the broker", when, toAPIServer, toBroker))
	}
}
