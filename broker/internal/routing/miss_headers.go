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
	var faults []diagnosis
	distance, least := 0, missingPart
	for _, t := range terms {
		var fault diagnosis
		switch got := headers[t.name]; {
		case got == nil:
			fault = missingHeader(t.name, headers)
		case t.value.Kind() != message.KindVoid && !bytes.Equal(got, t.value):
			fault = wrongHeader(t, got)
		default:
			continue
		}
		faults = append(faults, fault)
		distance, least = distance+fault.distance, min(least, fault.distance)
	}
	if needsAny {
		distance = least
	}
	return diagnosis{distance, func() string { return joinFaults(faults) }}
}

func missingHeader(name string, headers map[string]message.Value) diagnosis {
	return diagnosis{missingPart, func() string {
		otherCase := ""
		for present := range headers {
			if strings.EqualFold(present, name) {
				otherCase = max(otherCase, present)
			}
		}
		if otherCase != "" {
			return fmt.Sprintf("the header %q is missing (the message has %q, and case counts)", name, otherCase)
		}
		return fmt.Sprintf("the header %q is missing", name)
	}}
}

func wrongHeader(t term, got message.Value) diagnosis {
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
	if len(v) > 4*maxShown {
		return "a long " + kindNames[v.Kind()]
	}
	written, err := json.Marshal(v.JSON())
	if err != nil || v.Kind() == message.KindVoid {
		return "void"
	}
	return fmt.Sprintf("the %s %.*s", kindNames[v.Kind()], maxShown, written)
}
