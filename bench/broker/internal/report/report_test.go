package report

import (
	"encoding/xml"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func row(figure Figure, values map[string][]float64) *Row {
	r := &Row{Figure: figure, Group: "headline", Workload: "w", Series: map[string]*Series{}}
	for subject, v := range values {
		r.Series[subject] = &Series{Values: v}
	}
	return r
}

func both(warren, rabbitMQ float64) map[string][]float64 {
	return map[string][]float64{Warren: {warren}, RabbitMQ: {rabbitMQ}}
}

func TestTableJudgesEachFigure(t *testing.T) {
	rate, delay := Figure{Title: "r", Unit: Rate, Ratio: 20}, Figure{Title: "d", Unit: Seconds, Ratio: 0.7}
	size := Figure{Title: "s", Unit: Bytes, Bound: 30 << 20}
	failed := row(rate, both(2e6, 5e4))
	failed.Series[Warren].Failure = "messages\nlost"
	for want, r := range map[string]*Row{
		"| r | 1M/s | 50k/s | 20× | ≥ 20× | met |":              row(rate, both(1e6, 5e4)),
		"| r | 990k/s | 50k/s | 19.8× | ≥ 20× | **MISSED** |":   row(rate, both(9.9e5, 5e4)),
		"| d | 70 µs | 140 µs | 0.5× | ≤ 0.7× | met |":          row(delay, both(70e-6, 140e-6)),
		"| d | 1.4 ms | 1.4 ms | 1× | ≤ 0.7× | **MISSED** |":    row(delay, both(1.4e-3, 1.4e-3)),
		"| s | 31 MiB | ≤ 30 MiB | **MISSED** |":                row(size, map[string][]float64{Warren: {1, 31 << 20, 1e12}}),
		"| r | 3/s | ≥ 20× |\n":                                 row(rate, map[string][]float64{Warren: {4, 2}}),
		"| r | failed | 50k/s | ≥ 20× | **FAILED** |\n\n- w fa": failed,
	} {
		if got := (&Results{Rows: []*Row{r}}).Markdown(); !strings.Contains(got, want) {
			t.Errorf("want %s in\n%s", want, got)
		}
	}
}

func TestResultsMergeAcrossInvocationsAndSaySo(t *testing.T) {
	path, figure := filepath.Join(t.TempDir(), "results.json"), Figure{Title: "r", Unit: Rate}
	later := row(figure, map[string][]float64{Warren: {30}})
	later.Series[Warren].Invocation = time.Now()
	var results Results
	for _, r := range []*Row{row(figure, both(20, 10)), later} {
		var err error
		if results, err = Load(path); err != nil {
			t.Fatal(err)
		}
		results.Merge([]*Row{r})
		if err := results.Save(path); err != nil {
			t.Fatal(err)
		}
	}
	if got := results.Markdown(); len(results.Rows) != 1 || !strings.Contains(got, "| r | 30/s | 10/s | 3×† |") {
		t.Errorf("got\n%s", got)
	}
}

func TestChartIsSVGWithBarsInProportion(t *testing.T) {
	results := Results{Rows: []*Row{row(Figure{Title: "a < b & c", Unit: Rate}, both(400, 100))}}
	chart, err := results.Chart("headline")
	if err != nil {
		t.Fatal(err)
	}
	var svg struct {
		Texts []string `xml:"g>text"`
		Bars  []struct {
			Width float64 `xml:"width,attr"`
		} `xml:"g>rect"`
	}
	if err := xml.Unmarshal(chart, &svg); err != nil || svg.Texts[0] != "a < b & c" || svg.Bars[0].Width != 4*svg.Bars[1].Width {
		t.Errorf("got %+v, %v", svg, err)
	}
}
