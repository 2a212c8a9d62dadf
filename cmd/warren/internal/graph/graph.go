// Package graph draws one vhost's topology: as a tree, as Mermaid and as DOT.
package graph

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/warrenmq/warren/cmd/warren/internal/plan"
	"github.com/warrenmq/warren/cmd/warren/internal/text"
	"github.com/warrenmq/warren/internal/arguments"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

// Graph has exchanges and queues, and the ways in which messages pass between them.
type Graph struct {
	Vhost string `json:"vhost"`
	// Nodes has the exchanges and then the queues, each by name.
	Nodes []*Node `json:"nodes"`
	Edges []*Edge `json:"edges"`
}

// Node is an exchange or a queue or, where an import's queue is not known, the vhost that has it.
type Node struct {
	// ID is a plain word, whatever the name is.
	ID   string            `json:"id"`
	Kind brokerclient.Kind `json:"kind"`
	Name string            `json:"name"`
	Type string            `json:"type,omitempty"`
	// RoutesAs is the type by whose rules an exchange routes, if that is not its own.
	RoutesAs string `json:"routes_as,omitempty"`
	// Vhost is set for the far end of an import. Nothing that lies behind that is in the graph.
	Vhost string `json:"vhost,omitempty"`
	// Broker is set for a shovel's end that is not known to be on this broker. It has no account.
	Broker string `json:"broker,omitempty"`
	// Missing marks one that an edge names but that does not exist.
	Missing bool `json:"missing,omitempty"`

	out, in []*Edge
}

// The kinds of Edge.
const (
	binding    = "binding"
	alternate  = "alternate"
	deadLetter = "dead-letter"
	shovel     = "shovel"
)

// Edge is a binding or a shovel, or leads to an alternate or a dead-letter exchange.
type Edge struct {
	From       string             `json:"from"`
	To         string             `json:"to"`
	Kind       string             `json:"kind"`
	RoutingKey *string            `json:"routing_key,omitempty"`
	Arguments  brokerclient.Table `json:"arguments,omitempty"`
	// Name is that of a shovel.
	Name string `json:"name,omitempty"`

	from, to *Node
}

type builder struct {
	Graph
	plan  *plan.Plan
	nodes map[brokerclient.Key]*Node
}

// Of gives the graph of a vhost. Built-in exchanges are in it only if they are used.
func Of(p *plan.Plan, vhost string) *Graph {
	b := builder{Graph: Graph{Vhost: vhost, Nodes: []*Node{}, Edges: []*Edge{}}, plan: p, nodes: map[brokerclient.Key]*Node{}}
	for _, item := range slices.Concat(p.Items, p.Unresolved) {
		if s, isShovel := item.Object.(brokerclient.Shovel); isShovel {
			b.addShovel(s)
		} else if key := item.Key(); key.Vhost == vhost || key.SourceVhost == vhost {
			b.add(item.Object)
		}
	}
	slices.SortFunc(b.Nodes, compareNodes)
	slices.SortStableFunc(b.Edges, func(x, y *Edge) int {
		return cmp.Or(compareNodes(x.from, y.from), -cmp.Compare(x.Kind, y.Kind), compareNodes(x.to, y.to), cmp.Compare(x.label(), y.label()))
	})
	b.link()
	return &b.Graph
}

func compareNodes(a, b *Node) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Broker, b.Broker), cmp.Compare(a.Vhost, b.Vhost), cmp.Compare(a.Name, b.Name))
}

func (g *Graph) link() {
	for i, n := range g.Nodes {
		n.ID, n.in, n.out = fmt.Sprintf("n%d", i+1), nil, nil
	}
	for _, e := range g.Edges {
		e.From, e.To = e.from.ID, e.to.ID
		e.from.out, e.to.in = append(e.from.out, e), append(e.to.in, e)
	}
}

func (b *builder) add(object brokerclient.Object) {
	switch o := object.(type) {
	case brokerclient.Exchange:
		if !topology.BuiltIn(o.Key()) {
			b.node(o.Key())
		}
	case brokerclient.Queue:
		from := b.node(o.Key())
		settings, _ := b.plan.Model.Queue(o.Vhost, o.Name)
		if from.Type = cmp.Or(o.Type, settings.Type); settings.DeadLetterExchange != nil {
			b.addDeadLetters(from, *settings.DeadLetterExchange, settings.DeadLetterRoutingKey)
		}
	case brokerclient.Binding:
		b.Edges = append(b.Edges, &Edge{
			Kind: binding, RoutingKey: &o.RoutingKey, Arguments: o.Arguments,
			from: b.node(o.Key().Source()), to: b.node(plan.Ends(o.Key())[1]),
		})
	}
}

// addShovel draws one that is in the vhost, or has an end there.
func (b *builder) addShovel(s brokerclient.Shovel) {
	source, destination := topology.ShovelEnds(s)
	if !slices.Contains([]string{s.Vhost, source.Vhost, destination.Vhost}, b.Vhost) {
		return
	}
	end := func(key brokerclient.Key, uriKey string) *Node {
		if key.Vhost != "" && key.Kind != "" {
			n := b.node(key)
			n.Missing = n.Missing && key.Kind != brokerclient.KindQueue // the shovel declares it
			return n
		}
		if key.Kind == "" {
			key.Kind, key.Name = brokerclient.KindExchange, "*" // whichever each message came by
		}
		n := &Node{Kind: key.Kind, Name: key.Name, Broker: cmp.Or(strings.Join(s.Redacted().URIs(uriKey), ","), "the URI in its Secret")}
		if i := slices.IndexFunc(b.Nodes, func(other *Node) bool { return compareNodes(n, other) == 0 }); i >= 0 {
			return b.Nodes[i]
		}
		b.Nodes = append(b.Nodes, n)
		return n
	}
	b.Edges = append(b.Edges, &Edge{Kind: shovel, Name: s.Name, from: end(source, brokerclient.ShovelSrcURI), to: end(destination, brokerclient.ShovelDestURI)})
}

