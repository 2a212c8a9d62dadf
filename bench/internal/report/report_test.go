package report

import (
	"encoding/xml"
	"os"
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
		"| r | 1M/s | 50k/s | 20× | ≥ 20×, met |":            row(rate, both(1e6, 5e4)),
		"| r | 990k/s | 50k/s | 19.8× | ≥ 20×, **missed** |": row(rate, both(9.9e5, 5e4)),
		"| d | 70 µs | 140 µs | 0.5× | ≤ 0.7×, met |":        row(delay, both(70e-6, 140e-6)),
		"| d | 1.4 ms | 1.4 ms | 1× | ≤ 0.7×, **missed** |":  row(delay, both(1.4e-3, 1.4e-3)),
		"| s | 31 MiB (0.5–2048) | ≤ 30 MiB, **missed** |":   row(size, map[string][]float64{Warren: {1 << 19, 31 << 20, 2 << 30}}),
		"| r | 3/s (2–4) | ≥ 20× |\n":                        row(rate, map[string][]float64{Warren: {4, 2}}),
		"| 3× (2–4) | ≥ 2.5× in each run, **missed** |": row(Figure{Title: "e", Unit: Rate, Ratio: 2.5, EveryRun: true},
			map[string][]float64{Warren: {2, 3, 4}, RabbitMQ: {1, 1, 1}}),
		"| r | failed | 50k/s | ≥ 20×, **failed** |\n\n- w fa": failed,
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

func TestTheManualKeepsAllButItsTableAndTakesNoFailure(t *testing.T) {
	path, results := filepath.Join(t.TempDir(), "page.md"), Results{Rows: []*Row{row(Figure{Title: "r", Unit: Rate}, both(4, 2))}}
	if err := os.WriteFile(path, []byte("before\n"+tableStart+"old\n"+tableEnd+"after\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := results.WriteInto(path); err != nil {
		t.Fatal(err)
	}
	want := "before\n" + tableStart + results.Markdown() + tableEnd + "after\n"
	results.Rows[0].Series[Warren].Failure = "lost"
	if err := results.WriteInto(path); err == nil {
		t.Error("a failed workload gave no error")
	}
	if got, err := os.ReadFile(path); string(got) != want {
		t.Errorf("got %q and %v, want %q", got, err, want)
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
