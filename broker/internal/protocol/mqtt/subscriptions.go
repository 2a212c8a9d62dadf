package mqtt

import (
	"bytes"
	"strings"
	"sync"

	"github.com/warrenmq/warren/broker/internal/message"
)

// options are what a client says of a subscription beside its filter. MQTT 3 has only the QoS.
type options struct {
	// id is its subscription identifier, or zero.
	id                         uint32
	qos                        byte
	noLocal, retainAsPublished bool
}

// optionsArgument is the binding's argument that stores them. It and its fields have RabbitMQ's names.
const optionsArgument = "x-mqtt-subscription-opts"

func (o options) table() message.Table {
	t := message.Table{}.Append("qos", message.Int(int64(o.qos))).
		Append("no-local", message.Bool(o.noLocal)).Append("retain-as-published", message.Bool(o.retainAsPublished))
	if o.id != 0 {
		t = t.Append("id", message.Int(int64(o.id)))
	}
	return t
}

// arguments gives none for options that MQTT 3 has too.
func (o options) arguments() message.Table {
	if o == (options{qos: o.qos}) {
		return nil
	}
	return message.Table{}.Append(optionsArgument, message.Nested(o.table()))
}

// optionsIn takes any table, since anyone who may bind can write one.
func optionsIn(t message.Table) (o options) {
	if id, _ := t.Get("id").Int(); id > 0 && id <= maxVarint {
		o.id = uint32(id)
	}
	if qos, _ := t.Get("qos").Int(); qos > 0 {
		o.qos = 1
	}
	o.noLocal, _ = t.Get("no-local").Bool()
	o.retainAsPublished, _ = t.Get("retain-as-published").Bool()
	return o
}

// subscription is a binding of one of the session's own queues.
type subscription struct {
	options
	// arguments are those that the binding has, and so must be given to remove it.
	arguments message.Table
}

// subscriptions finds those that a message matches, since its queue does not say by which bindings it came.
// An MQTT 3 connection has only those with arguments here.
type subscriptions struct {
	// mu guards the fields below, between the reader and whoever delivers. The reader alone changes them, and reads without it.
	mu   sync.Mutex
	root filterNode
	// noLocal counts those with that option, and visible those with an option that shows in a delivery.
	noLocal, visible int
}

// filterNode is a word in a tree of binding keys.
type filterNode struct {
	children     map[string]*filterNode
	subscription *subscription
}

func (s *subscriptions) find(bindingKey string) *subscription {
	n := &s.root
	for word := range strings.SplitSeq(bindingKey, ".") {
		if n = n.children[word]; n == nil {
			return nil
		}
	}
	return n.subscription
}

// set puts a subscription, or nil, in place of the one with that key.
func (s *subscriptions) set(bindingKey string, next *subscription) {
	former := s.find(bindingKey)
	if former == next {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.root.set(strings.Split(bindingKey, "."), next)
	s.count(former, -1)
	s.count(next, +1)
}

func (s *subscriptions) count(one *subscription, change int) {
	if one != nil && one.noLocal {
		s.noLocal += change
	}
	if one != nil && (one.id != 0 || one.retainAsPublished) {
		s.visible += change
	}
}

func (n *filterNode) set(words []string, s *subscription) {
	if len(words) == 0 {
		n.subscription = s
		return
	}
	child := n.children[words[0]]
	if child == nil {
		if child = new(filterNode); n.children == nil {
			n.children = map[string]*filterNode{}
		}
		n.children[words[0]] = child
	}
	if child.set(words[1:], s); child.subscription == nil && len(child.children) == 0 {
		delete(n.children, words[0])
	}
}

// match visits each subscription below n that the words of a key reach. ended says that the key has none left.
func (n *filterNode) match(key []byte, ended bool, visit func(*subscription)) {
	if rest := n.children["#"]; rest != nil && rest.subscription != nil {
		visit(rest.subscription)
	}
	if ended {
		if n.subscription != nil {
			visit(n.subscription)
		}
		return
	}
	word, rest, more := bytes.Cut(key, []byte{'.'})
	if child := n.children[string(word)]; child != nil && string(word) != "*" && string(word) != "#" {
		child.match(rest, !more, visit)
	}
	if child := n.children["*"]; child != nil {
		child.match(rest, !more, visit)
	}
}

// visitMatches visits the subscriptions at one QoS that a routing key matches, unless none could show in a delivery.
func (s *subscriptions) visitMatches(key []byte, qos byte, visit func(options)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.visible > 0 {
		s.root.match(key, false, func(found *subscription) {
			if found.qos == qos {
				visit(found.options)
			}
		})
	}
}

// ownMatches says, for each QoS, whether a key that the client itself publishes matches a subscription with No Local,
// and whether it matches one without.
func (s *subscriptions) ownMatches(key []byte) (unwanted, wanted [2]bool) {
	s.root.match(key, false, func(found *subscription) {
		if found.noLocal {
			unwanted[found.qos] = true
		} else {
			wanted[found.qos] = true
		}
	})
	return unwanted, wanted
}
