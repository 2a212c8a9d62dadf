package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"
)

var errOtherName = errors.New("another node answers at its address")

func (l *link) keepPolling(ctx context.Context) {
	for wait := redialPause; ; wait = min(2*wait, maxRedialPause) {
		err := l.poll(ctx)
		if ctx.Err() != nil {
			return
		}
		if _, answered := l.currentContact(); answered {
			wait = redialPause
		}
		l.noteFailure(ctx, err)
		pause(ctx, wait)
	}
}

// poll asks for reports on one connection, until that fails.
func (l *link) poll(ctx context.Context) error {
	conn, err := l.node.dial(ctx, l.peer, hello{Purpose: purposeReport})
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	patient := patientConn{conn, greetingTime}
	for {
		r := report{asked: time.Now()}
		if err := writeAnswer(patient, true); err != nil {
			return err
		}
		if err := readJSON(patient, &r); err != nil {
			return err
		}
		if r.Node != l.peer.Name {
			return fmt.Errorf("%w: %q", errOtherName, r.Node)
		}
		interval := redialPause
		if r.Standing != "" {
			l.noteReport(ctx, r)
		}
		if r.Problem == "" {
			interval = pollInterval
		}
		if !pause(ctx, interval) {
			return ctx.Err()
		}
	}
}

func (l *link) noteReport(ctx context.Context, r report) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failure != nil {
		l.node.config.Logger.Info("a peer answers", "peer", l.peer.Name)
	} else if r.asked.Sub(l.last.asked) > greetingTime {
		// This process stood still for so long that the peer has given it up.
		l.renewContact(ctx)
	}
	if l.last, l.failure = r, nil; r.Leads {
		l.leading = r
	}
}

func (l *link) noteFailure(ctx context.Context, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failure == nil || errors.Is(l.failure, errNotAsked) || errors.Is(err, errOtherSecret) != errors.Is(l.failure, errOtherSecret) {
		l.node.config.Logger.Warn("a peer does not answer", "peer", l.peer.Name, "address", l.peer.Address, "error", err)
	}
	if l.failure == nil {
		l.renewContact(ctx)
	}
	l.failure = err
}

// renewContact ends the contact, and begins the next. It needs mu.
func (l *link) renewContact(ctx context.Context) {
	l.loseContact()
	l.contact, l.loseContact = context.WithCancel(ctx)
}

func (n *Node) answerPolls(conn net.Conn) error {
	patient := patientConn{conn, sendPatience}
	for {
		if err := readAnswer(patient); err != nil {
			return err
		}
		own := n.report()
		if n.config.Usage != nil {
			own.Usage = n.config.Usage()
		}
		if err := writeJSON(patient, own); err != nil {
			return err
		}
	}
}
