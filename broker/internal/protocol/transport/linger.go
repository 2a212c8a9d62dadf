package transport

import (
	"context"
	"io"
	"net"
	"time"
)

const (
	// lingerTime is how long a client has to close its side, once the broker has closed its own.
	lingerTime = 5 * time.Second
	// stopLingerTime replaces lingerTime when the broker stops.
	stopLingerTime = 250 * time.Millisecond
)

// closeGracefully sends what is buffered, as far as the client takes it in time, and closes the
// socket after the client has. Closing with bytes unread would reset the connection: the client's
// next write would fail, and what it has not yet received would be lost.
func (c *Conn) closeGracefully(stopping context.Context) {
	c.Disconnect(net.ErrClosed)
	c.stopHeartbeats()
	c.In.release()
	layers := layersOf(c.socket)
	bottom := layers[len(layers)-1]
	cutOff := func() { _ = bottom.Close() } // nothing is left to do about an error

	// Reading starts first, because a client may read nothing until its own write has finished.
	clientDone := make(chan struct{})
	_ = bottom.SetReadDeadline(time.Time{})
	go func() {
		defer close(clientDone)
		_ = c.CatchPanic(func() error {
			_, err := io.Copy(io.Discard, bottom)
			return err
		})
	}()
	sentAll := c.Out.drain()
	c.server.sending.unpinAll(c)

	timer := time.AfterFunc(lingerTime, cutOff)
	defer timer.Stop()
	defer context.AfterFunc(stopping, func() { timer.Reset(stopLingerTime) })()
	if !sentAll || c.CatchPanic(func() error { return closeWrite(layers) }) != nil {
		cutOff()
	}
	<-clientDone
	cutOff()
}

// layersOf lists a socket and those that it runs over, such as a WebSocket, TLS and TCP.
func layersOf(socket net.Conn) []net.Conn {
	if upper, ok := socket.(interface{ NetConn() net.Conn }); ok {
		return append([]net.Conn{socket}, layersOf(upper.NetConn())...)
	}
	return []net.Conn{socket}
}

// closeWrite half-closes each layer. Only the last must succeed: TLS fails before its handshake,
// and a WebSocket fails once it has replied to its client's close.
func closeWrite(layers []net.Conn) (err error) {
	for _, layer := range layers {
		err = net.ErrClosed
		if half, ok := layer.(interface{ CloseWrite() error }); ok {
			err = half.CloseWrite()
		}
	}
	return err
}
