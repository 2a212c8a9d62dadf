package shovel

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/internal/message"
)

// These read one JSON value of a definition. Each error follows the name of the key.

func boolean(value any) (bool, error) {
	b, ok := value.(bool)
	if !ok {
		return false, errors.New("must be true or false")
	}
	return b, nil
}

func shortText(value any) (string, error) {
	text, ok := value.(string)
	if !ok || len(text) > message.MaxShortString {
		return "", fmt.Errorf("must be a string of at most %d bytes", message.MaxShortString)
	}
	return text, nil
}

func oneOf(value any, allowed ...string) (string, error) {
	text, _ := value.(string)
	if !slices.Contains(allowed, text) {
		return "", fmt.Errorf("must be one of %s", strings.Join(allowed, ", "))
	}
	return text, nil
}

func wholeNumber(value any, least, most int64) (int64, error) {
	number, _ := value.(json.Number)
	n, err := number.Int64()
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("must be a whole number from %d to %d", least, most)
	}
	return n, nil
}

// object also takes [], which is how RabbitMQ writes an empty one in places.
func object(value any) (map[string]any, error) {
	fields, isObject := value.(map[string]any)
	if items, isList := value.([]any); !isObject && (!isList || len(items) > 0) {
		return nil, errors.New("must be a JSON object")
	}
	return fields, nil
}

func fieldTable(value any) (message.Table, error) {
	fields, err := object(value)
	if err != nil {
		return nil, err
	}
	table, err := message.TableOf(fields)
	if err != nil {
		return nil, fmt.Errorf("is not valid: %w", err)
	}
	return table, nil
}
