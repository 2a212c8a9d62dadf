// Package report keeps the benchmark's results, judges them against their targets, and renders them
// as Markdown and SVG.
package report

import (
	"fmt"
	"math"
	"strconv"
)

// Unit says what a figure counts, and so which way is better.
type Unit string

// The units. More is better for Rate and Share, and less for the others.
const (
	Rate    Unit = "per second"
	Seconds Unit = "seconds"
	Bytes   Unit = "bytes"
	Share   Unit = "share"  // of something that should be kept
	Factor  Unit = "factor" // of something that should not grow
)

// Figure is one quantity that a workload measures. Its title identifies it. It has one target or none.
type Figure struct {
	Title string  `json:"title"`
	Unit  Unit    `json:"unit"`
	Ratio float64 `json:"targetRatio,omitempty"` // the target, as a multiple of RabbitMQ's figure
	Bound float64 `json:"targetBound,omitempty"` // the target, in the figure's unit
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
	case f.Ratio > 0:
		return sign + Factor.Format(f.Ratio)
	case f.Bound > 0:
		return sign + f.Unit.Format(f.Bound)
	}
	return ""
}

// Format writes a value to three significant digits.
func (u Unit) Format(v float64) string {
	switch u {
	case Rate:
		return scaled(v, 1000, "/s", "k/s", "M/s")
	case Seconds:
		return scaled(v*1e9, 1000, " ns", " µs", " ms", " s")
	case Bytes:
		return scaled(v, 1024, " B", " KiB", " MiB", " GiB")
	default:
		return scaled(v, 1, "×")
	}
}

func scaled(v, step float64, suffixes ...string) string {
	for len(suffixes) > 1 && math.Abs(v) >= step-0.5 {
		v, suffixes = v/step, suffixes[1:]
	}
	if math.Abs(v) >= 100 {
		return fmt.Sprintf("%.0f%s", v, suffixes[0])
	}
	return strconv.FormatFloat(v, 'g', 3, 64) + suffixes[0]
}
