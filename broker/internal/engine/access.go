package engine

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/warrenmq/warren/internal/arguments"
)

// right is one of the three things that a permission grants.
type right uint8

const (
	configure right = iota
	write
	read
	rightCount
)

func (r right) String() string { return [...]string{"configure", "write", "read"}[r] }

// The kinds of object that permissions cover.
const (
	anExchange = "exchange"
	aQueue     = "queue"
)

// defaultExchangeAlias is the name under which permissions know the default exchange.
const defaultExchangeAlias = "amq.default"

// may is the one access check, for every protocol and for HTTP.
func (c *Connection) may(r right, kind, name string) error {
	if kind == anExchange {
		name = cmp.Or(name, defaultExchangeAlias)
	}
	if g := c.vhost.grants[c.username]; g != nil && g.permission != nil && g.patterns[r].matchesOften(name) {
		return nil
	}
	return refuse(AccessRefused, "%s access to %s refused for user '%s'", r, c.vhost.describe(kind, name), c.username)
}

// MayDeleteQueue says why the user could not delete a queue of that name, whether or not there is one.
func (c *Connection) MayDeleteQueue(name string) error {
	return c.act(func(*vhost) error { return c.may(configure, aQueue, name) })
}

// mayLook is the check for what needs no right, such as a passive declare: the user must still be let into the vhost.
func (c *Connection) mayLook() error {
	if !c.vhost.admits(c.username) {
		return refuse(AccessRefused, "access to vhost '%s' refused for user '%s'", c.vhost.name, c.username)
	}
	return nil
}

// mayUseKeys checks routing keys against the user's topic permission on an exchange, if it has one.
func (c *Connection) mayUseKeys(r right, x *exchange, keys ...[]byte) error {
	if x.Type != arguments.Topic {
		return nil
	}
	g := c.vhost.grants[c.username]
	if g == nil {
		return nil
	}
	topics, limited := g.topics[x.Name]
	if !limited {
		return nil
	}
	source := topics.Write
	if r == read {
		source = topics.Read
	}
	allowed, err := c.topicPattern(source)
	for _, key := range keys {
		if err != nil || !allowed.matches(string(key)) {
			return refuse(AccessRefused, "%s access to topic '%s' in %s refused for user '%s'",
				r, key, c.vhost.describe(anExchange, x.Name), c.username)
		}
	}
	return nil
}

func (c *Connection) topicPattern(source string) (*pattern, error) {
	if known := c.topicPatterns[source]; known != nil {
		return known, nil
	}
	compiled, err := compilePermission(strings.NewReplacer(
		"{username}", regexp.QuoteMeta(c.username),
		"{vhost}", regexp.QuoteMeta(c.vhost.name),
		"{client_id}", regexp.QuoteMeta(c.peer.ClientID),
	).Replace(source))
	if err != nil {
		return nil, err
	}
	if c.topicPatterns == nil || len(c.topicPatterns) >= rememberedNames {
		c.topicPatterns = map[string]*pattern{}
	}
	c.topicPatterns[source] = compiled
	return compiled, nil
}

// mayForward checks what naming a dead-letter or alternate exchange amounts to: reading from the
// object and writing to that exchange.
func (c *Connection) mayForward(kind, name string, to *string) error {
	if to == nil {
		return nil
	}
	return cmp.Or(c.may(read, kind, name), c.may(write, anExchange, *to))
}

// cancelForbiddenConsumers needs the engine's lock too.
func (v *vhost) cancelForbiddenConsumers(user string) {
	if account := v.engine.accounts[user]; account == nil || account.connections == 0 {
		return
	}
	var forbidden []*Consumer
	for node := range v.router.Queues() {
		for _, consumer := range node.Value.consumers {
			c := consumer.session.connection
			if c.username == user && (c.mayLook() != nil || !consumer.queue.forReplies && c.may(read, aQueue, node.Name) != nil) {
				forbidden = append(forbidden, consumer)
			}
		}
	}
	for _, consumer := range forbidden {
		consumer.revoke()
	}
}
