package routing

import (
	"math"

	"github.com/cespare/xxhash/v2"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/internal/arguments"
)

// hashIndex is weighted rendezvous hashing. For each message every destination draws a waiting
// time, from the hashed value and its own name, and the shortest wins. So the choice depends on
// nothing but names and weights, and a change to one destination moves keys only to or from it.
//
// Users rely on a key staying with its queue: no release may change how the times are drawn.
type hashIndex[T any] struct {
	header, property string
	shares           []share[T]
	// positions says where in shares each binding is.
	positions map[*link[T]]int
}

type share[T any] struct {
	seed    uint64
	weight  float64
	binding *link[T]
}

func (h *hashIndex[T]) add(key, destination string, binding *link[T]) {
	weight, err := arguments.HashWeight(key)
	if err != nil {
		weight = 1
	}
	if h.positions == nil {
		h.positions = map[*link[T]]int{}
	}
	h.positions[binding] = len(h.shares)
	h.shares = append(h.shares, share[T]{xxhash.Sum64String(destination), float64(weight), binding})
}

func (h *hashIndex[T]) remove(binding *link[T]) {
	at, last := h.positions[binding], len(h.shares)-1
	h.shares[at] = h.shares[last]
	h.positions[h.shares[at].binding] = at
	h.shares[last] = share[T]{}
	h.shares = h.shares[:last]
	delete(h.positions, binding)
}

func (h *hashIndex[T]) match(in *Input, s *search[T]) {
	hashed := h.hashOf(in, s)
	var winner list[T]
	shortest := math.Inf(1)
	for _, share := range h.shares {
		// The time is at least draw/weight, which rules most out without a logarithm.
		draw := uniform(hashed ^ share.seed)
		if draw >= shortest*share.weight {
			continue
		}
		if wait := -math.Log(1-draw) / share.weight; wait < shortest {
			winner.first, shortest = share.binding, wait
		}
	}
	s.add(winner)
}

// hashOf gives the same for all messages that lack the header or property.
func (h *hashIndex[T]) hashOf(in *Input, s *search[T]) uint64 {
	switch p := in.Properties; {
	case h.header != "":
		return xxhash.Sum64(s.canonicalOf(in.headers().Get(h.header)))
	case h.property == "":
		return xxhash.Sum64(in.routingKey())
	case p == nil:
	case h.property == arguments.HashCorrelationID && p.Has(message.CorrelationID):
		return xxhash.Sum64(p.CorrelationID)
	case h.property == arguments.HashMessageID && p.Has(message.MessageID):
		return xxhash.Sum64(p.MessageID)
	case h.property == arguments.HashTimestamp && p.Has(message.Timestamp):
		return p.Timestamp
	}
	return 0
}

// uniform scatters x evenly over [0, 1), by the SplitMix64 finalizer.
func uniform(x uint64) float64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return float64(int64(x>>11)) / (1 << 53)
}
