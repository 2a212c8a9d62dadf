// Package rawamqp is an AMQP 0-9-1 client that costs far less than a broker: it patches prebuilt
// frames, writes them in bulk, and parses deliveries where they were read.
package rawamqp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"
)

const (
	callTimeout  = 2 * time.Minute
	closeTimeout = 5 * time.Second

	pipelineDepth = 256
)

// Conn is a connection with channel 1 open. Only Close may be called while another method runs.
type Conn struct {
	socket   net.Conn
	frameMax int
	opened   bool   // false on a relay
	buffer   []byte // for reading
	unread   []byte // the part of buffer that has been read and not parsed
}

// Open logs in to a vhost over the socket, which it closes on failure.
func Open(socket net.Conn, user, password, vhost string) (*Conn, error) {
	c := Relayed(socket)
	if err := c.handshake(user, password, vhost); err != nil {
		return nil, errors.Join(fmt.Errorf("opening an AMQP connection: %w", err), socket.Close())
	}
	return c, nil
}

// Relayed wraps one end of a plain TCP relay. Nothing is negotiated, and what is published at one
// end counts as delivered at the other.
func Relayed(socket net.Conn) *Conn {
	return &Conn{socket: socket, frameMax: maxFrame, buffer: make([]byte, 1024)}
}

func (c *Conn) handshake(user, password, vhost string) error {
	if _, err := c.exchange([]byte("AMQP\x00\x00\x09\x01"), 1); err != nil {
		return err
	}
	startOK := method(connectionStartOK).table(nil).short("PLAIN").long("\x00" + user + "\x00" + password).short("en_US")
	tune, err := c.exchange(startOK.frame(nil, 0), 1)
	if err != nil {
		return err
	}
	if len(tune) < 12 {
		return errMalformed
	}
	if offered := int(binary.BigEndian.Uint32(tune[6:])); offered != 0 {
		c.frameMax = min(offered, maxFrame)
	}
	out := method(connectionTuneOK).u16(1).u32(uint32(c.frameMax)).u16(0).frame(nil, 0)
	if _, err := c.exchange(method(connectionOpen).short(vhost).short("").u8(0).frame(out, 0), 1); err != nil {
		return err
	}
	c.opened = true
	return c.Call(method(channelOpen).short(""))
}

// Call makes the calls one at a time, awaiting each reply.
func (c *Conn) Call(calls ...Method) error {
	for _, m := range calls {
		if _, err := c.exchange(m.frame(nil, 1), 1); err != nil {
			return err
		}
	}
	return nil
}

// Pipeline makes the calls in order, many at a time.
func (c *Conn) Pipeline(calls []Method) error {
	for batch := range slices.Chunk(calls, pipelineDepth) {
		var out []byte
		for _, m := range batch {
			out = m.frame(out, 1)
		}
		if _, err := c.exchange(out, len(batch)); err != nil {
			return err
		}
	}
	return nil
}

// exchange writes frames, awaits that many methods, and returns the last, valid until the next read.
func (c *Conn) exchange(out []byte, replies int) (last []byte, err error) {
	if err := c.socket.SetDeadline(time.Now().Add(callTimeout)); err != nil {
		return nil, err
	}
	if _, err := c.socket.Write(out); err != nil {
		return nil, err
	}
	for range replies {
		if last, err = c.readMethod(); err != nil {
			return nil, err
		}
	}
	return last, c.socket.SetDeadline(time.Time{})
}

// Close ends a connection that nothing else is reading.
func (c *Conn) Close() error {
	_, err := c.exchange(goodbye(), 1)
	return errors.Join(err, c.socket.Close())
}

// Drop closes the socket without a goodbye.
func (c *Conn) Drop() { _ = c.socket.Close() }

// hangUp starts to end a connection that another goroutine reads. That one takes all that the broker
// still sends, and then drops the socket.
func (c *Conn) hangUp() error {
	if !c.opened {
		return c.socket.Close()
	}
	if err := c.socket.SetDeadline(time.Now().Add(closeTimeout)); err != nil {
		return err
	}
	_, err := c.socket.Write(goodbye())
	return err
}

func goodbye() []byte { return method(connectionClose).u16(200).short("").u32(0).frame(nil, 0) }
