package routing

import (
	"math/rand/v2"
	"slices"

	"github.com/warrenmq/warren/internal/arguments"
)

func init() {
	register(arguments.LocalRandom, func() matcher { return &randomMatcher{seed: rand.Uint64()} }) //nolint:gosec // it spreads load, and guards nothing
}

// randomMatcher picks any binding. In RabbitMQ that must lead to a queue on the publisher's node, and here every one does.
type randomMatcher struct {
	seed     uint64
	bindings []*link[any]
}

func (m *randomMatcher) checkBinding(key string, args map[string]any) error {
	return arguments.ValidateBinding(arguments.LocalRandom, key, args)
}

func (m *randomMatcher) add(r rule) { m.bindings = append(m.bindings, r.link) }

func (m *randomMatcher) remove(r rule) {
	at := slices.Index(m.bindings, r.link)
	m.bindings = slices.Delete(m.bindings, at, at+1)
}

func (m *randomMatcher) match(in *Input, s *search) {
	if n := len(m.bindings); n > 0 {
		s.add(list[any]{m.bindings[int(uniform(m.seed+in.Serial*goldenRatio64)*float64(n))]})
	}
}

// goldenRatio64 is the step of SplitMix64.
const goldenRatio64 = 0x9e3779b97f4a7c15

func (m *randomMatcher) diagnose(rule, *probe) diagnosis {
	return because(0, "chance picked another destination")
}

func (m *randomMatcher) explainPick(*probe) string {
	return "One destination is picked at random, so the next message may go to another."
}
