package engine

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/routing"
	"github.com/warrenmq/warren/broker/internal/stats"
)

const (
	// UnroutableMinutes is how long an exchange remembers the messages that reached no queue.
	UnroutableMinutes = 10
	// unroutableKeys is how many different routing keys it keeps, with the latest headers of each up to maxUnroutableHeaders.
	unroutableKeys, maxUnroutableHeaders = 5, 1 << 10
)

// unroutableLog is what an exchange remembers of them.
type unroutableLog struct {
	// perMinute has the count of each of the last minutes, at its number modulo the length.
	perMinute [UnroutableMinutes + 1]struct{ minute, messages int64 }
	keys      []unroutableKey // the latest first
}

type unroutableKey struct {
	key              []byte
	headers          message.Table
	messages, lastAt int64
}

func minuteOf(at int64) int64 { return at / time.Minute.Milliseconds() }

func (s *Session) noteUnroutable(x *exchange, p *Publication) {
	if p.Mandatory {
		s.count(&x.meter, stats.ReturnedUnroutable, 1)
	} else {
		s.count(&x.meter, stats.DroppedUnroutable, 1)
	}
	if x.unroutable == nil {
		x.unroutable = &unroutableLog{}
	}
	x.unroutable.add(p.Message.RoutingKey, x.vhost.input.Decoded().Headers, x.vhost.Now)
}

// add allocates nothing once the log is full, since a fanout that nobody listens to gets here with each message.
func (l *unroutableLog) add(key []byte, headers message.Table, now int64) {
	count := &l.perMinute[minuteOf(now)%int64(len(l.perMinute))]
	if count.minute != minuteOf(now) {
		count.minute, count.messages = minuteOf(now), 0
	}
	count.messages++
	i := slices.IndexFunc(l.keys, func(k unroutableKey) bool { return bytes.Equal(k.key, key) })
	if i < 0 {
		if len(l.keys) < unroutableKeys {
			l.keys = append(l.keys, unroutableKey{})
		}
		i = len(l.keys) - 1
		l.keys[i].key, l.keys[i].lastAt = append(l.keys[i].key[:0], key...), 0
	}
	k := l.keys[i]
	if !isLately(k.lastAt, now) {
		k.messages = 0
	}
	if k.headers = k.headers[:0]; len(headers) <= maxUnroutableHeaders {
		k.headers = append(k.headers, headers...)
	}
	k.messages, k.lastAt = k.messages+1, now
	copy(l.keys[1:], l.keys[:i])
	l.keys[0] = k
}

func isLately(at, now int64) bool { return minuteOf(now)-minuteOf(at) <= UnroutableMinutes }

// count gives how many there were lately. The log may be nil.
func (l *unroutableLog) count(now int64) (messages int64) {
	if l == nil {
		return 0
	}
	for _, count := range l.perMinute {
		if minuteOf(now)-count.minute <= UnroutableMinutes {
			messages += count.messages
		}
	}
	return messages
}

// UnroutableKey is a routing key with which messages have reached no queue lately.
type UnroutableKey struct {
	RoutingKey string
	// Messages counts them since the key was last new to the exchange's short list.
	Messages int64
	LastAt   time.Time
	// Explanation is where the last of them would go now. Its misses are the nearest bindings.
	Explanation routing.Explanation
}

// Unroutable gives how many messages that were published to an exchange have reached no queue lately, and their
// last few keys, the latest first. The keys are part of the messages, so the user must be able to read the exchange.
func (c *Connection) Unroutable(exchangeName string) (messages int64, keys []UnroutableKey, err error) {
	err = c.run(func(v *vhost) error {
		x, err := v.exchange(exchangeName)
		if err := cmp.Or(c.checkAccess(auth.Read, kindExchange, exchangeName), err); err != nil || x.unroutable == nil {
			return err
		}
		messages = x.unroutable.count(v.Now)
		for _, k := range x.unroutable.keys {
			if isLately(k.lastAt, v.Now) && c.checkTopicAccess(auth.Read, x, k.key) == nil {
				in := routing.Input{Keys: [][]byte{k.key}, Properties: &message.Properties{Present: message.Headers, Headers: k.headers}}
				keys = append(keys, UnroutableKey{string(k.key), k.messages, time.UnixMilli(k.lastAt), v.router.Explain(x.node, &in)})
			}
		}
		return nil
	})
	return messages, keys, err
}
