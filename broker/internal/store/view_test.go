package store

import (
	"bytes"
	"sync/atomic"
	"testing"

	"github.com/warrenmq/warren/broker/internal/store/simfs"
	"github.com/warrenmq/warren/internal/testenv"
)

func TestAViewReadsManyMessagesAtOnce(t *testing.T) {
	for name, c := range map[string]struct{ queues, messages, size int }{
		"in the log":               {1, 200, 100},
		"in kept segments":         {1, keptMessages, keptSize},
		"shared, in the log":       {3, 200, 100},
		"shared, in kept segments": {3, keptMessages, keptSize},
	} {
		simulated(t, func(t *testing.T, fs *simfs.FS, s *Store) {
			fanOut(t, s, newSubQueues(t, s, c.queues), c.messages, c.size)
			idle()
			view, err := s.View(func(begin func()) error { begin(); return nil })
			testenv.Must(t, err)
			defer view.Close()
			var reads atomic.Int64
			fs.Intercept(func(op simfs.Op) error {
				if op.Kind == simfs.Read {
					reads.Add(1)
				}
				return nil
			})
			seen := 0
			for m, err := range view.Queues[1].SubQueues[0].Messages() {
				if err == nil && m.Unread {
					_, err = view.Load(m.SharedAt, &m.Message)
				}
				if seen++; err != nil || !bytes.Equal(m.Message.Body, bodyOf(uint64(seen), c.size)) {
					t.Fatalf("%s: message %d: %v", name, seen, err)
				}
			}
			if seen != c.messages {
				t.Errorf("%s: the view has %d messages", name, seen)
			}
			wantAtMost(t, name+": reads", reads.Load(), int64(c.messages/8))
		})
	}
}
