package amqp091

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
)

const (
	clientChannel     = 1
	clientBufferBytes = 32 << 10
	// missedHeartbeats is how many heartbeat intervals of silence end a connection.
	missedHeartbeats = 3
)

// Login is what a Client tells the other broker.
type Login struct {
	Username, Password, Vhost string
	// External logs in with the certificate, in place of the password.
	External bool
	// Heartbeat must be whole seconds, and at least one.
	Heartbeat  time.Duration
	Properties message.Table
}

// Client is a connection to another broker, with one channel. The usual library will not do for a shovel: it drops
// properties that are empty or zero, reorders headers, and reads every delivery into memory as soon as it is sent.
//
// One goroutine at a time may call the methods that wait for a reply, or Next. Any may call the others.
type Client struct {
	socket    net.Conn
	in        *bufio.Reader
	payload   []byte // of the last frame
	frameMax  int
	heartbeat time.Duration
	closed    chan struct{}
	close     func()
	beating   sync.WaitGroup

	mu  sync.Mutex // guards out
	out *bufio.Writer
}

// NewClient logs in, and opens the channel. It closes the socket if that fails. To cut it short, close the socket.
func NewClient(socket net.Conn, login Login) (*Client, error) {
	c := &Client{socket: socket, heartbeat: login.Heartbeat, closed: make(chan struct{}), out: bufio.NewWriterSize(socket, clientBufferBytes)}
	c.in = bufio.NewReaderSize(heartbeatReader{socket, missedHeartbeats * login.Heartbeat}, clientBufferBytes)
	c.close = sync.OnceFunc(func() {
		close(c.closed)
		if secured, ok := socket.(*tls.Conn); ok {
			socket = secured.NetConn() // TLS would wait to say goodbye
		}
		_ = socket.Close()
	})
	if err := c.open(login); err != nil {
		c.Close()
		return nil, err
	}
	c.beating.Go(c.sendHeartbeats)
	return c, nil
}

// Close drops the connection at once.
func (c *Client) Close() {
	c.close()
	c.beating.Wait()
}

func (c *Client) open(login Login) error {
	if err := c.write([]byte(protocolHeader)); err != nil {
		return err
	}
	if start, err := c.in.Peek(1); err == nil && start[0] != frameMethod {
		return errors.New("the port does not speak AMQP 0-9-1; check its number, and whether it needs amqps")
	}
	if _, err := c.await(connectionStart); err != nil {
		return err
	}
	mechanism, response := "PLAIN", "\x00"+login.Username+"\x00"+login.Password
	if login.External {
		mechanism, response = "EXTERNAL", ""
	}
	var capabilities message.Table
	for _, name := range []string{"publisher_confirms", "basic.nack", "consumer_cancel_notify", "connection.blocked", "authentication_failure_close"} {
		capabilities = capabilities.Append(name, message.Bool(true))
	}
	properties := login.Properties.With("capabilities", message.Nested(capabilities))
	tune, err := c.call(0, connectionStartOK, encoder{}.longBytes(properties).shortString(mechanism).longBytes([]byte(response)).shortString("en_US"), connectionTune)
	if err != nil {
		return err
	}
	tune.short() // the limit on channels
	if c.frameMax = int(min(cmp.Or(tune.long(), offeredFrameMax), offeredFrameMax)); c.frameMax < minFrameMax {
		return fmt.Errorf("the broker offers a frame_max of %d, and the least is %d", c.frameMax, minFrameMax)
	}
	if err := c.send(0, connectionTuneOK, encoder{}.short(clientChannel).long(uint32(c.frameMax)).short(uint16(c.heartbeat/time.Second))); err != nil {
		return err
	}
	if _, err := c.call(0, connectionOpen, encoder{}.shortString(login.Vhost).shortString("").flag(false), connectionOpenOK); err != nil {
		return err
	}
	return c.openChannel()
}

// Reopen opens the channel again, after a refusal has closed it.
func (c *Client) Reopen() error {
	return cmp.Or(c.send(clientChannel, channelCloseOK, nil), c.openChannel())
}

func (c *Client) openChannel() error {
	_, err := c.call(clientChannel, channelOpen, encoder{}.shortString(""), channelOpenOK)
	return err
}

func (c *Client) sendHeartbeats() {
	ticker := time.NewTicker(c.heartbeat / 2)
	defer ticker.Stop()
	for {
		select {
		case <-c.closed:
			return
		case <-ticker.C:
			if c.write(heartbeatFrame) != nil {
				return // the reader learns of it too
			}
		}
	}
}

// heartbeatReader fails when the other side has been silent for too long.
type heartbeatReader struct {
	socket  net.Conn
	silence time.Duration
}

func (r heartbeatReader) Read(into []byte) (int, error) {
	_ = r.socket.SetReadDeadline(time.Now().Add(r.silence)) // fails only on a closed socket, as the read will
	n, err := r.socket.Read(into)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = fmt.Errorf("the broker has been silent for %v", r.silence)
	case errors.Is(err, io.EOF):
		err = errors.New("the broker dropped the connection")
	}
	return n, err
}

func (c *Client) write(frames []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, _ = c.out.Write(frames) // Flush gives its error
	return c.out.Flush()
}

func (c *Client) send(channel uint16, m method, arguments encoder) error {
	return c.write(encoder{}.methodFrame(channel, m, arguments))
}

// readFrame passes over heartbeats. The frame is valid until the next is read.
func (c *Client) readFrame() (frame, error) {
	for {
		header, err := c.in.Peek(frameHeaderBytes)
		if err != nil {
			return frame{}, err
		}
		length := binary.BigEndian.Uint32(header[3:])
		if length > offeredFrameMax {
			return frame{}, &TooLargeError{"a frame", uint64(length), offeredFrameMax}
		}
		size := int(length) + frameOverhead
		if size > cap(c.payload) {
			c.payload = make([]byte, size)
		}
		if _, err := io.ReadFull(c.in, c.payload[:size]); err != nil {
			return frame{}, err
		}
		if f, _, err := parseFrame(c.payload[:size], offeredFrameMax); err != nil || f.kind != frameHeartbeat {
			return f, err
		}
	}
}

// readMethod gives an error for the methods that close the channel or the connection.
func (c *Client) readMethod() (method, *decoder, error) {
	f, err := c.readFrame()
	if err != nil {
		return 0, nil, err
	} else if f.kind != frameMethod {
		return 0, nil, fmt.Errorf("the broker sent a frame of type %d in place of a method", f.kind)
	}
	d := &decoder{data: f.payload}
	m := method(d.long())
	if m != channelClose && m != connectionClose {
		return m, d, d.err
	}
	refusal := &engine.Error{Kind: engine.Unavailable}
	if replyCode(d.short()) == notFound {
		refusal.Kind = engine.NotFound
	}
	refusal.Text = string(d.shortBytes())
	return m, d, refusal
}

func (c *Client) await(reply method) (*decoder, error) {
	for {
		switch m, d, err := c.readMethod(); {
		case err != nil || m == reply:
			return d, err
		case m != connectionBlocked && m != connectionUnblocked:
			return nil, fmt.Errorf("the broker sent %v in place of %v", m, reply)
		}
	}
}

func (c *Client) call(channel uint16, m method, arguments encoder, reply method) (*decoder, error) {
	if err := c.send(channel, m, arguments); err != nil {
		return nil, err
	}
	return c.await(reply)
}
