package workload

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestNamesAndTitlesAreUnique(t *testing.T) {
	seen := map[string]bool{}
	for _, w := range Catalogue() {
		keys := []string{w.Name}
		for _, figure := range w.figures {
			keys = append(keys, figure.Title)
		}
		for _, key := range keys {
			if seen[key] {
				t.Errorf("%q comes twice, so its results would be merged", key)
			}
			seen[key] = true
		}
	}
}

func TestSelectTakesGroupsAndNamesTogether(t *testing.T) {
	chosen, err := Select([]string{Headline, "protocols"}, regexp.MustCompile("^(tls-)?transient-16"))
	var names []string
	for _, w := range chosen {
		names = append(names, w.Name)
	}
	if want := []string{"transient-16", "tls-transient-16"}; !slices.Equal(names, want) {
		t.Errorf("got %v and the error %v, want %v", names, err, want)
	}
	if _, err := Select([]string{"hedline"}, regexp.MustCompile("")); err == nil || !strings.Contains(err.Error(), "hedline") {
		t.Errorf("an unknown group gave the error %v", err)
	}
	if _, err := Select(nil, regexp.MustCompile("^$")); err == nil {
		t.Error("a pattern that matches nothing gave no error")
	}
}

func TestDriftIgnoresTheWarmUpAndSeesGrowth(t *testing.T) {
	if got := drift([]float64{1, 10, 10, 10, 10, 10, 10, 10, 20, 20}); got != 2 {
		t.Errorf("got %v, want 2", got)
	}
}
