package engine

import (
	"fmt"
	"slices"

	"github.com/warrenmq/warren/broker/internal/message"
)

func inequivalent(object, property string, received, current any) error {
	show := func(value any) string {
		if value == nil {
			return "none"
		}
		return fmt.Sprintf("'%v'", value)
	}
	return refuse(Precondition, "inequivalent arg '%s' for %s: received %s but current is %s",
		property, object, show(received), show(current))
}

func checkSame[T comparable](object, property string, received, current T) error {
	if received == current {
		return nil
	}
	return inequivalent(object, property, received, current)
}

// differences gives the keys on which two argument tables disagree, of those that a redeclare compares.
type differences func(current, wanted map[string]any) []string

func checkSameArguments(object string, received, current message.Table, edited []string, differ differences) error {
	wanted, present := received.Map(), current.Map()
	for _, key := range differ(present, wanted) {
		if !slices.Contains(edited, key) {
			return inequivalent(object, key, wanted[key], present[key])
		}
	}
	return nil
}
