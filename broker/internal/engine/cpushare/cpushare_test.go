package cpushare

import "testing"

const start = 1_800_000_000_000

func floodGivesWay(s *Sharer, now int64) bool { return s.NoteBatch(new(Load), now, 1000, 16_000) }

func TestALightClientCountsForASecond(t *testing.T) {
	s := &Sharer{}
	if floodGivesWay(s, start) {
		t.Error("there is one before any message")
	}
	s.NoteBatch(new(Load), start, 1, 1000)
	for since, want := range map[int64]bool{0: true, 999: true, 1000: false, -60_000: false} {
		if floodGivesWay(s, start+since) != want {
			t.Errorf("%d ms after its message, it is not %v", since, want)
		}
	}
}

func TestALightClientStillCountsIfItIsOftenKeptWaiting(t *testing.T) {
	const eachMillisecond, waits = 5, 8
	s, client := &Sharer{}, &Load{}
	for now := int64(start); now < start+5000; now++ {
		messages := eachMillisecond
		if now%50 == 1 {
			now, messages = now+waits, (waits+1)*eachMillisecond
		}
		if s.NoteBatch(client, now, messages, messages<<10); !floodGivesWay(s, now) {
			t.Fatalf("after %d ms, nobody gives way to it", now-start)
		}
	}
}

func TestAHeavyClientDoesNotGiveWayToItsOwnSmallBatches(t *testing.T) {
	for _, c := range []struct{ messages, size int }{{1000, 16}, {64, 1 << 10}, {1, 120 << 10}, {1, 1 << 20}} {
		s, client := &Sharer{}, &Load{}
		for now := int64(start); now < start+3000; now++ {
			if s.NoteBatch(client, now, c.messages, c.messages*c.size) {
				t.Fatalf("batches of %d messages of %d B give way after %d ms", c.messages, c.size, now-start)
			}
			s.NoteBatch(client, now, 1, 16)
		}
		if s.NoteBatch(client, start+4000, 1, 16); !floodGivesWay(s, start+4000) {
			t.Errorf("a second after batches of %d messages of %d B, it is not light", c.messages, c.size)
		}
	}
}
