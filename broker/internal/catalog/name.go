package catalog

import (
	"fmt"
	"unicode/utf8"

	"github.com/warrenmq/warren/broker/internal/message"
)

// CheckName refuses a name that some protocol could not carry. what says whose name it is.
func CheckName(what, name string) error {
	if len(name) > message.MaxShortString {
		return fmt.Errorf("the %s has %d bytes, and the limit is %d", what, len(name), message.MaxShortString)
	}
	if !utf8.ValidString(name) {
		return fmt.Errorf("the %s %q is not valid UTF-8", what, name)
	}
	return nil
}

// CheckRequiredName is CheckName for a name that cannot be empty.
func CheckRequiredName(what, name string) error {
	if name == "" {
		return fmt.Errorf("the %s is empty", what)
	}
	return CheckName(what, name)
}