// addDeadLetters leads past the default exchange, to the queue that the key names.
func (b *builder) addDeadLetters(from *Node, exchange string, key *string) {
	e := &Edge{Kind: deadLetter, from: from}
	if exchange == "" && key != nil {
		e.to = b.node(plan.QueueKey(b.Vhost, *key))
	} else {
		e.to, e.RoutingKey = b.node(plan.ExchangeKey(b.Vhost, exchange)), key
	}
	b.Edges = append(b.Edges, e)
}

// node gives the node of an exchange or a queue. The end of an import may be in another vhost.
func (b *builder) node(key brokerclient.Key) *Node {
	elsewhere := key.Vhost != b.Vhost
	if elsewhere && key.Kind == brokerclient.KindQueue && key.Name == "" {
		key = brokerclient.VhostKey(key.Vhost)
	}
	if n := b.nodes[key]; n != nil {
		return n
	}
	n := &Node{Kind: key.Kind, Name: key.Name}
	b.nodes[key], b.Nodes = n, append(b.Nodes, n)
	if key.Kind == brokerclient.KindExchange {
		n.Type = b.plan.ExchangeType(key.Vhost, key.Name)
		if routesAs := b.plan.RoutesAs(key.Vhost, key.Name); routesAs != n.Type {
			n.RoutesAs = routesAs
		}
	}
	if elsewhere {
		n.Vhost = key.Vhost
		return n
	}
	_, listed := b.plan.Find(key)
	n.Missing = !listed && !b.plan.Has(key)
	if settings, _ := b.plan.Model.Exchange(key.Vhost, key.Name); key.Kind == brokerclient.KindExchange && settings.Alternate != nil {
		to := b.node(plan.ExchangeKey(key.Vhost, *settings.Alternate))
		b.Edges = append(b.Edges, &Edge{Kind: alternate, from: n, to: to})
	}
	return n
}

// Focus keeps only the exchange and the queue of a name, all that feeds them and all that they feed.
// It reports whether there is any of that name.
func (g *Graph) Focus(name string) bool {
	kept := map[*Node]bool{}
	keptEdges := map[*Edge]bool{}
	for _, downstream := range []bool{true, false} {
		seen := map[*Node]bool{}
		reached := slices.DeleteFunc(slices.Clone(g.Nodes), func(n *Node) bool { return n.Name != name })
		for i := 0; i < len(reached); i++ {
			n := reached[i]
			if seen[n] {
				continue
			}
			seen[n], kept[n] = true, true
			edges := n.in
			if downstream {
				edges = n.out
			}
			for _, e := range edges {
				keptEdges[e], reached = true, append(reached, e.from, e.to)
			}
		}
	}
	g.Nodes = slices.DeleteFunc(g.Nodes, func(n *Node) bool { return !kept[n] })
	g.Edges = slices.DeleteFunc(g.Edges, func(e *Edge) bool { return !keptEdges[e] })
	g.link()
	return len(g.Nodes) > 0
}

// detail is what is shown beside a node's name, if anything.
func (n *Node) detail() string {
	switch {
	case n.Missing:
		return "missing"
	case n.Broker != "":
		return "at " + text.Safe(n.Broker)
	case n.Vhost != "":
		return strings.TrimPrefix(text.Safe(n.Type)+", in vhost "+text.Name(n.Vhost), ", ")
	case n.Kind == brokerclient.KindExchange && n.Name == "":
		return "default"
	case n.Type == arguments.Classic:
		return ""
	case n.RoutesAs != "":
		return text.Safe(n.Type + ", as " + n.RoutesAs)
	default:
		return text.Safe(n.Type)
	}
}

// label says which messages take the edge. It is empty if all do.
func (e *Edge) label() string {
	switch {
	case e.Kind == shovel:
		return "shovel " + text.Name(e.Name)
	case e.Kind == alternate:
		return "if nothing matches"
	case e.Kind == deadLetter && e.RoutingKey != nil:
		return "dead letters as " + text.Name(*e.RoutingKey)
	case e.Kind == deadLetter:
		return "dead letters"
	case e.from.Vhost != "" && e.from.Type == "" && *e.RoutingKey == "" && len(e.Arguments) == 0:
		return ""
	case e.from.Type == "" && len(e.Arguments) > 0:
		return text.Value(e.Arguments)
	default:
		return Condition(cmp.Or(e.from.RoutesAs, e.from.Type), *e.RoutingKey, e.Arguments)
	}
}

// Condition gives the part of a binding that its exchange looks at.
func Condition(exchangeType, key string, args map[string]any) string {
	switch {
	case exchangeType == arguments.Fanout, exchangeType == arguments.ModulusHash, exchangeType == arguments.LocalRandom,
		exchangeType == arguments.Headers && len(args) == 0:
		return ""
	case exchangeType == arguments.Headers:
		return text.Value(args)
	case exchangeType == arguments.ConsistentHash:
		return "weight " + text.Name(key)
	default:
		return text.Name(key)
	}
}
