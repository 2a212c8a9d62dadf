// Package report keeps the benchmarks' results, judges them against their targets, and renders them
// as Markdown and SVG.
package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
)

// Unit says what a figure counts, and so which way is better.
type Unit string

// The units. More is better for Rate and Share, and less for the others.
const (
	Rate    Unit = "per second"
	Seconds Unit = "seconds"
	Bytes   Unit = "bytes"
	Count   Unit = "count"
	Share   Unit = "share"  // of something that should be kept
	Portion Unit = "part"   // of something that should be left
	Factor  Unit = "factor" // of something that should not grow
)

// Figure is one quantity that a workload measures. Its title identifies it. It has one target or none.
type Figure struct {
	Title string  `json:"title"`
	Unit  Unit    `json:"unit"`
	Ratio float64 `json:"targetRatio,omitempty"` // the target, as a multiple of RabbitMQ's figure
	Bound float64 `json:"targetBound,omitempty"` // the target, in the figure's unit
	// EveryRun holds each run to the Ratio, and not only the median.
	EveryRun bool `json:"everyRun,omitempty"`
}

func (u Unit) moreIsBetter() bool { return u == Rate || u == Share }

func (u Unit) reaches(value, target float64) bool {
	if u.moreIsBetter() {
		return value >= target
	}
	return value <= target
}

func (f Figure) target() string {
	sign := "≤ "
	if f.Unit.moreIsBetter() {
		sign = "≥ "
	}
	switch {
	case f.EveryRun:
		return sign + Factor.Format(f.Ratio) + " in each run"
	case f.Ratio > 0:
		return sign + Factor.Format(f.Ratio)
	case f.Bound > 0:
		return sign + f.Unit.Format(f.Bound)
	}
	return ""
}

// Format writes a value to three significant digits.
func (u Unit) Format(v float64) string {
	size, suffix := u.scaleFor(v)
	return digits(v/size) + suffix
}

// formatWithRange follows a median with the lowest and the highest of the runs, on the same scale.
func (u Unit) formatWithRange(median float64, runs []float64) string {
	if len(runs) < 2 {
		return u.Format(median)
	}
	size, _ := u.scaleFor(median)
	return fmt.Sprintf("%s (%s–%s)", u.Format(median), digits(slices.Min(runs)/size), digits(slices.Max(runs)/size))
}

// scaleFor gives the multiple of the unit in which a value is written, and its name.
func (u Unit) scaleFor(v float64) (size float64, suffix string) {
	size, step, suffixes := 1.0, 1000.0, []string{"×"}
	switch u {
	case Rate:
		suffixes = []string{"/s", "k/s", "M/s"}
	case Seconds:
		size, suffixes = 1e-9, []string{" ns", " µs", " ms", " s"}
	case Bytes:
		step, suffixes = 1024, []string{" B", " KiB", " MiB", " GiB"}
	case Share, Portion:
		size, suffixes = 0.01, []string{"%"}
	case Count:
		suffixes = []string{""}
	case Factor:
	}
	for len(suffixes) > 1 && math.Abs(v/size) >= step-0.5 {
		size, suffixes = size*step, suffixes[1:]
	}
	return size, suffixes[0]
}

func digits(v float64) string {
	if math.Abs(v) >= 100 {
		return fmt.Sprintf("%.0f", v)
	}
	return strconv.FormatFloat(v, 'g', 3, 64)
}
