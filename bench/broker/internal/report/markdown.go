package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

const apart = "†"

// Markdown renders a table for each group, without its empty columns.
func (r *Results) Markdown() string {
	var out strings.Builder
	for rows := r.Rows; len(rows) > 0; {
		end := slices.IndexFunc(rows, func(row *Row) bool { return row.Group != rows[0].Group })
		if end < 0 {
			end = len(rows)
		}
		fmt.Fprintf(&out, "### %s\n\n%s\n", rows[0].Group, table(rows[:end]))
		rows = rows[end:]
	}
	if strings.Contains(out.String(), apart) {
		out.WriteString(apart + " The two brokers were measured in separate invocations.\n\n")
	}
	for _, failure := range r.Failures() {
		fmt.Fprintf(&out, "- %s\n\n", failure)
	}
	fmt.Fprintf(&out, "Hardware: %s.\n", r.Hardware)
	return out.String()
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

var columns = []struct {
	title, rule string
	cell        func(*Row) string
}{
	{"Workload", "---", func(r *Row) string { return r.Title }},
	{"Warren", "--:", func(r *Row) string { return r.cell(Warren) }},
	{"RabbitMQ", "--:", func(r *Row) string { return r.cell(RabbitMQ) }},
	{"Limit", "--:", func(r *Row) string { return r.cell(Limit) }},
	{"Ratio", "--:", (*Row).ratioCell},
	{"Target", "--:", (*Row).target},
	{"Result", "---", (*Row).verdict},
	{"Warren's CPU", "--:", func(r *Row) string { return r.cpuCell(Warren) }},
	{"RabbitMQ's CPU", "--:", func(r *Row) string { return r.cpuCell(RabbitMQ) }},
}

func table(rows []*Row) string {
	lines := make([]string, 2+len(rows))
	for _, column := range columns {
		cells := []string{column.title, column.rule}
		for _, row := range rows {
			cells = append(cells, column.cell(row))
		}
		if strings.Join(cells[2:], "") == "" {
			continue
		}
		for i, cell := range cells {
			lines[i] += "| " + cell + " "
		}
	}
	return strings.Join(lines, "|\n") + "|\n"
}

func (r *Row) cell(subject string) string {
	s := r.Series[subject]
	if value, ok := s.value(); ok {
		return r.Unit.Format(value)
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
	case r.Series[Warren].Invocation.Equal(r.Series[RabbitMQ].Invocation):
		return Factor.Format(ratio)
	}
	return Factor.Format(ratio) + apart
}

func (r *Row) cpuCell(subject string) string {
	s := r.Series[subject]
	if _, ok := s.value(); !ok || len(s.BrokerCPU) == 0 {
		return ""
	}
	return Seconds.Format(Median(s.BrokerCPU))
}

// Describe gives one series on a line: every run, and the CPU time that a message took.
func (r *Row) Describe(subject string) string {
	s := r.Series[subject]
	var runs []string
	for _, value := range s.Values {
		runs = append(runs, r.Unit.Format(value))
	}
	line := fmt.Sprintf("%s: %s [%s]", r.Title, r.cell(subject), strings.Join(runs, ", "))
	if len(s.BrokerCPU) > 0 {
		line += fmt.Sprintf("; CPU for each: broker %s, generator %s", Seconds.Format(Median(s.BrokerCPU)), Seconds.Format(Median(s.GeneratorCPU)))
	}
	return line
}
