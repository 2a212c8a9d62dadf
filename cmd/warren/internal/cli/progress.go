package cli

import (
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/term"
)

// logInterval is how often progress is reported where a line cannot be rewritten.
const logInterval = 5 * time.Second

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// progress shows how long work is going: on one line of a terminal, or else on a new line now and then.
type progress struct {
	out     io.Writer
	last    time.Time
	showing bool
}

func newProgress(out io.Writer) *progress { return &progress{out: out, last: time.Now()} }

func (p *progress) show(format string, args ...any) {
	switch {
	case isTerminal(p.out):
		p.showing = true
		fmt.Fprintf(p.out, "\r"+format+"\x1b[K", args...)
	case time.Since(p.last) >= logInterval:
		p.last = time.Now()
		fmt.Fprintf(p.out, format+"\n", args...)
	}
}

// clear frees the terminal's line for other output.
func (p *progress) clear() {
	if p.showing {
		p.showing = false
		fmt.Fprint(p.out, "\r\x1b[K")
	}
}
