package arguments

import (
	"fmt"
	"math"
	"time"
)

// Milliseconds reads a header that holds a time span, or with now above zero a point in time. Clients
// send these as any kind of number, or as text. A fraction is rounded up, so that nothing comes early.
func Milliseconds(header string, value any, now int64) (int64, error) {
	switch v := value.(type) {
	case []byte:
		value = string(v)
	case float64:
		if math.Abs(v) < 1<<62 {
			value = int64(math.Ceil(v))
		}
	case time.Time:
		if now > 0 {
			value = v.UnixMilli()
		}
	}
	value = asNumber(value)
	n, _ := value.(int64)
	if now > 0 && n > now+MaxMilliseconds {
		return 0, fmt.Errorf("%s must be milliseconds since 1970, and at most ten years from now, not %d", header, n)
	} else if now > 0 && n > 0 {
		return n, nil
	}
	return n, milliseconds(0).apply(header, map[string]any{header: value})
}
