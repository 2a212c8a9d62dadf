package backupfile

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/testenv"
)

// sample gives a backup, and where each of its frames after the summary begins.
func sample(t testing.TB) (backup []byte, starts []int) {
	var out bytes.Buffer
	w, err := NewWriter(&out, Summary{Users: 1, Placements: 3})
	testenv.Must(t, err)
	for _, payload := range []string{"\x01one", "\x01two", "\x01six"} {
		starts = append(starts, w.to.Buffered())
		testenv.Must(t, w.Write(KindMessage, []byte(payload[:2]), []byte(payload[2:])))
	}
	testenv.Must(t, w.Finish(Trailer{Damaged: 2}))
	return out.Bytes(), starts
}

func problemOf(backup []byte) string {
	_, err := Check(bytes.NewReader(backup), func(*Reader) {})
	if invalid, ok := errors.AsType[*InvalidError](err); ok {
		return invalid.Problem
	}
	return ""
}

func TestAWholeBackupPasses(t *testing.T) {
	backup, _ := sample(t)
	r, err := Check(bytes.NewReader(backup), func(*Reader) {})
	if testenv.Must(t, err); r.Summary.Users != 1 || r.Trailer.Damaged != 2 || r.Percent() != 100 || r.Bytes() != int64(len(backup)) {
		t.Errorf("got %+v and %+v after %d%%", r.Summary, r.Trailer, r.Percent())
	}
}

func TestEveryCutIsCalledThat(t *testing.T) {
	backup, _ := sample(t)
	for size := 1; size < len(backup); size++ {
		if problem := problemOf(backup[:size]); !strings.Contains(problem, "cut short") {
			t.Errorf("the first %d bytes: %q", size, problem)
		}
	}
}

func TestEveryFlippedBitIsCalledDamage(t *testing.T) {
	backup, _ := sample(t)
	for bit := range 8 * len(backup) {
		flipped := slices.Clone(backup)
		flipped[bit/8] ^= 1 << (bit % 8)
		if problem := problemOf(flipped); !strings.Contains(problem, "damaged") {
			t.Errorf("bit %d: %q", bit, problem)
		}
	}
}

func TestOtherMishapsAreNamed(t *testing.T) {
	backup, at := sample(t)
	var failed bytes.Buffer
	w, _ := NewWriter(&failed, Summary{})
	w.Fail(errors.New("the disk is on fire"))
	for name, c := range map[string]struct {
		backup []byte
		want   string
	}{
		"a frame missing": {slices.Concat(backup[:at[0]], backup[at[1]:]), "fails its checksum"},
		"frames swapped":  {slices.Concat(backup[:at[0]], backup[at[1]:at[2]], backup[at[0]:at[1]], backup[at[2]:]), "fails its checksum"},
		"two in one file": {slices.Concat(backup, backup), "more follows its end"},
		"nothing":         {nil, "is empty"},
		"definitions":     {[]byte(`{"queues": []}`), "is not a backup"},
		"gzip":            {[]byte("\x1f\x8b\x08"), "gunzip"},
		"a newer format":  {[]byte(Magic + "\x02\x00\x00\x00"), "has format 2"},
		"a failure":       {failed.Bytes(), "was not finished: the disk is on fire"},
	} {
		if problem := problemOf(c.backup); !strings.Contains(problem, c.want) {
			t.Errorf("%s: %q lacks %q", name, problem, c.want)
		}
	}
}

func FuzzOnlyAWholeBackupPasses(f *testing.F) {
	backup, _ := sample(f)
	f.Add(backup)
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := NewReader(bytes.NewReader(data), 1<<16)
		for err == nil {
			_, _, err = r.Next()
		}
		if !errors.As(err, new(*InvalidError)) && r.Bytes() != int64(len(data)) {
			t.Errorf("%v after %d of %d bytes", err, r.Bytes(), len(data))
		}
	})
}
