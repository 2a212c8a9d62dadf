package store

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
	"github.com/warrenmq/warren/internal/testenv"
)

func TestSeeksPrefixesAndRangesAgreeWithAListOfTheMessages(t *testing.T) {
	type known struct {
		seq     uint64
		expires int64
		size    int
	}
	for seed := range uint64(12) {
		simulated(t, func(t *testing.T, _ *simfs.FS, s *Store) {
			random := rand.New(rand.NewPCG(seed, 0))
			sub, all, now := newSubQueue(t, s), []known(nil), int64(10)
			// Small messages are copied from the log, and the segments of larger ones are kept.
			leastSize, kept := 16+int(seed%2)*400, false
			for range 60 {
				step(t, s, func(tx Tx) {
					for range 1 + random.IntN(80) {
						now += int64(random.IntN(8) / 6)
						all = append(all, known{sub.Next(), now, leastSize + random.IntN(400)})
						tx.Publish(&message.Message{Body: bodyOf(sub.Next(), all[len(all)-1].size)}, []Placement{{SubQueue: sub, Expires: now}})
					}
				})
				kept = kept || len(keptNames(s)) > 0
				seen := all[:1+random.IntN(len(all))]
				end, at := seen[len(seen)-1].seq+1, seen[0].expires-1+random.Int64N(now-seen[0].expires+3)

				want := end
				if i := slices.IndexFunc(seen, func(m known) bool { return m.expires >= at }); i >= 0 {
					want = seen[i].seq
				}
				if got, err := sub.SeekExpires(at, end); got != want || err != nil {
					t.Fatalf("seed %d: the first at %d below %d is %d (%v), and should be %d", seed, at, end, got, err, want)
				}

				from := random.Uint64N(end)
				page, err := sub.ReadRange(from, end, 1<<30)
				if from = max(from, seen[0].seq); err != nil || len(page) != int(end-from) || page[0].Seq != from {
					t.Fatalf("seed %d: from %d to %d it reads %d messages (%v)", seed, from, end, len(page), err)
				}

				excess, shortest := Excess{Below: seen[0].seq + random.Uint64N(40), Bytes: random.Int64N(9000)}, Prefix{Below: seen[0].seq}
				if random.IntN(20) == 0 {
					excess.Bytes *= 50
				}
				for i := 0; i < len(seen) && !shortest.covers(excess); i++ {
					shortest.Below++
					shortest.Totals.Add(TotalsOf(seen[i].size, false), +1)
				}
				if got, err := sub.MeasurePrefix(excess, end); got != shortest || err != nil {
					t.Fatalf("seed %d: the prefix for %+v is %+v (%v), and should be %+v", seed, excess, got, err, shortest)
				}
				step(t, s, func(tx Tx) { tx.Remove(sub, 0, shortest.Below, shortest.Totals) })
				all = all[shortest.Totals.Messages:]
			}
			if s.Stats().Checkpoints == 0 {
				t.Errorf("seed %d: nothing has left the log", seed)
			}
			if seed%2 == 1 && !kept {
				t.Errorf("seed %d: no segment was kept", seed)
			}
			testenv.Must(t, s.Close())
		})
	}
}
