//go:build !linux

package server

import (
	"errors"
	"os"
)

func evict(*os.File) error { return errors.ErrUnsupported }
