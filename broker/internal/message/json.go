package message

import (
	"encoding/json"
	"math"
	"strconv"
	"time"
)

// JSON gives the value as Any does, but in a form that encoding/json never refuses: a timestamp is
// its seconds, a byte array is text, and so are NaN and the infinities. A whole
// float is written as "1.0", so that it does not come back as an integer.
func (v Value) JSON() any { return forJSON(v.Any()) }

// JSONMap gives the fields as Map does, with the values of Value.JSON.
func (t Table) JSONMap() map[string]any {
	fields := t.Map()
	forJSON(fields)
	return fields
}

// forJSON changes lists and maps in place.
func forJSON(value any) any {
	switch v := value.(type) {
	case time.Time:
		return v.Unix()
	case []byte:
		return string(v)
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return strconv.FormatFloat(v, 'g', -1, 64)
		}
		if v == math.Trunc(v) {
			return json.Number(strconv.FormatFloat(v, 'f', 1, 64))
		}
	case []any:
		for i, item := range v {
			v[i] = forJSON(item)
		}
	case map[string]any:
		for name, field := range v {
			v[name] = forJSON(field)
		}
	}
	return value
}
