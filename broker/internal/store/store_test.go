package store

import (
	"fmt"
	"testing"

	"github.com/warrenmq/warren/broker/internal/message"
)

func TestSmoke(t *testing.T) {
	dir := t.TempDir()
	want := uint64(1)
	for round := range 4 {
		s, err := Open(dir, Options{SegmentBytes: 64 << 10})
		if err != nil {
			t.Fatal(err)
		}
		if round == 0 {
			tx := s.Begin()
			tx.CreateQueue([]byte("q"))
			tx.End()
		}
		l := s.Queues()[0].Lane(0)
		for range 100 {
			tx := s.Begin()
			for range 100 {
				tx.Publish(&message.Message{Body: fmt.Appendf(nil, "%100d", l.State().Next)}, []Place{{Lane: l}})
			}
			got, err := l.Read(0, 5000, nil)
			if err != nil {
				t.Fatal(err)
			}
			for _, m := range got {
				if m.Seq != want || string(m.Message.Body) != fmt.Sprintf("%100d", want) {
					t.Fatal(m, want)
				}
				tx.Remove(l, want, want+1, tallyOf(100, false))
				want++
			}
			if err := s.Wait(tx.End()); err != nil {
				t.Fatal(err)
			}
		}
		t.Log(s.Stats(), l.State())
		if err := s.Close(); err != nil {
			t.Fatal(err)
		}
	}
}
