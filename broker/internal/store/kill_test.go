package store

import (
	"bufio"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"testing"

	"github.com/warrenmq/warren/internal/testenv"
)

var killsFlag = flag.Int("kills", 5, "how many times a real process is killed under load")

const victimFolderVariable = "WARREN_TEST_VICTIM_FOLDER"

// runVictim publishes, and consumes all but the last 500 or so, until it is killed. It prints the
// bounds of its sub-queue after each commit.
func runVictim(t *testing.T, dir string) {
	s := openWith(t, dir, testOptions(nil))
	sub := firstSubQueue(s)
	for {
		tx := s.Begin()
		publish(tx, sub, 20, 500)
		if sub.State().Totals.Messages > 600 {
			consume(t, tx, sub, 20<<10)
		}
		state := sub.State()
		s.Notify(tx.End(), func(err error) {
			if err == nil {
				fmt.Println(state.First, state.Next)
			}
		})
		s.Throttle()
	}
}

func TestAKilledProcessLosesNothingCommitted(t *testing.T) {
	if dir := os.Getenv(victimFolderVariable); dir != "" {
		runVictim(t, dir)
	}
	dir := t.TempDir()
	s := openWith(t, dir, testOptions(nil))
	newSubQueue(t, s)
	testenv.Must(t, s.Close())
	for range *killsFlag {
		victim := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name())
		victim.Env = append(os.Environ(), victimFolderVariable+"="+dir)
		out, err := victim.StdoutPipe()
		testenv.Must(t, err)
		testenv.Must(t, victim.Start())
		var first, next uint64
		for lines, left := bufio.NewScanner(out), 1+rand.IntN(1000); lines.Scan(); {
			if _, err := fmt.Sscan(lines.Text(), &first, &next); err != nil {
				t.Fatalf("the process said %q", lines.Text())
			}
			if left--; left == 0 {
				testenv.Must(t, victim.Process.Kill())
			}
		}
		wantErrorWith(t, victim.Wait(), "killed")

		s := openWith(t, dir, testOptions(nil))
		state := firstSubQueue(s).State()
		if state.First < first || state.Next < next || state.Next-state.First < min(next-1, 500) {
			t.Fatalf("%d up to %d was committed, and the sub-queue is %+v", first, next, state)
		}
		wantSeqs(t, firstSubQueue(s), state.First, state.Next)
		testenv.Must(t, s.Close())
	}
}
