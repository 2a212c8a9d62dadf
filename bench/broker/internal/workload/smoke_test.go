package workload

import (
	"log"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/warrenmq/warren/bench/broker/internal/server"
	"github.com/warrenmq/warren/bench/internal/report"
)

func TestMain(m *testing.M) {
	if relayed, _ := server.RelayIfAsked(); relayed {
		return
	}
	os.Exit(m.Run())
}

func TestEveryWorkloadGivesItsFiguresOnWarren(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the benchmark reads /proc")
	}
	dir := t.TempDir()
	binary, err := server.BuildWarren(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	warren, err := server.NewWarren(t.Context(), binary, nil)
	if err != nil {
		t.Fatal(err)
	}
	runner := &Runner{
		Brokers: []server.Launcher{warren}, Limits: true, Smoke: true,
		Runs: 2, RunTime: 5 * time.Millisecond, Dir: dir, Log: log.New(t.Output(), "", 0),
	}
	for _, w := range Catalogue() {
		for _, row := range runner.Run(t.Context(), w) {
			if row.Series[report.Warren] == nil {
				t.Errorf("%s did not measure %q", w.Name, row.Title)
			}
			for subject, s := range row.Series {
				if s.Failure != "" {
					t.Errorf("%s on %s: %s", w.Name, subject, s.Failure)
				}
			}
		}
	}
	if err := runner.Close(); err != nil {
		t.Error(err)
	}
}
