package engine

import (
	"cmp"
	"strings"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
)

const (
	// maxRetainedBytes limits a vhost's retained messages, which stay in memory, and the tree of their keys.
	maxRetainedBytes   = 64 << 20
	retainedNodeBytes  = 320
	retainedPerSection = 64
)

// retainedNode is a word in a tree of keys. The root's children are the exchanges.
type retainedNode struct {
	children map[string]*retainedNode
	message  *message.Message
}

func retainedPath(exchange, key string) []string {
	return append([]string{exchange}, strings.Split(key, ".")...)
}

func retainedWeight(m *message.Message) int {
	if m == nil {
		return 0
	}
	return m.Size()
}

func (v *vhost) retainedRecord(m *message.Message) catalog.Retained {
	return catalog.Retained{Vhost: v.name, Exchange: m.Exchange, RoutingKey: m.RoutingKey, Properties: m.Properties, Annotations: m.Annotations, Body: m.Body}
}

// swap puts a message, or nil, at the end of a path. It gives the one that was there, and by how many bytes the tree grew.
func (n *retainedNode) swap(path []string, m *message.Message) (former *message.Message, growth int) {
	if len(path) == 0 {
		former, n.message = n.message, m
		return former, retainedWeight(m) - retainedWeight(former)
	}
	child, existed := n.children[path[0]]
	if !existed {
		if n.children == nil {
			n.children = map[string]*retainedNode{}
		}
		child = &retainedNode{}
		n.children[strings.Clone(path[0])] = child
	}
	if former, growth = child.swap(path[1:], m); !existed {
		growth += retainedNodeBytes
	}
	if child.message == nil && len(child.children) == 0 {
		delete(n.children, path[0])
		growth -= retainedNodeBytes
	}
	return former, growth
}

// match appends the nodes with a message that a pattern reaches. A # can only be its last word.
func (n *retainedNode) match(pattern []string, into []*retainedNode) []*retainedNode {
	rest := len(pattern) > 0 && pattern[0] == "#"
	if n.message != nil && (rest || len(pattern) == 0) {
		into = append(into, n)
	}
	switch {
	case len(pattern) == 0:
	case rest, pattern[0] == "*":
		if !rest {
			pattern = pattern[1:]
		}
		for _, child := range n.children {
			into = child.match(pattern, into)
		}
	case n.children[pattern[0]] != nil:
		into = n.children[pattern[0]].match(pattern[1:], into)
	}
	return into
}

// retain keeps a message in place of the last with its key. One with no body only removes that.
func (v *vhost) retain(m *message.Message) error {
	var kept *message.Message
	if len(m.Body) > 0 {
		kept = m.Clone()
	}
	path := retainedPath(m.Exchange, string(m.RoutingKey))
	former, growth := v.retained.swap(path, kept)
	if err := v.checkRetainedRoom(growth); err != nil {
		v.retained.swap(path, former)
		return err
	}
	v.countRetained(growth)
	if kept != nil {
		v.CountStored(2 * m.Size()) // in JSON
		catalog.Put(v.Tx(), v.retainedRecord(m))
	} else if former != nil {
		v.Tx().Delete(v.retainedRecord(m).Key())
	}
	return nil
}

func (v *vhost) checkRetainedRoom(growth int) error {
	switch e := v.engine; {
	case growth <= 0:
	case v.retainedBytes+growth > maxRetainedBytes:
		return refuse(Precondition, "the retained messages of vhost '%s' have reached the limit of %d bytes", v.name, maxRetainedBytes)
	case e.retainedBytes.Load()+int64(growth) > e.config.RetainedBytes:
		return refuse(Precondition, "the retained messages of all vhosts have reached the limit of %d bytes (--memory-limit)", e.config.RetainedBytes)
	}
	return nil
}

func (v *vhost) countRetained(growth int) {
	v.retainedBytes += growth
	v.engine.retainedBytes.Add(int64(growth))
}

func (v *vhost) restoreRetained(r catalog.Retained) error {
	m := &message.Message{Exchange: r.Exchange, RoutingKey: r.RoutingKey, Properties: r.Properties, Annotations: r.Annotations, Body: r.Body}
	_, growth := v.retained.swap(retainedPath(r.Exchange, string(r.RoutingKey)), m)
	v.countRetained(growth)
	return nil
}

func (v *vhost) forgetRetained() {
	v.countRetained(-v.retainedBytes)
	for _, n := range v.retained.match([]string{"#"}, nil) {
		v.topologyTx().Delete(v.retainedRecord(n.message).Key())
	}
}

// Retained passes to send each retained message that a binding with this pattern would have got. send runs under the
// vhost's lock, so no later message with the same key can overtake it. Between critical sections, pause may wait for
// the client or give up on it.
func (c *Connection) Retained(exchangeName, pattern string, send func(*message.Message), pause func() error) error {
	var found []*retainedNode
	err := c.run(func(v *vhost) error {
		x, err := v.exchange(exchangeName)
		if err != nil {
			return err
		}
		if err = cmp.Or(c.checkAccess(auth.Read, kindExchange, exchangeName), c.checkTopicAccess(auth.Read, x, []byte(pattern))); err == nil {
			found = v.retained.match(retainedPath(exchangeName, pattern), nil)
		}
		return err
	})
	for err == nil && len(found) > 0 {
		share := found[:min(len(found), retainedPerSection)]
		err = c.run(func(*vhost) error {
			for _, n := range share {
				if n.message != nil {
					send(n.message)
				}
			}
			return nil
		})
		found, err = found[len(share):], cmp.Or(err, pause())
	}
	return err
}
