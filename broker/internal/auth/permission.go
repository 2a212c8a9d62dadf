package auth

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/warrenmq/warren/broker/internal/catalog"
)

// Access is one of the three things that a permission grants.
type Access uint8

// The kinds of access, as in RabbitMQ.
const (
	Configure Access = iota
	Write
	Read
	accessCount
)

func (a Access) String() string { return [...]string{"configure", "write", "read"}[a] }

// Permission says which exchanges and queues of a vhost a user may configure, write to and read from.
type Permission struct {
	Vhost     string `json:"vhost"`
	User      string `json:"user"`
	Configure string `json:"configure"`
	Write     string `json:"write"`
	Read      string `json:"read"`
}

// FullPermission lets a user do everything in a vhost.
func FullPermission(vhost, user string) Permission { return Permission{vhost, user, ".*", ".*", ".*"} }

// Key implements catalog.Record.
func (p Permission) Key() string { return catalog.KindPermission.Key(p.Vhost, p.User) }

// Validate says why the permission could not be stored.
func (p Permission) Validate() error {
	_, err := p.compile()
	return err
}

func (p Permission) compile() (patterns [accessCount]*Pattern, err error) {
	for access, source := range [accessCount]string{Configure: p.Configure, Write: p.Write, Read: p.Read} {
		if patterns[access], err = compilePermission(source); err != nil {
			break
		}
	}
	return patterns, err
}

// TopicPermission says which keys a user may publish and bind with on one topic exchange.
// {username}, {vhost} and {client_id} in a pattern stand for those of the connection.
type TopicPermission struct {
	Vhost    string `json:"vhost"`
	User     string `json:"user"`
	Exchange string `json:"exchange"`
	Write    string `json:"write"`
	Read     string `json:"read"`
}

// Key implements catalog.Record.
func (p TopicPermission) Key() string {
	return catalog.KindTopicPermission.Key(p.Vhost, p.User, p.Exchange)
}

// Validate says why the topic permission could not be stored.
func (p TopicPermission) Validate() error {
	return cmp.Or(catalog.CheckName("exchange name", p.Exchange), Permission{Write: p.Write, Read: p.Read}.Validate())
}

// TopicChecker applies topic permissions for one connection, whose values stand for the variables in their patterns.
type TopicChecker struct {
	Username, Vhost, ClientID string
	compiled                  map[string]*Pattern // by source
}

// Allows reports whether a topic permission lets the connection write or read with a routing key.
func (c *TopicChecker) Allows(p *TopicPermission, access Access, key []byte) bool {
	source := p.Write
	if access == Read {
		source = p.Read
	}
	pattern := c.compiled[source]
	if pattern == nil {
		var err error
		pattern, err = compilePermission(strings.NewReplacer(
			"{username}", regexp.QuoteMeta(c.Username),
			"{vhost}", regexp.QuoteMeta(c.Vhost),
			"{client_id}", regexp.QuoteMeta(c.ClientID),
		).Replace(source))
		if err != nil {
			return false
		}
		if c.compiled == nil || len(c.compiled) >= maxCachedNames {
			c.compiled = map[string]*Pattern{}
		}
		c.compiled[source] = pattern
	}
	return pattern.Matches(string(key))
}
