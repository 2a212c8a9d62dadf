package report

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
)

const apart = "†"

// The table stands between these two lines of the manual.
const tableStart, tableEnd = "<!-- measured: make bench -->\n", "<!-- end -->\n"

// Markdown renders one table, without its empty columns, and says what it was measured on.
func (r *Results) Markdown() string {
	var out strings.Builder
	out.WriteString(table(r.Rows) + "\n")
	if strings.Contains(out.String(), apart) {
		out.WriteString(apart + " The two brokers were measured in separate invocations.\n\n")
	}
	for _, failure := range r.Failures() {
		fmt.Fprintf(&out, "- %s\n\n", failure)
	}
	fmt.Fprintf(&out, "Measured on %s.\n", r.Hardware)
	return out.String()
}

// WriteInto replaces the table in a page of the manual.
func (r *Results) WriteInto(path string) error {
	if failures := r.Failures(); len(failures) > 0 {
		return fmt.Errorf("%s stays as it is, since %s", path, failures[0])
	}
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	before, rest, _ := strings.Cut(string(page), tableStart)
	_, after, found := strings.Cut(rest, tableEnd)
	if !found {
		return fmt.Errorf("%s needs the lines %q and %q around its table", path, tableStart, tableEnd)
	}
	return os.WriteFile(path, []byte(before+tableStart+r.Markdown()+tableEnd+after), 0o644)
}

// Failures describes each workload that failed, on one line.
func (r *Results) Failures() []string {
	var failures []string
	for _, row := range r.Rows {
		for _, subject := range slices.Sorted(maps.Keys(row.Series)) {
			failure := row.Series[subject].Failure
			line := fmt.Sprintf("%s failed on %s: %s", row.Workload, subject, strings.Join(strings.Fields(failure), " "))
			if failure != "" && !slices.Contains(failures, line) {
				failures = append(failures, line)
			}
		}
	}
	return failures
}

type column struct {
	title, rule string
	cell        func(*Row) string
}

var columns = []column{
	{"Workload", "---", func(r *Row) string { return r.Title }},
	{"Warren", "--:", func(r *Row) string { return r.cell(Warren) }},
	{"RabbitMQ", "--:", func(r *Row) string { return r.cell(RabbitMQ) }},
	{"NATS", "--:", func(r *Row) string { return r.cell(NATS) }},
	{"Limit", "--:", func(r *Row) string { return r.cell(Limit) }},
	{"Warren ÷ RabbitMQ", "--:", (*Row).ratioCell},
	{"Target", "---", func(r *Row) string { return strings.Trim(r.target()+", "+r.verdict(), ", ") }},
}

func table(rows []*Row) string {
	used := slices.DeleteFunc(slices.Clone(columns), func(c column) bool {
		return !slices.ContainsFunc(rows, func(row *Row) bool { return c.cell(row) != "" })
	})
	var out strings.Builder
	line := func(cell func(column) string) {
		for _, c := range used {
			out.WriteString(strings.TrimRight("| "+cell(c), " ") + " ")
		}
		out.WriteString("|\n")
	}
	line(func(c column) string { return c.title })
	line(func(c column) string { return c.rule })
	for i, row := range rows {
		if i == 0 || row.Group != rows[i-1].Group {
			heading := &Row{Figure: Figure{Title: "**" + row.Group + "**"}}
			line(func(c column) string { return c.cell(heading) })
		}
		line(func(c column) string { return c.cell(row) })
	}
	return out.String()
}

func (r *Row) cell(subject string) string {
	s := r.Series[subject]
	if value, ok := s.value(); ok {
		return r.Unit.formatWithRange(value, s.Values)
	}
	if s != nil && s.Failure != "" {
		return "failed"
	}
	return ""
}

func (r *Row) ratioCell() string {
	ratio, ok := r.ratio()
	switch {
	case !ok:
		return ""
	case r.wasInterleaved():
		return Factor.formatWithRange(ratio, r.ratioOfEachRun())
	}
	return Factor.Format(ratio) + apart
}

// Describe gives one series on a line: every run, and the CPU time that a message took.
func (r *Row) Describe(subject string) string {
	s := r.Series[subject]
	var runs []string
	for _, value := range s.Values {
		runs = append(runs, r.Unit.Format(value))
	}
	line := fmt.Sprintf("%s: %s [%s]", r.Title, r.Unit.Format(Median(s.Values)), strings.Join(runs, ", "))
	if len(s.BrokerCPU) > 0 {
		line += fmt.Sprintf("; CPU for each: broker %s, generator %s", Seconds.Format(Median(s.BrokerCPU)), Seconds.Format(Median(s.GeneratorCPU)))
	}
	return line
}
