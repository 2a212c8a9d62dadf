package routing

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/warrenmq/warren/broker/internal/message"
)

// maxShown is how many characters of a header's value a reason repeats.
const maxShown = 80

// diagnoseHeaders takes the message's headers in canonical form.
func diagnoseHeaders(args message.Table, headers map[string]message.Value) diagnosis {
	terms, needsAny := parseTerms(args)
	if len(terms) == 0 {
		return because(missingPart, "the binding needs any one of its conditions and has none (x- keys count only with any-with-x)")
	}
	var unmet []diagnosis
	sum, least := 0, missingPart
	for _, t := range terms {
		if got := headers[t.name]; got == nil || (t.value.Kind() != message.KindVoid && !bytes.Equal(got, t.value)) {
			d := diagnoseHeader(t, got)
			unmet = append(unmet, d)
			sum, least = sum+d.distance, min(least, d.distance)
		}
	}
	if needsAny {
		sum = least
	}
	return diagnosis{sum, func() string {
		faults := make([]string, len(unmet))
		for i, d := range unmet {
			faults[i] = d.reason()
		}
		if len(unmet) > 0 {
			faults[0] += otherCase(terms, headers)
		}
		return joinFaults(faults)
	}}
}

// otherCase points out a header that would be the missing one but for the case of its name.
func otherCase(terms []term, headers map[string]message.Value) string {
	missing := map[string]bool{}
	for _, t := range terms {
		missing[strings.ToLower(t.name)] = headers[t.name] == nil
	}
	found := ""
	for name := range headers {
		if missing[strings.ToLower(name)] {
			found = max(found, name)
		}
	}
	if found == "" {
		return ""
	}
	return fmt.Sprintf(" (the message has %q, and the case of a name counts)", found)
}

func diagnoseHeader(t term, got message.Value) diagnosis {
	if got == nil {
		return because(missingPart, "the header %q is missing", t.name)
	}
	distance, hint := missingPart-1, ""
	if gotText, wantedText, ok := asTexts(got, t.value); ok {
		distance = max(slip, unlikeness(gotText, wantedText))
		if got.Kind() == t.value.Kind() {
			hint = slipIn(gotText, wantedText)
		}
	}
	return diagnosis{distance, func() string {
		return fmt.Sprintf("the header %q is %s where the binding has %s%s", t.name, describeValue(got), describeValue(t.value), hint)
	}}
}

// asTexts writes two short values without their types, so that "3" and 3 come out alike.
func asTexts(a, b message.Value) (aText, bText string, ok bool) {
	if len(a) > maxShown || len(b) > maxShown {
		return "", "", false
	}
	return fmt.Sprint(a.Any()), fmt.Sprint(b.Any()), true
}

var kindNames = map[message.Kind]string{
	message.KindBool: "boolean", message.KindInt64: "integer", message.KindFloat64: "floating-point number",
	message.KindDecimal: "decimal", message.KindTime: "timestamp", message.KindArray: "list", message.KindTable: "table",
}

// describeValue takes a canonical value.
func describeValue(v message.Value) string {
	if text, ok := v.Text(); ok {
		return fmt.Sprintf("the text %.*q", maxShown, text)
	}
	written, err := json.Marshal(v.JSON())
	if err != nil || v.Kind() == message.KindVoid {
		return "void"
	}
	return fmt.Sprintf("the %s %.*s", kindNames[v.Kind()], maxShown, written)
}
