package report

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// What a series was measured on.
const (
	Warren   = "warren"
	RabbitMQ = "rabbitmq"
	NATS     = "nats"
	Limit    = "limit"
)

// Results is all that one machine has measured.
type Results struct {
	Hardware string `json:"hardware"`
	Rows     []*Row `json:"rows"`
}

// Row is a figure, as measured on each subject.
type Row struct {
	Figure
	Group    string             `json:"group"`
	Workload string             `json:"workload"`
	Position int                `json:"position"` // of the workload in the catalogue
	Series   map[string]*Series `json:"series"`
}

// Series holds a value for each run.
type Series struct {
	Invocation   time.Time `json:"invocation"`
	Values       []float64 `json:"values,omitempty"`
	BrokerCPU    []float64 `json:"brokerCPU,omitempty"` // seconds for each message
	GeneratorCPU []float64 `json:"generatorCPU,omitempty"`
	Failure      string    `json:"failure,omitempty"`
}

// Median gives the middle of one or more values.
func Median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// value gives the median, unless nothing was measured or a run failed.
func (s *Series) value() (float64, bool) {
	if s == nil || s.Failure != "" || len(s.Values) == 0 {
		return 0, false
	}
	return Median(s.Values), true
}

func (r *Row) ratio() (float64, bool) {
	ours, haveOurs := r.Series[Warren].value()
	theirs, haveTheirs := r.Series[RabbitMQ].value()
	return ours / theirs, haveOurs && haveTheirs && theirs > 0
}

func (r *Row) wasInterleaved() bool {
	return r.Series[Warren].Invocation.Equal(r.Series[RabbitMQ].Invocation)
}

// ratioOfEachRun pairs the runs that the two brokers made one after the other.
func (r *Row) ratioOfEachRun() (ratios []float64) {
	ours, theirs := r.Series[Warren].Values, r.Series[RabbitMQ].Values
	for run := range min(len(ours), len(theirs)) {
		ratios = append(ratios, ours[run]/theirs[run])
	}
	return ratios
}

// verdict is empty when there is no target, or too little was measured to judge by.
func (r *Row) verdict() string {
	value, known := r.Series[Warren].value()
	target := r.Bound
	if r.Ratio > 0 {
		value, known = r.ratio()
		target = r.Ratio
	}
	switch {
	case r.Series[Warren] != nil && r.Series[Warren].Failure != "":
		return "**failed**"
	case !known || target == 0:
		return ""
	case r.EveryRun && slices.ContainsFunc(r.ratioOfEachRun(), func(run float64) bool { return !r.Unit.reaches(run, target) }):
	case r.Unit.reaches(value, target):
		return "met"
	}
	return "**missed**"
}

// Merge adds rows. A new series replaces the old one of the same figure and subject.
func (r *Results) Merge(rows []*Row) {
	for _, row := range rows {
		merged := *row
		merged.Series = map[string]*Series{}
		at := slices.IndexFunc(r.Rows, func(old *Row) bool { return old.Title == row.Title })
		if at < 0 {
			r.Rows = append(r.Rows, &merged)
		} else {
			merged.Series, r.Rows[at] = r.Rows[at].Series, &merged
		}
		maps.Copy(merged.Series, row.Series)
	}
	slices.SortStableFunc(r.Rows, func(a, b *Row) int { return cmp.Compare(a.Position, b.Position) })
}

// UseThisMachine fails if the results so far are from another.
func (r *Results) UseThisMachine() error {
	hardware, err := describeMachine()
	if err == nil && len(r.Rows) > 0 && r.Hardware != hardware {
		return fmt.Errorf("the results are from other hardware (%s); give -results a new file", r.Hardware)
	}
	r.Hardware = hardware
	return err
}

// Load reads what Save wrote. A missing file holds no results.
func Load(path string) (Results, error) {
	var r Results
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &r)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return r, fmt.Errorf("reading the results in %s: %w", path, err)
	}
	return r, nil
}

// Save writes the results as JSON, unless there is no path.
func (r *Results) Save(path string) error {
	if path == "" {
		return nil
	}
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o644)
}

func describeMachine() (string, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return "", fmt.Errorf("the benchmark needs Linux: %w", err)
	}
	var system unix.Utsname
	cpus, cpuErr := proc.CPUInfo()
	memory, memoryErr := proc.Meminfo()
	if err := errors.Join(cpuErr, memoryErr, unix.Uname(&system)); err != nil {
		return "", err
	}
	release, _, _ := strings.Cut(unix.ByteSliceToString(system.Release[:]), "-")
	return fmt.Sprintf("%d cores of %s (%s), %s of memory, Linux %s and %s", runtime.NumCPU(), cpus[0].ModelName, runtime.GOARCH,
		Bytes.Format(float64(*memory.MemTotalBytes)), release, runtime.Version()), nil
}
