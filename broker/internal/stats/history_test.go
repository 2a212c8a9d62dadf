package stats

import (
	"math/rand/v2"
	"testing"
	"unsafe"
)

func TestAHistoryGivesBackEachSampleOfTheLastHourInBoundedRoom(t *testing.T) {
	const start, perSpan = 1_000_000, int(HistorySpan / SampleInterval)
	at := func(i int) int64 { return start + int64(i)*SampleInterval.Milliseconds() }
	for seed, changeEvery := range []int{1, 3, 100, 1000} {
		random, h, depths := rand.New(rand.NewPCG(uint64(seed), 0)), NewHistory(start), []float32{0}
		for i := 1; i < 4*perSpan; i++ {
			if depths = append(depths, depths[i-1]); random.IntN(changeEvery) == 0 {
				depths[i]++
			}
			h.Add(Sample{at(i), Figures{Ready: depths[i]}}, true)
			if taken := int64(cap(h.earlier)) * int64(unsafe.Sizeof(Sample{})); taken > HistoryBytes {
				t.Fatalf("seed %d: after %d samples it takes %d bytes", seed, i, taken)
			}
			samples, next := h.Samples(), 0
			for past := max(i-perSpan, 0); past <= i; past++ {
				for next < len(samples) && samples[next].At <= at(past) {
					next++
				}
				if next == 0 || samples[next-1].Ready != depths[past] {
					t.Fatalf("seed %d: after %d samples, number %d is lost", seed, i, past)
				}
			}
			if idle := i > perSpan && depths[i] == depths[i-perSpan]; len(samples) > perSpan+2 || idle && h.TakesRoom() {
				t.Fatalf("seed %d: after %d samples it has %d", seed, i, len(samples))
			}
		}
	}
}

func TestAHistoryWithoutRoomClaimsNoPast(t *testing.T) {
	h := NewHistory(1000)
	h.Add(Sample{11_000, Figures{Ready: 5}}, false)
	if got := h.Samples(); h.TakesRoom() || len(got) != 1 || got[0].At != 11_000 {
		t.Errorf("it has %v", got)
	}
}
