package shovel

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
)

const idProperty = "warren_connection_id"

// connection is to one end of a shovel, and is used as a source or as a destination. Only the shovel's goroutine calls it.
type connection interface {
	CheckQueue(name string) (engine.DeclareResult, error)
	DeclareQueue(catalog.Queue) (engine.DeclareResult, error)
	CheckExchange(name string) error
	Bind(catalog.Binding) error

	// consume has the queue's messages put in the inbox. After the inbox was full, resume asks for more.
	consume(queue string, prefetch int, arguments message.Table, into *inbox) error
	resume()
	// ackUpTo ends the connection if it fails.
	ackUpTo(tag uint64)

	// prepareToForward comes before forward, which gives how many messages in a row the destination has confirmed.
	prepareToForward() error
	forward([]message.Message, engine.Forwarding) (confirmed int, err error)

	// life ends with the connection, and has the cause.
	life() context.Context
	// close returns once nothing more is put in the inbox.
	close()
}

// blockedError is a destination's refusal of a message that it may take soon.
type blockedError struct{ error }

// link is one end of a running shovel.
type link struct {
	*End
	side string
	// connection is nil while it has none, and at is the address that it has or tries first.
	connection
	at int
	// isHere says that the connection leads to this broker, even if its address has a host.
	isHere bool
}

func (l *link) isSamePlace(other *link) bool {
	return l.address().isSamePlace(other.address()) || l.isHere && other.isHere && l.address().Vhost() == other.address().Vhost()
}

func (l *link) address() Address { return l.Addresses[l.at] }

// explain says which end an error is from.
func (l *link) explain(err error) error {
	return fmt.Errorf("the %s %s: %w", l.side, l.address(), err)
}

// failure gives why the connection has ended, or nil if it has not or there is none.
func (l *link) failure() error {
	if l.connection == nil || l.life().Err() == nil {
		return nil
	}
	return l.explain(context.Cause(l.life()))
}

func (l *link) disconnect() {
	if l.connection != nil {
		l.close()
		l.connection = nil
	}
}

// connect tries each address once, and takes the first at which prepare succeeds.
func (s *shovel) connect(l *link, prepare func() error) (err error) {
	for range l.Addresses {
		if l.connection, err = s.dial(l); err == nil {
			if err = prepare(); err == nil {
				return nil
			}
			l.disconnect()
		}
		l.connection, err = nil, l.explain(err)
		l.at = (l.at + 1) % len(l.Addresses)
	}
	return err
}

func (s *shovel) dial(l *link) (connection, error) {
	if err := s.stopping.Err(); err != nil {
		return nil, err
	}
	owner, err := s.engine.IdentityOf(s.record)
	if err != nil {
		return nil, err
	}
	if what := s.AdministratorsOnly(); what != "" && !owner.User().HasTag(auth.TagAdministrator) {
		return nil, fmt.Errorf("user '%s', who made the shovel, needs the tag %s for %s", s.record.User, auth.TagAdministrator, what)
	}
	properties := message.Table{}.Append("product", message.Text("Warren")).Append("connection_name", message.Text("Shovel "+s.record.Name))
	if l.isHere = l.address().IsLocal(); l.isHere {
		name := fmt.Sprintf("%s of shovel %q in vhost %q", l.side, s.record.Name, s.record.Vhost)
		here := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), 0)
		return s.dialLocal(owner, l.address().Vhost(), engine.Peer{Protocol: "Shovel", Shovel: name, Remote: here, Local: here, Properties: properties})
	}
	// No name or address tells whether a host is this broker, but finding the connection among its own does.
	id := message.Text(rand.Text())
	c, err := s.dialRemote(l.address(), l.authorities, properties.Append(idProperty, id))
	l.isHere = err == nil && len(s.engine.Connections(func(o engine.ClientInfo) bool { return bytes.Equal(o.Peer.Properties.Get(idProperty), id) })) > 0
	return c, err
}

// findQueue makes the end's queue if it is missing and may be made. One that exists is used as it is.
func (l *link) findQueue() (engine.DeclareResult, error) {
	found, err := l.CheckQueue(l.Queue)
	if err == nil || l.predeclared || engine.KindOf(err) != engine.NotFound {
		return found, err
	}
	return l.DeclareQueue(catalog.Queue{Name: l.Queue, Durable: true, Arguments: l.queueArguments})
}

// bindQueue makes the queue through which a source reads an exchange.
func (l *link) bindQueue() (engine.DeclareResult, error) {
	declared, err := l.DeclareQueue(catalog.Queue{Exclusive: true})
	if err != nil {
		return declared, err
	}
	b := catalog.Binding{Source: *l.Exchange, Destination: declared.Name}
	if l.Key != nil {
		b.RoutingKey = *l.Key
	}
	return declared, l.Bind(b)
}

func (l *link) prepareDestination() (err error) {
	if l.Queue != "" {
		_, err = l.findQueue()
	} else if l.Exchange != nil && *l.Exchange != "" {
		err = l.CheckExchange(*l.Exchange)
	}
	if err != nil {
		return err
	}
	return l.prepareToForward()
}

var errCancelled = errors.New("the broker cancelled the consumer: its queue was deleted, or its user may no longer read it")
