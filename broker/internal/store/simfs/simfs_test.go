package simfs

import (
	"testing"

	"github.com/warrenmq/warren/internal/testenv"
)

// The store overwrites its synced mark at each commit, and never syncs that file.
func TestAVolatileFileSystemKeepsNoCopyOfWhatIsWritten(t *testing.T) {
	dir, err := Volatile().OpenDir("")
	testenv.Must(t, err)
	file, err := dir.Create("mark")
	testenv.Must(t, err)
	data := []byte("the last batch")
	allocations := testing.AllocsPerRun(100, func() {
		_, err = file.WriteAt(data, 0)
	})
	if testenv.Must(t, err); allocations > 0 {
		t.Errorf("overwriting a file allocates %v times", allocations)
	}

	got := make([]byte, len(data))
	_, err = file.ReadAt(got, 0)
	if testenv.Must(t, err); string(got) != string(data) {
		t.Errorf("the file holds %q", got)
	}
}
