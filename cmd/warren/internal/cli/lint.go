package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/cmd/warren/internal/importer"
	"github.com/warrenmq/warren/cmd/warren/internal/kube"
	"github.com/warrenmq/warren/cmd/warren/internal/lint"
	"github.com/warrenmq/warren/cmd/warren/internal/manifests"
	"github.com/warrenmq/warren/cmd/warren/internal/plan"
	"github.com/warrenmq/warren/cmd/warren/internal/text"
)

type lintReport struct {
	Resources int            `json:"resources"`
	Errors    int            `json:"errors"`
	Warnings  int            `json:"warnings"`
	Findings  []plan.Finding `json:"findings"`
}

func newLint() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lint [PATH...]",
		Short: "Find what would be refused, or would lose messages",
		Long: `Find, with file and line, what the API server, the operator or the broker would refuse, and what
they would accept but nobody can have meant: bindings to nothing, exchanges that lead nowhere,
wildcards that are not wildcards, missing dead-letter targets, dead-letter loops, misspelt arguments,
settings that do nothing, and policies that pass over a queue because of its type.

With no files it checks the resources in the cluster, or the topology of the broker at --url.

It fails on an error, and with --strict on a warning. To turn a rule off for one resource, name it
in the annotation ` + lint.IgnoreAnnotation + `.`,
		Example: `  warren lint -f manifests/
  helm template ./chart | warren lint -f - --strict`,
	}
	from, output := newSource(cmd).withFiles().withURL(), addFormat(cmd, "text", formatJSON)
	strict := cmd.Flags().Bool("strict", false, "fail on warnings too")
	ignored := cmd.Flags().StringSlice("ignore", nil, "`RULES` to turn off: "+strings.Join(lint.Rules, ", "))
	_ = cmd.RegisterFlagCompletionFunc("ignore", cobra.FixedCompletions(lint.Rules, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if i := slices.IndexFunc(*ignored, func(rule string) bool { return !slices.Contains(lint.Rules, rule) }); i >= 0 {
			return usageError{fmt.Errorf("--ignore takes %s, not %q", strings.Join(lint.Rules, ", "), (*ignored)[i])}
		}
		from.files = append(from.files, args...)
		set, err := from.planEverything()
		if err != nil {
			return err
		}
		defer set.Close()
		// What a broker has belongs to no namespace yet.
		if len(from.files) == 0 && from.address() != "" {
			*ignored = append(*ignored, plan.RuleNotAllowed)
		}
		report := summarize(set.Resources, lint.Check(set, *ignored))
		if err := output.write(cmd, report, report.String()); err != nil || report.Errors == 0 && (!*strict || report.Warnings == 0) {
			return err
		}
		return checkFailed("")
	}
	return cmd
}

// planEverything gives the resources in the files or in the cluster, or those that would make the broker's topology.
func (s *source) planEverything() (*plan.Set, error) {
	var documents []*manifests.Document
	var faults []manifests.SyntaxError
	var err error
	switch {
	case len(s.files) > 0:
		documents, faults, err = s.read()
	case s.address() != "":
		result, err := s.imported(importer.Options{})
		if err != nil {
			return nil, err
		}
		for _, r := range result.LeftOut {
			s.notify("Not checked: %s: %s", r.What, r.Why)
		}
		documents = result.Manifests
	default:
		documents, err = kube.Resources(s.cmd.Context(), s.cluster, s.notify)
	}
	if err != nil {
		return nil, s.withAlternatives(err)
	}
	return s.build(documents, faults)
}

func summarize(resources int, findings []plan.Finding) lintReport {
	report := lintReport{Resources: resources, Findings: append([]plan.Finding{}, findings...)}
	for _, finding := range findings {
		if finding.Severity == plan.Error {
			report.Errors++
		} else {
			report.Warnings++
		}
	}
	return report
}

func (r lintReport) String() string {
	var out strings.Builder
	for _, finding := range r.Findings {
		fmt.Fprintln(&out, finding)
	}
	fmt.Fprintf(&out, "%s: %s, %s\n", text.Count(r.Resources, "resource"), text.Count(r.Errors, "error"), text.Count(r.Warnings, "warning"))
	return out.String()
}
