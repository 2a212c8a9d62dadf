package main

import (
	"strings"
	"testing"
)

func TestOnlyTheGeneratedSectionsOfAPageChange(t *testing.T) {
	page := "intro\n<!-- generated: a -->\nold\n<!-- end -->\nbetween\n<!-- generated: b --><!-- end -->\nlast\n"
	want := "intro\n<!-- generated: a -->\n\nA\n\n<!-- end -->\nbetween\n<!-- generated: b -->\n\nB\n\n<!-- end -->\nlast\n"
	if got, err := fill(page, sections{"a": "A\n", "b": "B\n"}); got != want || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestAPageMustHaveExactlyTheSectionsOfItsSource(t *testing.T) {
	const page = "<!-- generated: a --><!-- end -->"
	for want, generated := range map[string]sections{`no place for "new"`: {"a": "", "new": ""}, "has no source": {}} {
		if _, err := fill(page, generated); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v gives %v, want %q", generated, err, want)
		}
	}
}

func TestAValueWithoutADescriptionIsRefused(t *testing.T) {
	root := valueSchema{Properties: map[string]valueSchema{"operator": {Properties: map[string]valueSchema{"bare": {}}}}}
	if _, err := valueRows("", root, nil); err == nil || !strings.Contains(err.Error(), "operator.bare has no description") {
		t.Errorf("got %v", err)
	}
}
