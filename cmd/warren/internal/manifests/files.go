package manifests

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

// maxFileBytes is well above the definitions of a broker with 100,000 queues.
const maxFileBytes = 128 << 20

var extensions = []string{".yaml", ".yml", ".json"}

// Files gives the files that the paths name, each once. A folder stands for the YAML and JSON files
// in and below it, except the hidden ones.
func Files(paths []string) ([]string, error) {
	var files []string
	seen := map[string]bool{}
	add := func(path string) {
		if path = filepath.Clean(path); !seen[path] {
			seen[path], files = true, append(files, path)
		}
	}
	for _, root := range paths {
		// Reading says what is wrong with a path that is not there.
		if info, err := os.Stat(root); root == Stdin || err != nil || !info.IsDir() {
			add(root)
			continue
		}
		err := fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return fmt.Errorf("in %s: %w", root, err)
			case path != "." && strings.HasPrefix(entry.Name(), "."):
				if entry.IsDir() {
					return fs.SkipDir
				}
			case !entry.IsDir() && slices.Contains(extensions, strings.ToLower(filepath.Ext(path))):
				add(filepath.Join(root, path))
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

// Read gives the documents in files, folders and standard input. What cannot be parsed is a SyntaxError,
// and what cannot be read at all is the error.
func Read(paths []string, stdin io.Reader) (documents []*Document, faults []SyntaxError, err error) {
	files, err := Files(paths)
	if err != nil {
		return nil, nil, err
	}
	for _, path := range files {
		data, err := ReadFile(path, stdin)
		if err != nil {
			return nil, nil, err
		}
		if path == Stdin {
			path = "<stdin>"
		}
		parsed, unparsed := Parse(path, data)
		documents, faults = append(documents, parsed...), append(faults, unparsed...)
	}
	return documents, faults, nil
}

// ReadFile gives all of a file or, for Stdin, of the reader.
func ReadFile(path string, from io.Reader) ([]byte, error) {
	if path != Stdin {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		from = file
	}
	data, err := io.ReadAll(io.LimitReader(from, maxFileBytes+1))
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s is over the limit of %d MiB: split it", path, maxFileBytes>>20)
	}
	return data, err
}

// Fingerprint differs after any manifest under the paths is saved, added or removed. Comparing it
// now and then also works where file events do not: in a container's mounts, and over a network.
func Fingerprint(paths []string) string {
	files, err := Files(paths)
	if err != nil {
		return err.Error()
	}
	var all strings.Builder
	for _, file := range files {
		// A pipe has been read once and for all.
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() && file != Stdin {
			fmt.Fprintln(&all, file, info.Size(), info.ModTime().UnixNano())
		}
	}
	return all.String()
}
