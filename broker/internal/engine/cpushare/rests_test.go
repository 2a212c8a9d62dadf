package cpushare

import (
	"runtime"
	"testing"
)

func TestReadersRestOnlyBesidePublishingThatTheyOutrun(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	s, now := &Sharer{}, int64(0)
	for _, c := range []struct {
		bytesASecond, otherReaders int
		rests                      bool
	}{{0, 0, false}, {100, 0, true}, {1 << 20, 9, true}, {1 << 20, 99, false}, {50 << 20, 0, false}, {100, 99, true}, {0, 9, false}} {
		s.NotePublished(c.bytesASecond)
		s.readers.Store(int64(c.otherReaders))
		if now += 1000; s.BeginRead(now).Rests != c.rests {
			t.Errorf("beside %d bytes a second and %d other readers, rests is not %v", c.bytesASecond, c.otherReaders, c.rests)
		}
	}
}
