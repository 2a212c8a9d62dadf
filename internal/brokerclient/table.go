package brokerclient

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Table holds arguments or a policy's definition. Its values are nil, bool, int64, float64,
// string, []any and map[string]any.
type Table map[string]any

// UnmarshalJSON reads a JSON object. A whole number that fits becomes an int64, however it is written.
func (t *Table) UnmarshalJSON(text []byte) error {
	if *t = nil; string(text) == "{}" {
		return nil // as most are, and a decoder is costly
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return err
	}
	if list, isList := value.([]any); value == nil || isList && len(list) == 0 {
		return nil // RabbitMQ writes some empty tables as []
	}
	fields, ok := rewrite(value, parseNumber).(map[string]any)
	if !ok {
		return errors.New("a table must be a JSON object")
	}
	if len(fields) > 0 {
		*t = fields
	}
	return nil
}

func parseNumber(value any) any {
	number, ok := value.(json.Number)
	if !ok {
		return value
	}
	if whole, err := number.Int64(); err == nil {
		return whole
	}
	// Past the range of a float64 this is an infinity, which JSON cannot write back.
	float, _ := number.Float64()
	if float == math.Trunc(float) && math.Abs(float) < math.MaxInt64 {
		return int64(float)
	}
	return max(-math.MaxFloat64, min(float, math.MaxFloat64))
}

// Canonical gives a table's value as JSON that is the same before and after a trip through a
// broker. RabbitMQ reports a void as "undefined" and an empty table as an empty list.
func Canonical(value any) string {
	// The values of a Table always have a JSON form.
	text, _ := json.Marshal(rewrite(value, func(value any) any {
		if fields, isTable := value.(map[string]any); isTable && len(fields) == 0 {
			return []any{}
		}
		if value == nil {
			return "undefined"
		}
		return value
	}))
	return string(text)
}

func (t Table) amqp() amqp.Table {
	return rewrite(map[string]any(t), func(value any) any {
		if fields, isTable := value.(map[string]any); isTable {
			return amqp.Table(fields)
		}
		return value
	}).(amqp.Table)
}

// rewrite copies a value, passing every part of it through change, innermost first.
func rewrite(value any, change func(any) any) any {
	switch v := value.(type) {
	case map[string]any:
		fields := make(map[string]any, len(v))
		for key, field := range v {
			fields[key] = rewrite(field, change)
		}
		return change(fields)
	case []any:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = rewrite(item, change)
		}
		return change(items)
	default:
		return change(value)
	}
}
