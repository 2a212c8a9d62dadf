// Package plan works out what manifests would make on their brokers, and what of them the API
// server, the operator or the broker would refuse.
package plan

import (
	"errors"
	"maps"
	"slices"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/cmd/warren/internal/manifests"
	"github.com/warrenmq/warren/internal/arguments"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

// Item is an object on a broker. One that comes from a manifest also has its resource and its document.
type Item struct {
	brokerclient.Object
	Resource v1beta1.Resource
	Document *manifests.Document
}

// Plan is the topology of one broker.
type Plan struct {
	// Broker is NAMESPACE/NAME, or empty for the operator's default.
	Broker string
	// Items has each object once, after those that it needs.
	Items []Item
	// Model has all of them but the Dangling ones.
	Model *broker.Model
	// Dangling are the bindings with an end that the model lacks.
	Dangling []Item
	// Unresolved are the Bindings whose sourceRef names no Exchange among the manifests. They are not in Items,
	// and their source is a guess.
	Unresolved []Item
	// Access has the findings on what namespaces may do. What has an error among them is not in Items.
	Access []Finding

	// environment is nil in a plan from FromBroker.
	environment *environment
	objects     map[brokerclient.Key]Item
	// refused has what was asked for in vain, so that what needs it is not blamed as well.
	refused, forbidden map[brokerclient.Key]bool
	vhosts             map[string]bool
}

// kinds has each kind after those that it needs. What limits a user comes before what lets it in.
var kinds = []brokerclient.Kind{
	brokerclient.KindVhost, brokerclient.KindUser, brokerclient.KindTopicPermission, brokerclient.KindPermission,
	brokerclient.KindOperatorPolicy, brokerclient.KindPolicy, brokerclient.KindExchange, brokerclient.KindQueue, brokerclient.KindBinding,
	brokerclient.KindShovel,
}

// Rank orders kinds so that each comes after those that it needs.
func Rank(kind brokerclient.Kind) int { return slices.Index(kinds, kind) }

// ExchangeKey gives the key of an exchange.
func ExchangeKey(vhost, name string) brokerclient.Key {
	return brokerclient.Exchange{Vhost: vhost, Name: name}.Key()
}

// QueueKey gives the key of a queue.
func QueueKey(vhost, name string) brokerclient.Key {
	return brokerclient.Queue{Vhost: vhost, Name: name}.Key()
}

// Ends gives a binding's source and its destination.
func Ends(binding brokerclient.Key) []brokerclient.Key { return binding.Dependencies()[1:3] }

func sortItems(items []Item) {
	ranked := make([][]Item, len(kinds))
	for _, item := range items {
		rank := Rank(item.Key().Kind)
		ranked[rank] = append(ranked[rank], item)
	}
	copy(items, slices.Concat(ranked...))
}

func newPlan(name string) (*Plan, error) {
	model, err := broker.NewModel()
	return &Plan{
		Broker: name, Model: model,
		objects: map[brokerclient.Key]Item{}, refused: map[brokerclient.Key]bool{}, forbidden: map[brokerclient.Key]bool{}, vhosts: map[string]bool{},
	}, err
}

// Close releases the model, which has nothing to lose.
func (p *Plan) Close() { _ = p.Model.Close() }

// Find gives the item with that key.
func (p *Plan) Find(key brokerclient.Key) (Item, bool) {
	item, found := p.objects[key]
	return item, found
}

// Has reports whether the model has a queue or an exchange. That may also be a built-in one.
func (p *Plan) Has(key brokerclient.Key) (found bool) {
	if key.Kind == brokerclient.KindQueue {
		_, found = p.Model.Queue(key.Vhost, key.Name)
	} else {
		_, found = p.Model.Exchange(key.Vhost, key.Name)
	}
	return found
}

// Refused reports whether a manifest asks for the object, and has a finding for it.
func (p *Plan) Refused(key brokerclient.Key) bool { return p.refused[key] || p.forbidden[key] }

// Vhosts gives the vhosts that have a policy, an exchange, a queue, a binding or a shovel.
func (p *Plan) Vhosts() []string { return slices.Sorted(maps.Keys(p.vhosts)) }

// ExchangeType gives the type of an exchange, which may be a built-in one, or "" if there is none.
func (p *Plan) ExchangeType(vhost, name string) string {
	if item, found := p.Find(ExchangeKey(vhost, name)); found {
		return item.Object.(brokerclient.Exchange).Type
	}
	return p.Model.ExchangeType(vhost, name)
}

// RoutesAs gives the type by whose rules an exchange routes, or "" if there is no such exchange.
func (p *Plan) RoutesAs(vhost, name string) string {
	item, _ := p.Find(ExchangeKey(vhost, name))
	exchange, _ := item.Object.(brokerclient.Exchange)
	return arguments.RoutesAs(p.ExchangeType(vhost, name), exchange.Arguments)
}

func (p *Plan) keep(item Item) {
	p.objects[item.Key()] = item
	p.Items = append(p.Items, item)
}

// declare gives the broker's refusal of an item, if any.
func (p *Plan) declare(item Item) error {
	key := item.Key()
	if key.Kind == brokerclient.KindUser {
		return nil
	}
	if key.Kind != brokerclient.KindVhost && !key.IsPermission() && !p.vhosts[key.Vhost] {
		p.vhosts[key.Vhost] = true
		if _, declared := p.objects[brokerclient.VhostKey(key.Vhost)]; !declared {
			if err := p.declare(Item{Object: p.Implied(key.Vhost)}); err != nil {
				return err
			}
		}
	}
	if key.Kind == brokerclient.KindBinding && slices.ContainsFunc(Ends(key), func(end brokerclient.Key) bool { return !p.Has(end) }) {
		p.Dangling = append(p.Dangling, item)
		return nil
	}
	if key.Kind == brokerclient.KindShovel {
		return nil // a model must not start one
	}
	definition, err := brokerclient.Marshal(item.Object)
	if err != nil {
		return err
	}
	return p.Model.Declare(string(key.Kind), definition)
}

// FromBroker gives a plan with the routing of objects that a broker has already, which may be RabbitMQ.
// What Warren cannot have keeps its place in Items, and in the model as far as routing needs it.
func FromBroker(objects []brokerclient.Object) (*Plan, error) {
	p, err := newPlan("")
	if err != nil {
		return nil, err
	}
	items := make([]Item, len(objects))
	for i, object := range objects {
		items[i].Object = object
	}
	sortItems(items)
	for _, item := range items {
		if err := p.addExisting(item); err != nil {
			p.Close()
			return nil, err
		}
	}
	return p, nil
}

func (p *Plan) addExisting(item Item) error {
	switch o := item.Object.(type) {
	case brokerclient.Vhost:
		vhost := brokerclient.Vhost{Name: o.Name}
		if slices.Contains(arguments.QueueTypes(), o.DefaultQueueType) {
			vhost.DefaultQueueType = o.DefaultQueueType // which decides the policy of a queue that names no type
		}
		item.Object = vhost
	case brokerclient.Policy:
		item.Object, _ = Supported(o)
	}
	refusal := p.declare(item)
	p.keep(item)
	switch key := item.Key(); {
	case refusal == nil:
	case key.Kind == brokerclient.KindQueue:
		return p.Model.AssumeQueue(key.Vhost, key.Name)
	case key.Kind == brokerclient.KindBinding:
		p.Dangling = append(p.Dangling, item)
	}
	return nil
}

// add takes in the item of a manifest, unless the operator or the broker would not.
func (p *Plan) add(item Item) (rule string, err error) {
	key := item.Key()
	if first, claimed := p.objects[key]; claimed {
		if differences := topology.Compare(first.Object, item.Object); len(differences) > 0 {
			return RuleConflict, errors.New(place(first.Document) + " declares " + key.String() + " too, and there " + differences.String())
		}
		return "", nil
	}
	var needs []brokerclient.Object
	for _, need := range key.Dependencies() {
		if found, ok := p.objects[need]; ok {
			needs = append(needs, found.Object)
		}
	}
	if err = topology.CheckName(key); err == nil {
		err = topology.Validate(item.Object, needs)
	}
	if err == nil {
		err = p.declare(item)
	}
	if p.refused[key] = err != nil; err == nil {
		p.keep(item)
	}
	return RuleRefused, err
}
