//go:build !unix

package disk

import (
	"errors"
	"os"
)

func lock(*os.File) error { return errors.New("the broker keeps data only on Unix-like systems") }
