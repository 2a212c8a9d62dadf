package main

import (
	"context"
	"os"
	"regexp"
	"strings"
	"testing"
)

// terminal records what is printed, and presses Ctrl-C when told to.
type terminal struct {
	shown     strings.Builder
	interrupt func()
}

func (t *terminal) Write(text []byte) (int, error) {
	if strings.Contains(string(text), "Press Ctrl-C") {
		t.interrupt()
	}
	return t.shown.Write(text)
}

func TestSandboxRoutesTheSamplesAndLeavesNothingBehind(t *testing.T) {
	tempDir := t.TempDir()
	t.Setenv("TMPDIR", tempDir)
	t.Chdir("../..")
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	screen := &terminal{interrupt: interrupt}

	if err := run(ctx, screen); err != nil {
		t.Fatalf("%v\n%s", err, &screen.shown)
	}

	for _, line := range []string{`queue.warrenmq.io/card-payments .* True`, `"billing" +"CreditCard" +card-payments`} {
		if !regexp.MustCompile(line).MatchString(screen.shown.String()) {
			t.Errorf("no line matches %q in:\n%s", line, &screen.shown)
		}
	}
	if left, err := os.ReadDir(tempDir); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v (error: %v)", left, err)
	}
}
