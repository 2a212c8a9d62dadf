// Package docs checks that the manual's links resolve, and that what it shows works.
package docs

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/testenv"
)

var repository = os.DirFS("../..")

// files gives the text of the repository's files with these extensions, by path. It passes over what is built.
func files(t *testing.T, extensions ...string) map[string]string {
	t.Helper()
	found := map[string]string{}
	testenv.Must(t, fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "bin", "dist", "node_modules"}, entry.Name()):
			return fs.SkipDir
		case entry.Type().IsRegular() && slices.Contains(extensions, path.Ext(name)):
			text, err := fs.ReadFile(repository, name)
			found[name] = string(text)
			return err
		}
		return nil
	}))
	if len(found) == 0 {
		t.Fatalf("found no file that ends in %s", extensions)
	}
	return found
}

// codeBlock matches a fenced block: its indentation, its language and its lines.
var codeBlock = regexp.MustCompile("(?ms)^( *)```(\\w*)\n(.*?)^ *```$")

func lineAt(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }
