package engine

import "testing"

func TestReadersOfOldMessagesRestOnlyBesidePublishingThatTheyOutrun(t *testing.T) {
	s, now := newReadSlots(), int64(0)
	for _, c := range []struct {
		bytesASecond, otherReaders int64
		rests                      bool
	}{{0, 0, false}, {100, 0, true}, {1 << 20, 9, true}, {1 << 20, 99, false}, {50 << 20, 0, false}, {100, 99, true}, {0, 9, false}} {
		s.published.Add(c.bytesASecond)
		s.old.reads.Store(c.otherReaders)
		if now += 1000; s.forOld(now).rests != c.rests {
			t.Errorf("beside %d bytes a second and %d other readers, rests is not %v", c.bytesASecond, c.otherReaders, c.rests)
		}
	}
}
