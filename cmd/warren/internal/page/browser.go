package page

import (
	"cmp"
	"fmt"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

// BrowserVariable names the program that opens a page, in place of the system's choice.
const BrowserVariable = "BROWSER"

// Browse has the user's browser follow a link. Every user of the machine can read a program's arguments, so the
// link goes through a file in dir, which must be private.
func Browse(link, dir string) error {
	file := filepath.Join(dir, "open.html")
	document := fmt.Sprintf(`<!doctype html><meta http-equiv="refresh" content="0;url=%s"><title>Warren</title>`, html.EscapeString(link))
	if err := os.WriteFile(file, []byte(document), 0o600); err != nil {
		return err
	}
	opener := map[string]string{"darwin": "open", "windows": "explorer"}[runtime.GOOS]
	command := exec.Command(cmp.Or(os.Getenv(BrowserVariable), opener, "xdg-open"), file)
	if err := command.Start(); err != nil {
		return err
	}
	// The program may be the browser itself, which outlives the command.
	go func() { _ = command.Wait() }()
	return nil
}
