package routing

import (
	"strings"

	"github.com/warrenmq/warren/internal/arguments"
)

func init() { register(arguments.Direct, func() matcher { return &directMatcher{} }) }

// directMatcher finds the bindings whose key is the message's, byte for byte.
type directMatcher struct{ byKey sparse[string, list[any]] }

func (d *directMatcher) add(r rule) {
	bindings := d.byKey.get(r.key)
	bindings.push(r.link)
	d.byKey.set(r.key, bindings)
}

func (d *directMatcher) remove(r rule) {
	bindings := d.byKey.get(r.key)
	bindings.remove(r.link)
	d.byKey.set(r.key, bindings)
}

func (d *directMatcher) match(in *Input, s *search) {
	for _, key := range in.Keys {
		s.add(getBytes(&d.byKey, key))
	}
}

func (d *directMatcher) diagnose(r rule, p *probe) diagnosis {
	if strings.ContainsAny(r.key, oneWord+anyWords) && MatchTopic(r.key, []byte(p.key)) {
		return because(nearMiss, "a direct exchange has no wildcards and compares whole keys; a topic exchange would match %q", r.key)
	}
	return diagnoseText("the key", p.key, "the binding has", r.key)
}
