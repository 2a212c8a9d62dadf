package seqset

import (
	"math/rand/v2"
	"testing"
)

func TestASetAgreesWithAListOfSeqs(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		set, gone := Set{First: 1, Next: 60}, map[uint64]bool{0: true, 60: true}
		for range 25 {
			from := random.Uint64N(60)
			removed := Range{from, from + random.Uint64N(6)}
			set.Remove(removed)
			var count uint64
			counted := Range{random.Uint64N(60), random.Uint64N(60)}
			for seq := range uint64(61) {
				gone[seq] = gone[seq] || removed.Has(seq)
				if set.Has(seq) == gone[seq] {
					t.Fatalf("%+v is wrong about %d", set, seq)
				}
				if !gone[seq] && counted.Has(seq) {
					count++
				}
			}
			if got := set.Count(counted); got != count {
				t.Fatalf("%+v counts %d in %v, want %d", set, got, counted, count)
			}
		}
	}
}
