package routing

import (
	"fmt"
	"slices"

	"github.com/warrenmq/warren/broker/internal/message"
)

// Explanation says where a message goes, and why not elsewhere. It shares nothing with the router.
type Explanation struct {
	// Hops has each exchange that sees the message once, starting with the one it was published to.
	Hops []Hop `json:"hops"`
	// Queues are those that Route gives, in its order.
	Queues []string `json:"queues"`
	// Imports are the further queues that RouteImports gives, in its order.
	Imports []Imported `json:"imports,omitempty"`
}

// Imported is a queue that an import leads to.
type Imported struct {
	Vhost string `json:"vhost"`
	Queue string `json:"queue,omitempty"`
}

// Conceal takes out the names of the queues in those importing vhosts that the asker may not see.
func (e *Explanation) Conceal(maySee func(vhost string) bool) {
	conceal := func(vhost string, queue *string) {
		if !maySee(vhost) {
			*queue = ""
		}
	}
	for i := range e.Imports {
		conceal(e.Imports[i].Vhost, &e.Imports[i].Queue)
	}
	for _, hop := range e.Hops {
		for i := range hop.Imports {
			conceal(hop.Imports[i].Vhost, &hop.Imports[i].Destination)
		}
		for i := range hop.ImportMisses {
			conceal(hop.ImportMisses[i].Vhost, &hop.ImportMisses[i].Destination)
		}
	}
}

// Hop is what one exchange does with the message.
type Hop struct {
	Exchange string  `json:"exchange"`
	Type     string  `json:"type"`
	Matched  []Match `json:"matched"`
	// Alternate names the exchange that got the message because no binding matched.
	Alternate *string `json:"alternate,omitempty"`
	// Misses are the nearest of the bindings that did not match, nearest first.
	Misses []Miss `json:"misses"`
	// Unmatched counts all the bindings that did not match.
	Unmatched int `json:"unmatched"`
	// Imports are the imports that matched, and ImportMisses the nearest of those that did not.
	Imports      []Match `json:"imports,omitempty"`
	ImportMisses []Miss  `json:"import_misses,omitempty"`
	// Notes are sentences on what the bindings alone do not show.
	Notes []string `json:"notes,omitempty"`
}

// Match describes a binding from a hop's exchange.
type Match struct {
	// Vhost is set for an import, and is the importer's.
	Vhost       string `json:"vhost,omitempty"`
	Destination string `json:"destination,omitempty"`
	// DestinationType is "queue" or "exchange".
	DestinationType string         `json:"destination_type"`
	Key             string         `json:"routing_key"`
	Arguments       map[string]any `json:"arguments,omitempty"`
}

// Miss is a binding that did not match.
type Miss struct {
	Match
	Reason string `json:"reason"`
}

// probe is the message that is being explained. Its headers are in canonical form.
type probe struct {
	key     string
	headers map[string]message.Value
}

// explainer turns the steps of a real route into an Explanation.
type explainer[X, Q any] struct {
	Explanation
	probe
	// named has the queues that the default exchange reached.
	named  []*Queue[X, Q]
	listed map[string]bool
	// imported has the imports that matched.
	imported map[*Binding[X, Q]]bool
	// effort is what is left for comparing the message with bindings that it missed.
	effort int
}

// Explain routes a message as Route does, and tells of each step.
func (r *Router[X, Q]) Explain(from *Exchange[X, Q], in *Input) Explanation {
	x := &explainer[X, Q]{
		Explanation: Explanation{Queues: []string{}},
		probe:       probe{string(in.routingKey()), map[string]message.Value{}},
		listed:      map[string]bool{},
		imported:    map[*Binding[X, Q]]bool{},
		effort:      maxEffort,
	}
	for name, value := range in.headers().All() {
		if x.headers[string(name)] == nil {
			x.headers[string(name)] = value.AppendCanonical(nil)
		}
	}
	r.walk(from, in, nil, x)
	if from.Name == "" {
		x.visitedDefault(r, from)
	}
	r.walkImports(in, nil, x)
	for i, e := range r.visited {
		x.finishImports(&x.Hops[i], e)
	}
	return x.Explanation
}

func newHop[X, Q any](e *Exchange[X, Q]) Hop {
	return Hop{Exchange: e.Name, Type: e.Type, Matched: []Match{}, Misses: []Miss{}}
}

func describe[X, Q any](b *Binding[X, Q]) Match {
	match := Match{Vhost: b.ImportedBy(), Key: b.Key}
	match.DestinationType, match.Destination = b.destination()
	if len(b.Arguments) > 0 {
		match.Arguments = b.Arguments.JSONMap()
	}
	return match
}

