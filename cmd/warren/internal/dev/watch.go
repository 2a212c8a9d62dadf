package dev

import (
	"fmt"
	"os"
	"strings"

	"github.com/warrenmq/warren/cmd/warren/internal/manifests"
)

// Fingerprint differs after any manifest under the paths is saved, added or removed. Comparing it
// now and then also works where file events do not: in a container's mounts, and over a network.
func Fingerprint(paths []string) string {
	files, err := manifests.Files(paths)
	if err != nil {
		return err.Error()
	}
	var all strings.Builder
	for _, file := range files {
		// A pipe has been read once and for all.
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() && file != manifests.Stdin {
			fmt.Fprintln(&all, file, info.Size(), info.ModTime().UnixNano())
		}
	}
	return all.String()
}
