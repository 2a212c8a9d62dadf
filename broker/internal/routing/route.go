package routing

import "github.com/warrenmq/warren/broker/internal/message"

// Input is what routing sees of a message.
type Input struct {
	// Keys has the routing key, then any CC and BCC keys.
	Keys [][]byte
	// Properties may be nil. They are then decoded from Encoded, if an exchange needs them.
	Properties *message.Properties
	Encoded    []byte
	decoded    message.Properties
	// Serial tells one message from the next. An exchange that picks at random picks the same for the same Serial.
	Serial uint64
}

func (in *Input) routingKey() []byte {
	if len(in.Keys) == 0 {
		return nil
	}
	return in.Keys[0]
}

// Decoded gives the message's properties, which last until the Input is used for another.
func (in *Input) Decoded() *message.Properties {
	if in.Properties == nil {
		if in.Properties = &in.decoded; message.ParseProperties(in.Encoded, in.Properties) != nil {
			in.decoded = message.Properties{}
		}
	}
	return in.Properties
}

func (in *Input) headers() message.Table {
	if p := in.Decoded(); p.Has(message.Headers) {
		return p.Headers
	}
	return nil
}

// mark is the number of the last search to visit something. Counting up forgets all visits at once.
type mark uint64

// stamp reports whether this is the first visit of the search now.
func (m *mark) stamp(now mark) bool {
	if *m == now {
		return false
	}
	*m = now
	return true
}

// search is the state of routing one message. The items of its lists are bindings, which the matchers never look into.
type search struct {
	now mark
	// found has what matched at one exchange. A binding may be in more than one of the lists.
	found []list[any]

	// The matchers work in these.
	topicNodes, nextTopicNodes []*topicNode
	satisfied                  []*condition
	headersNodes               []*headersNode
	canonical                  []byte
}

// add takes each list once, however many of the message's keys lead to it.
func (s *search) add(bindings list[any]) {
	if !bindings.empty() && bindings.first.seen.stamp(s.now) {
		s.found = append(s.found, bindings)
	}
}

// Route appends to into the queues that a message published to from reaches, each once.
// Those bound nearer to from come first, and those on one key, or one fanout, in bind order.
func (r *Router[X, Q]) Route(from *Exchange[X, Q], in *Input, into []Q) []Q {
	return r.walk(from, in, into, nil)
}

// Visited gives the exchanges that the last Route has reached. It is valid until the next.
func (r *Router[X, Q]) Visited() []*Exchange[X, Q] { return r.visited }

// walk goes breadth first, without recursion, and tells the explainer, if any, of each step.
func (r *Router[X, Q]) walk(from *Exchange[X, Q], in *Input, into []Q, explainer *explainer[X, Q]) []Q {
	r.search.now++
	if r.visited = r.visited[:0]; from.Name == "" {
		return r.routeByName(in, into, explainer)
	}
	r.visit(from)
	for i := 0; i < len(r.visited); i++ {
		e := r.visited[i]
		if e.Closed {
			continue
		}
		e.match(in, &r.search)
		for _, bindings := range r.search.found {
			into = r.follow(bindings, into)
		}
		var alternate *Exchange[X, Q]
		if len(r.search.found) == 0 && e.alternate != nil {
			if alternate = r.exchanges[*e.alternate]; alternate != nil {
				r.visit(alternate)
			}
		}
		if explainer != nil {
			explainer.visited(e, r.search.found, alternate)
		}
	}
	return into
}

func (r *Router[X, Q]) follow(bindings list[any], into []Q) []Q {
	now := r.search.now
	for at := bindings.first; at != nil; at = at.next {
		if b := at.item.(*Binding[X, Q]); b.Queue == nil {
			r.visit(b.Exchange)
		} else if b.Queue.seen.stamp(now) {
			into = append(into, b.Queue.Value)
		}
	}
	return into
}

func (r *Router[X, Q]) visit(e *Exchange[X, Q]) {
	if e.seen.stamp(r.search.now) {
		r.visited = append(r.visited, e)
	}
}

// routeByName is the default exchange. As in RabbitMQ it serves only what is published straight
// to it, and routes nothing as another exchange's alternate.
func (r *Router[X, Q]) routeByName(in *Input, into []Q, explainer *explainer[X, Q]) []Q {
	for _, key := range in.Keys {
		if q := r.queues[string(key)]; q != nil && q.seen.stamp(r.search.now) {
			into = append(into, q.Value)
			if explainer != nil {
				explainer.named = append(explainer.named, q)
			}
		}
	}
	return into
}
