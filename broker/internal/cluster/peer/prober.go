package peer

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"
)

// ProbeInterval is how often a peer that is ready is asked for its Status.
const ProbeInterval = 200 * time.Millisecond

var (
	errNotProbed = errors.New("not reached yet")
	errOtherName = errors.New("another node answers at its address")
)

func (t *Transport) lastProbe(name string) (Status, error) {
	l := t.Link(name)
	if l == nil {
		return Status{}, errNotProbed
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.last, l.failure
}

// Status gives a peer's last status, and whether the peer still answers.
func (t *Transport) Status(name string) (s Status, fresh bool) {
	s, err := t.lastProbe(name)
	return s, err == nil && time.Since(s.Asked) < HelloTimeout+ProbeInterval
}

// RefusesConnections reports whether a peer's host says that the process is not running.
func (t *Transport) RefusesConnections(name string) bool {
	_, err := t.lastProbe(name)
	return errors.Is(err, syscall.ECONNREFUSED)
}

// DescribeSilence names a peer that does not answer, with the cause if a user has to put that right.
func (t *Transport) DescribeSilence(name string) string {
	if _, err := t.lastProbe(name); errors.Is(err, errOtherSecret) || errors.Is(err, errOtherName) {
		return fmt.Sprintf("%s (%v)", name, err)
	}
	return name
}

func (l *Link) keepProbing(ctx context.Context) {
	for wait := RedialPause; ; wait = min(2*wait, maxRedialPause) {
		err := l.transport.Call(ctx, l.peer, Hello{Purpose: PurposeStatus}, func(conn net.Conn) error {
			return l.probe(ctx, WithTimeout(conn, HelloTimeout))
		})
		if ctx.Err() != nil {
			return
		}
		if _, answered := l.Contact(); answered {
			wait = RedialPause
		}
		l.noteFailure(ctx, err)
		Sleep(ctx, wait)
	}
}

// probe asks for one status after another, until the connection fails.
func (l *Link) probe(ctx context.Context, conn net.Conn) error {
	for {
		s := Status{Asked: time.Now()}
		if err := WriteAck(conn, true); err != nil {
			return err
		}
		if err := readJSON(conn, &s); err != nil {
			return err
		}
		if s.Node != l.peer.Name {
			return fmt.Errorf("%w: %q", errOtherName, s.Node)
		}
		if s.Data != "" {
			l.noteStatus(ctx, s)
		}
		interval := ProbeInterval
		if s.Problem != "" {
			interval = RedialPause
		}
		if !Sleep(ctx, interval) {
			return ctx.Err()
		}
	}
}

func (l *Link) noteStatus(ctx context.Context, s Status) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failure != nil {
		l.transport.config.Logger.Info("a peer answers", "peer", l.peer.Name)
	} else if s.Asked.Sub(l.last.Asked) > HelloTimeout {
		// This process stood still for so long that the peer has given it up.
		l.renewContact(ctx)
	}
	if l.last, l.failure = s, nil; s.Leads {
		l.leading = s
	}
}

func (l *Link) noteFailure(ctx context.Context, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failure == nil || errors.Is(l.failure, errNotProbed) || errors.Is(err, errOtherSecret) != errors.Is(l.failure, errOtherSecret) {
		l.transport.config.Logger.Warn("a peer does not answer", "peer", l.peer.Name, "address", l.peer.Address, "error", err)
	}
	if l.failure == nil {
		l.renewContact(ctx)
	}
	l.failure = err
}

// renewContact ends the contact, and begins the next. It needs mu.
func (l *Link) renewContact(ctx context.Context) {
	l.loseContact()
	l.contact, l.loseContact = context.WithCancel(ctx)
}

func (t *Transport) answerProbes(conn net.Conn) (err error) {
	for conn = WithTimeout(conn, sendTimeout); err == nil; {
		if err = ReadAck(conn); err == nil {
			err = writeJSON(conn, t.config.Status())
		}
	}
	return err
}
