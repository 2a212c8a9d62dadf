package stomp

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/warrenmq/warren/broker/internal/engine"
)

const (
	supportedVersions = "1.0,1.1,1.2"
	// shortestHeartbeat is what a shorter interval is raised to, as in RabbitMQ.
	shortestHeartbeat = time.Second
)

func (c *connection) handshake() error {
	f, err := c.nextFrame()
	if c.Peer = c.Socket.Peer("STOMP"); err != nil {
		return err
	}
	if command := string(f.command); command != "CONNECT" && command != "STOMP" {
		return errNotConnected
	}
	agreed, err := negotiateVersion(f)
	if err != nil {
		return err
	}
	fromClient, toClient, err := negotiateHeartbeats(f)
	if err != nil {
		return err
	}
	c.Peer.Protocol, c.Peer.Heartbeat = "STOMP "+agreed.String(), fromClient
	if err := c.login(f); err != nil {
		return fatalError("Bad CONNECT", "%v", err)
	}
	if c.publisher, err = c.openSession(nil); err != nil {
		return err
	}
	c.version, c.sessionID = agreed, "session-"+rand.Text()
	c.Socket.StartHeartbeats([]byte{'\n'}, toClient, 2*fromClient)
	c.Socket.Out.Send(appendFrame(nil, 0, "CONNECTED", "", "server", "Warren/"+c.Version, "session", c.sessionID,
		"heart-beat", fmt.Sprintf("%d,%d", toClient.Milliseconds(), fromClient.Milliseconds()), "version", agreed.String()))
	return nil
}

func negotiateVersion(f *frame) (version, error) {
	accepted := strings.Split(strings.ReplaceAll(cmp.Or(f.text("accept-version"), "1.0"), " ", ""), ",")
	for _, v := range []version{2, 1, 0} {
		if slices.Contains(accepted, v.String()) {
			return v, nil
		}
	}
	return 0, fatalError("Version mismatch", "Supported versions are %s", supportedVersions)
}

func negotiateHeartbeats(f *frame) (fromClient, toClient time.Duration, err error) {
	first, second, _ := strings.Cut(cmp.Or(f.text("heart-beat"), "0,0"), ",")
	interval := func(text string) time.Duration {
		milliseconds, invalid := strconv.ParseUint(strings.TrimSpace(text), 10, 32)
		if invalid != nil {
			err = fatalError("Bad CONNECT", "the heart-beat header must be two numbers of milliseconds, as in 10000,10000")
		}
		if milliseconds == 0 {
			return 0
		}
		return max(time.Duration(milliseconds)*time.Millisecond, shortestHeartbeat)
	}
	fromClient, toClient = interval(first), interval(second)
	return fromClient, toClient, err
}

func (c *connection) login(f *frame) error {
	identity, err := c.Engine.LoginAsGiven(engine.Credentials{Username: f.text("login"), Password: f.text("passcode")}, &c.Peer)
	if err == nil {
		c.vhost = cmp.Or(f.text("host"), engine.DefaultVhost)
		err = c.Connect(identity, c.vhost)
	}
	return err
}

func (c *connection) openSession(sink engine.Sink) (*engine.Session, error) {
	c.lastSession++
	return c.EngineConn.OpenSession(c.lastSession, sink)
}
