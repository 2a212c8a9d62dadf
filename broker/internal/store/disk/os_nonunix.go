//go:build !unix

package disk

import (
	"errors"
	"math"
	"os"
)

func lock(*os.File) error { return errors.New("the broker keeps data only on Unix-like systems") }

// Free cannot tell the room that is left here.
func Free(string) int64 { return math.MaxInt64 }
