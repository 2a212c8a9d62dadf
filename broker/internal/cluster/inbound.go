package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"
)

func (n *Node) acceptPeers() {
	for {
		conn, err := n.network.Accept()
		if err != nil {
			if errors.Is(err, net.ErrClosed) {
				return
			}
			n.config.Logger.Warn("cannot accept a peer", "error", err)
			pause(n.ctx, redialPause)
			continue
		}
		n.running.Go(func() {
			if err := n.servePeer(conn); err != nil {
				n.config.Logger.Debug("a peer's connection ended", "from", conn.RemoteAddr(), "error", err)
			}
		})
	}
}

func (n *Node) servePeer(conn net.Conn) error {
	handedOn := false
	release := context.AfterFunc(n.ctx, func() { conn.Close() })
	defer func() {
		if release(); !handedOn {
			conn.Close()
		}
	}()
	var h hello
	err := conn.SetDeadline(time.Now().Add(greetingTime))
	if err = errors.Join(err, readJSON(conn, &h), conn.SetDeadline(time.Time{})); err != nil {
		return err
	}
	switch {
	case h.Version != wireVersion:
		return fmt.Errorf("%s speaks version %d between peers, and this node %d", h.From.Name, h.Version, wireVersion)
	case h.Purpose == purposeRaft:
		return n.receiveMessages(conn, h.From)
	case h.Purpose == purposeReport:
		return n.answerPolls(conn)
	case h.Purpose == purposeSnapshot && h.Snapshot != nil:
		return n.receiveSnapshot(conn, *h.Snapshot)
	case h.Purpose == purposeRelay && h.Client != nil:
		err := n.receiveClient(conn, h.From, *h.Client)
		handedOn = err == nil
		return err
	case h.Purpose == purposeStop:
		n.evictClients(h.From)
		return writeAnswer(patientConn{conn, greetingTime}, true)
	}
	return fmt.Errorf("%s asks for %q, which this node does not know", h.From.Name, h.Purpose)
}
