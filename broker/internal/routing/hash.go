package routing

import (
	"fmt"
	"math"

	"github.com/cespare/xxhash/v2"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/internal/arguments"
)

func init() { register(arguments.ConsistentHash, func() matcher { return &hashMatcher{} }) }

// hashMatcher is weighted rendezvous hashing. For each message every destination draws a waiting
// time, from the hashed value and its own name, and the shortest wins. So the choice depends on
// nothing but names and weights, and a change to one destination moves keys only to or from it.
//
// Users rely on a key staying with its queue: no release may change how the times are drawn.
type hashMatcher struct {
	header, property string
	candidates       []hashCandidate
	// positions says where in candidates each binding is.
	positions map[*link[any]]int
}

type hashCandidate struct {
	seed    uint64
	weight  float64
	binding *link[any]
}

func (h *hashMatcher) configure(args map[string]any) error {
	settings, err := arguments.ParseExchange(arguments.ConsistentHash, args)
	h.header, h.property = settings.HashHeader, settings.HashProperty
	return err
}

func (h *hashMatcher) checkBinding(key string, _ map[string]any) error {
	_, err := arguments.HashWeight(key)
	return err
}

func (h *hashMatcher) add(r rule) {
	weight, err := arguments.HashWeight(r.key)
	if err != nil {
		weight = 1
	}
	if h.positions == nil {
		h.positions = map[*link[any]]int{}
	}
	h.positions[r.link] = len(h.candidates)
	h.candidates = append(h.candidates, hashCandidate{xxhash.Sum64String(r.destinationKind + " " + r.destination), float64(weight), r.link})
}

func (h *hashMatcher) remove(r rule) {
	at, last := h.positions[r.link], len(h.candidates)-1
	h.candidates[at] = h.candidates[last]
	h.positions[h.candidates[at].binding] = at
	h.candidates[last] = hashCandidate{}
	h.candidates = h.candidates[:last]
	delete(h.positions, r.link)
}

func (h *hashMatcher) match(in *Input, s *search) {
	hashed := h.hashOf(in, s)
	var winner list[any]
	shortest := math.Inf(1)
	for _, c := range h.candidates {
		// The time is at least draw/weight, which rules most out without a logarithm.
		draw := uniform(hashed ^ c.seed)
		if draw >= shortest*c.weight {
			continue
		}
		if wait := -math.Log(1-draw) / c.weight; wait < shortest {
			winner.first, shortest = c.binding, wait
		}
	}
	s.add(winner)
}

// hashOf gives the same for all messages that lack the header or property.
func (h *hashMatcher) hashOf(in *Input, s *search) uint64 {
	switch p := in.Decoded(); {
	case h.header != "":
		return xxhash.Sum64(s.canonicalOf(in.headers().Get(h.header)))
	case h.property == "":
		return xxhash.Sum64(in.routingKey())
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

func (h *hashMatcher) diagnose(rule, *probe) diagnosis {
	return because(0, "the hash picked another destination")
}

func (h *hashMatcher) explainPick(p *probe) string {
	switch header, property := h.header, h.property; {
	case header != "" && p.headers[header] == nil:
		return fmt.Sprintf("The header %q is missing, and all messages without it go to the same destination.", header)
	case header != "":
		return fmt.Sprintf("The hash of the header %q picks one destination.", header)
	case property != "":
		return fmt.Sprintf("The hash of the property %s picks one destination.", property)
	default:
		return "The hash of the routing key picks one destination."
	}
}