func (x *explainer[X, Q]) addMatch(hop *Hop, b *Binding[X, Q]) {
	hop.Matched = append(hop.Matched, describe(b))
	if b.Queue != nil && !x.listed[b.Queue.Name] {
		x.listed[b.Queue.Name] = true
		x.Queues = append(x.Queues, b.Queue.Name)
	}
}

func (x *explainer[X, Q]) addImport(hop int, b *Binding[X, Q], firstToItsQueue bool) {
	if !x.imported[b] {
		x.imported[b] = true
		x.Hops[hop].Imports = append(x.Hops[hop].Imports, describe(b))
	}
	if firstToItsQueue {
		x.Imports = append(x.Imports, Imported{b.ImportedBy(), b.Queue.Name})
	}
}

func (x *explainer[X, Q]) finishImports(hop *Hop, e *Exchange[X, Q]) {
	var closest nearest[X, Q]
	for b := range e.Imports() {
		if !x.imported[b] {
			x.addMiss(&Hop{}, &closest, b)
		}
	}
	for _, c := range closest {
		hop.ImportMisses = append(hop.ImportMisses, Miss{describe(c.binding), c.reason()})
	}
	if len(hop.Imports) > 0 && hop.Alternate != nil {
		hop.Notes = append(hop.Notes, "The alternate exchange gets the message too, as only imports match it.")
	}
}

func (x *explainer[X, Q]) visited(e *Exchange[X, Q], found []list[any], alternate *Exchange[X, Q]) {
	hop := newHop(e)
	matched := map[*Binding[X, Q]]bool{}
	for _, bindings := range found {
		for item := range bindings.all() {
			if b := item.(*Binding[X, Q]); !matched[b] {
				matched[b] = true
				x.addMatch(&hop, b)
			}
		}
	}
	var closest nearest[X, Q]
	for b := range e.Outgoing() {
		if !matched[b] {
			x.addMiss(&hop, &closest, b)
		}
	}
	if alternate != nil {
		hop.Alternate = new(alternate.Name)
	}
	hop.Notes = x.notes(e, &hop)
	x.finish(hop, &closest)
}

// visitedDefault shows the default exchange as a binding to each queue by its name.
func (x *explainer[X, Q]) visitedDefault(r *Router[X, Q], e *Exchange[X, Q]) {
	hop := newHop(e)
	for _, q := range x.named {
		x.addMatch(&hop, &Binding[X, Q]{Source: e, Queue: q, Key: q.Name})
	}
	var closest nearest[X, Q]
	if r.queues[x.key] == nil {
		hop.Notes = []string{fmt.Sprintf("The default exchange routes by queue name, and no queue is named %q.", x.key)}
		for name, q := range r.queues {
			if !x.listed[name] && x.effort > 0 {
				x.addMiss(&hop, &closest, &Binding[X, Q]{Source: e, Queue: q, Key: name})
			}
		}
	}
	hop.Unmatched = len(r.queues) - len(x.named)
	x.finish(hop, &closest)
}

func (x *explainer[X, Q]) finish(hop Hop, closest *nearest[X, Q]) {
	for _, c := range *closest {
		hop.Misses = append(hop.Misses, Miss{describe(c.binding), c.reason()})
	}
	if x.effort <= 0 && hop.Unmatched > len(hop.Misses) {
		hop.Notes = append(hop.Notes, "There are too many bindings to compare with them all, so a nearer miss may exist.")
	}
	x.Hops = append(x.Hops, hop)
}

func (x *explainer[X, Q]) notes(e *Exchange[X, Q], hop *Hop) (notes []string) {
	switch p, picks := e.matcher.(picker); {
	case e.Name == "":
		notes = append(notes, "The default exchange routes nothing as an alternate exchange.")
	case !e.HasOutgoing() && len(e.importGroups) == 0:
		notes = append(notes, "Nothing is bound to this exchange.")
	case picks:
		notes = append(notes, p.explainPick(&x.probe))
	}
	toQueue := func(m Match) bool { return m.DestinationType != "exchange" }
	switch {
	case e.alternate == nil || hop.Alternate != nil:
	case len(hop.Matched) == 0:
		notes = append(notes, fmt.Sprintf("The alternate exchange %q does not exist.", *e.alternate))
	case !slices.ContainsFunc(hop.Matched, toQueue):
		notes = append(notes, fmt.Sprintf(
			"The alternate exchange %q is skipped: a binding to an exchange is a match even if it leads to no queue.", *e.alternate))
	}
	return notes
}
