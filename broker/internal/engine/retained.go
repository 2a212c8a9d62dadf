package engine

import (
	"cmp"
	"strings"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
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
	message  *retainedMessage
}

type retainedMessage struct {
	message.Message
	// expiry is at zero for one that does not expire.
	expiry deadline
}

func retainedPath(exchange, key string) []string {
	return append([]string{exchange}, strings.Split(key, ".")...)
}

func retainedWeight(m *retainedMessage) int {
	if m == nil {
		return 0
	}
	return m.Size()
}

func (v *vhost) retainedRecord(m *message.Message) catalog.Retained {
	return catalog.Retained{Vhost: v.name, Exchange: m.Exchange, RoutingKey: m.RoutingKey, Properties: m.Properties, Annotations: m.Annotations, Body: m.Body}
}

// swap puts a message, or nil, at the end of a path. It gives the one that was there, and by how many bytes the tree grew.
func (n *retainedNode) swap(path []string, m *retainedMessage) (former *retainedMessage, growth int) {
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
	var kept *retainedMessage
	if len(m.Body) > 0 {
		kept = &retainedMessage{Message: m.Copy()}
	}
	path := retainedPath(m.Exchange, string(m.RoutingKey))
	former, growth := v.retained.swap(path, kept)
	if err := v.checkRetainedRoom(growth); err != nil {
		v.retained.swap(path, former)
		return err
	}
	if v.countRetained(growth); former != nil {
		v.clearDeadline(&former.expiry)
	}
	if kept != nil {
		record, properties := v.retainedRecord(m), m.Decoded()
		if ttl := confirmedAttributesOf(&properties).TTL; ttl != queue.NoTTL {
			record.Expires = v.Now + ttl
			v.expireRetained(kept, record.Expires)
		}
		v.CountStored(2 * m.Size()) // in JSON
		catalog.Put(v.Tx(), record)
	} else if former != nil {
		v.Tx().Delete(v.retainedRecord(m).Key())
	}
	return nil
}

func (v *vhost) expireRetained(m *retainedMessage, at int64) {
	m.expiry.passed = func() {
		_ = v.retain(&message.Message{Exchange: m.Exchange, RoutingKey: m.RoutingKey}) // a removal needs no room
	}
	v.setDeadline(&m.expiry, at)
}

func (v *vhost) checkRetainedRoom(growth int) error {
	switch e := v.engine; {
	case growth <= 0:
	case v.retainedBytes+growth > maxRetainedBytes:
		return refuse(NotAllowed, "the retained messages of vhost '%s' have reached the limit of %d bytes", v.name, maxRetainedBytes)
	case e.retainedBytes.Load()+int64(growth) > e.config.RetainedBytes:
		return refuse(NotAllowed, "the retained messages of all vhosts have reached the limit of %d bytes (--memory-limit)", e.config.RetainedBytes)
	}
	return nil
}

func (v *vhost) countRetained(growth int) {
	v.retainedBytes += growth
	v.engine.retainedBytes.Add(int64(growth))
}

func (v *vhost) restoreRetained(r catalog.Retained) error {
	m := &retainedMessage{Message: message.Message{Exchange: r.Exchange, RoutingKey: r.RoutingKey, Properties: r.Properties, Annotations: r.Annotations, Body: r.Body}}
	_, growth := v.retained.swap(retainedPath(r.Exchange, string(r.RoutingKey)), m)
	if v.countRetained(growth); r.Expires != 0 {
		v.expireRetained(m, r.Expires)
	}
	return nil
}

func (v *vhost) forgetRetained() {
	v.countRetained(-v.retainedBytes)
	for _, n := range v.retained.match([]string{"#"}, nil) {
		v.topologyTx().Delete(v.retainedRecord(&n.message.Message).Key())
	}
}

// RetainedMessages are those that a new subscription has yet to be sent.
type RetainedMessages struct {
	connection *Connection
	found      []*retainedNode
}

// FindRetained gives the retained messages that a binding with this pattern would have got.
func (c *Connection) FindRetained(exchangeName, pattern string) (r RetainedMessages, err error) {
	err = c.run(func(v *vhost) error {
		x, err := v.exchange(exchangeName)
		if err != nil {
			return err
		}
		if err = cmp.Or(c.checkAccess(auth.Read, kindExchange, exchangeName), c.checkTopicAccess(auth.Read, x, []byte(pattern))); err == nil {
			r = RetainedMessages{c, v.retained.match(retainedPath(exchangeName, pattern), nil)}
		}
		return err
	})
	return r, err
}

// Left reports whether there are more to send.
func (r *RetainedMessages) Left() bool { return len(r.found) > 0 }

// Send passes on the next few as they are now, and stops at one that send does not take. send runs under the vhost's
// lock, so no later message with the same key can overtake it. expires is in Unix milliseconds, or zero for never.
func (r *RetainedMessages) Send(send func(m *message.Message, expires int64) (taken bool)) error {
	return r.connection.run(func(v *vhost) error {
		for range min(len(r.found), retainedPerSection) {
			if m := r.found[0].message; m != nil && !v.HasPassed(m.expiry.at) && !send(&m.Message, m.expiry.at) {
				break
			}
			r.found = r.found[1:]
		}
		return nil
	})
}
