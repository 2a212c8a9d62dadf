package routing

import "github.com/warrenmq/warren/internal/arguments"

func init() { register(arguments.Fanout, func() matcher { return &fanoutMatcher{} }) }

// fanoutMatcher matches every binding.
type fanoutMatcher struct{ bindings list[any] }

func (f *fanoutMatcher) add(r rule)                { f.bindings.push(r.link) }
func (f *fanoutMatcher) remove(r rule)             { f.bindings.remove(r.link) }
func (f *fanoutMatcher) match(_ *Input, s *search) { s.add(f.bindings) }

// diagnose is never called, since no binding misses.
func (f *fanoutMatcher) diagnose(rule, *probe) diagnosis { return diagnosis{} }
