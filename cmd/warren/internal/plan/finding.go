package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/warrenmq/warren/cmd/warren/internal/manifests"
	"github.com/warrenmq/warren/cmd/warren/internal/text"
)

// Severity says whether a Finding is surely a fault.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// The rules of what cannot be applied.
const (
	RuleSyntax   = "syntax"
	RuleInvalid  = "invalid"
	RuleRefused  = "refused"
	RuleConflict = "conflict"
)

// RuleNotAllowed is about what a namespace may not do. The operator applies the other resources all the same.
const RuleNotAllowed = "not-allowed"

// Finding is something wrong at a place in a file.
type Finding struct {
	File     string   `json:"file"`
	Line     int      `json:"line"`
	Severity Severity `json:"severity"`
	Rule     string   `json:"rule"`
	// Resource is KIND/NAME, if the place is in one.
	Resource string `json:"resource,omitempty"`
	Message  string `json:"message"`

	// Document is nil for what could not be parsed.
	Document *manifests.Document `json:"-"`
}

// At gives a finding about a field of a document.
func At(d *manifests.Document, field string, severity Severity, rule, format string, args ...any) Finding {
	return Finding{d.File, d.Line(field), severity, rule, strings.Trim(d.GetKind()+"/"+d.GetName(), "/"), fmt.Sprintf(format, args...), d}
}

// String has the form that editors and CI systems link to its place.
func (f Finding) String() string {
	message := f.Message
	if f.Resource != "" {
		message = f.Resource + ": " + message
	}
	return text.Safe(fmt.Sprintf("%s: %s: %s [%s]", manifests.Place(f.File, f.Line), f.Severity, message, f.Rule))
}

// Sort puts findings in the order of their places.
func Sort(findings []Finding) {
	slices.SortStableFunc(findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Message, b.Message))
	})
}

func place(d *manifests.Document) string { return manifests.Place(d.File, d.Line("")) }
