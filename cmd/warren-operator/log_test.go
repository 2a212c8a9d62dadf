package main

import (
	"log/slog"
	"strings"
	"testing"
)

func TestALineHasTheAttributesOfEachLoggerThatItCameThrough(t *testing.T) {
	var out strings.Builder
	parent := slog.New(&lazyHandler{Handler: slog.NewJSONHandler(&out, nil)}).With("a", 1)
	parent.With("other", 0).Debug("unseen")
	parent.With("b", 2).WithGroup("g").Info("seen", "c", 3)
	if want := `"msg":"seen","a":1,"b":2,"g":{"c":3}}` + "\n"; !strings.HasSuffix(out.String(), want) || strings.Contains(out.String(), "unseen") {
		t.Errorf("got %s", &out)
	}
}
