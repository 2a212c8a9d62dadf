package format

import (
	"math/rand/v2"
	"testing"

	"github.com/warrenmq/warren/broker/internal/store/seqset"
)

func TestDeliveryStatesAgreeWithAPlainMapOnceStoredInAnyVersion(t *testing.T) {
	for seed := range uint64(200) {
		random, plain := rand.New(rand.NewPCG(seed, 0)), map[uint64]uint64{}
		var states seqset.Map
		for range 300 {
			seq := random.Uint64N(400)
			if random.IntN(10) > 0 {
				plain[seq] = 1 + random.Uint64N(3)
				states.Set(seq, plain[seq])
				continue
			}
			gone := seqset.Between(seq, seq+random.Uint64N(2<<random.IntN(9)))
			for states.Remove(gone); seq < gone.To; seq++ {
				delete(plain, seq)
			}
		}
		q := &SubQueue{QueueID: 1, Live: seqset.Set{First: 1, Next: 400}, DeliveryStates: states}
		stored := &Manifest{Version: uint32(1 + seed%Latest), LogFirst: 1, Queues: []Queue{{ID: 1}}, SubQueues: []*SubQueue{q}}
		parsed, ok := ParseManifest(stored.Append(nil))
		if !ok {
			t.Fatalf("seed %d: the manifest is malformed", seed)
		}
		for seq := range uint64(400) {
			if got := parsed.SubQueues[0].DeliveryStates.Get(seq, 0); got != plain[seq] {
				t.Fatalf("seed %d: message %d has the state %d, want %d", seed, seq, got, plain[seq])
			}
		}
	}
}
