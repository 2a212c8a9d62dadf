// Package testenv has what the tests of every part need: one way to wait for a condition, and one way to make a
// certificate. Its subpackage apiserver starts a Kubernetes API server.
package testenv

import (
	"context"
	"errors"
	"testing"
	"time"
)

// Timeout is how long a test waits for something that should happen. It is generous, since only a failing test waits it out.
const Timeout = time.Minute

// Poll calls check until it gives nil. If the context ends first, Poll gives check's last error.
func Poll(ctx context.Context, check func() error) error {
	for pause := time.Millisecond; ; pause = min(pause*3/2, 100*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause):
		}
	}
}

// Await waits until check gives nil, and otherwise ends the test with its last error after Timeout.
func Await(t testing.TB, check func() error) {
	t.Helper()
	// Not the test's own context, which has ended by the time that its clean-ups run.
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	if err := Poll(ctx, check); err != nil {
		t.Fatalf("after %v: %v", Timeout, err)
	}
}

// Eventually is Await for a plain condition. what completes "waiting until".
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	Await(t, func() error {
		if !condition() {
			return errors.New("still waiting until " + what)
		}
		return nil
	})
}

// Receive waits for a value, and ends the test if the channel is closed or none comes within Timeout.
func Receive[T any](t testing.TB, from <-chan T) (value T) {
	t.Helper()
	select {
	case value, open := <-from:
		if !open {
			t.Fatalf("the channel of %T was closed", value)
		}
		return value
	case <-time.After(Timeout):
		t.Fatalf("after %v: still waiting for a %T", Timeout, value)
		return value
	}
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
