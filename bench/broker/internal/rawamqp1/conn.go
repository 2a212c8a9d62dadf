// Package rawamqp1 is an AMQP 1.0 client that costs as little as it can: one session, one link, and
// messages that fit a frame. It shares no code with the broker that it measures.
package rawamqp1

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"math"
	"net"
	"net/url"
	"slices"
)

const (
	bufferSize = 256 << 10
	wideOpen   = math.MaxInt32
)

// Conn is a connection with its session begun.
type Conn struct {
	socket net.Conn
	in     *bufio.Reader
	// window is how many transfers the broker's begin allowed.
	window uint32
}

// Open logs in, and takes over the socket.
func Open(socket net.Conn, user, password string) (*Conn, error) {
	c := &Conn{socket: socket, in: bufio.NewReaderSize(socket, bufferSize)}
	if err := c.handshake(user, password); err != nil {
		_ = socket.Close()
		return nil, fmt.Errorf("opening an AMQP 1.0 connection: %w", err)
	}
	return c, nil
}

func (c *Conn) handshake(user, password string) error {
	if err := c.exchangeHeaders("AMQP\x03\x01\x00\x00"); err != nil {
		return err
	}
	login := frame(composite(saslInit, sized(codeSymbol, "PLAIN"), sized(codeBinary, "\x00"+user+"\x00"+password)))
	outcome, err := c.call(login, saslOffer, saslOutcome)
	if err != nil {
		return err
	}
	if code, _ := outcome.number(); code != 0 {
		return fmt.Errorf("the login failed with code %d", code)
	}
	if err := c.exchangeHeaders("AMQP\x00\x01\x00\x00"); err != nil {
		return err
	}
	begun, err := c.call(slices.Concat(
		frame(composite(open, sized(codeString, "bench"), null, number(bufferSize/2))),
		frame(composite(begin, null, number(0), number(wideOpen), number(wideOpen))),
	), open, begin)
	begun.skip(2)
	c.window, _ = begun.number()
	return err
}

func (c *Conn) exchangeHeaders(protocol string) error {
	if _, err := c.socket.Write([]byte(protocol)); err != nil {
		return err
	}
	_, err := c.in.Discard(len(protocol))
	return err
}

// call sends frames, and gives the fields of the last of the performatives that must answer them.
func (c *Conn) call(frames []byte, answers ...byte) (fields values, err error) {
	if _, err := c.socket.Write(frames); err != nil {
		return nil, err
	}
	for _, wanted := range answers {
		var got byte
		if got, fields, _, err = c.read(); err != nil {
			return nil, err
		}
		if got != wanted {
			return nil, unexpected(got, fields)
		}
	}
	return fields, nil
}

func unexpected(performative byte, fields values) error {
	return fmt.Errorf("the broker sent the performative %#x: %q", performative, []byte(fields))
}

// read gives the next frame that is not a heartbeat. It is valid until the next call.
func (c *Conn) read() (performative byte, fields, payload values, err error) {
	for performative == 0 {
		head, err := c.in.Peek(frameHeadSize)
		if err != nil {
			return 0, nil, nil, err
		}
		whole, err := c.in.Peek(max(int(binary.BigEndian.Uint32(head)), frameHeadSize))
		if err != nil {
			return 0, nil, nil, err
		}
		_, _ = c.in.Discard(len(whole)) // they are buffered
		payload = whole[frameHeadSize:]
		performative, _, fields = payload.next()
	}
	return performative, fields, payload, nil
}

// mustWait reports whether the next frame has yet to arrive.
func (c *Conn) mustWait() bool {
	if c.in.Buffered() < frameHeadSize {
		return true
	}
	head, _ := c.in.Peek(frameHeadSize)
	return c.in.Buffered() < int(binary.BigEndian.Uint32(head))
}

// attach opens the connection's one link.
func (c *Conn) attach(queue string, receives, settled bool) error {
	address, role, mode := sized(codeString, "/queues/"+url.PathEscape(queue)), no, []byte{codeUbyte, 0}
	from, to := composite(source), composite(target, address)
	if receives {
		role, from, to = yes, composite(source, address), composite(target)
	}
	if settled {
		mode[1] = 1
	}
	_, err := c.call(frame(composite(attach, sized(codeString, "link"), number(0), role, mode, null, from, to, null, null, number(0))), attach)
	if err != nil {
		_ = c.Close()
	}
	return err
}

// Close ends the connection.
func (c *Conn) Close() error { return c.socket.Close() }
