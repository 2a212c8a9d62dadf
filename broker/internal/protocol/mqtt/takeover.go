package mqtt

import (
	"fmt"

	"github.com/warrenmq/warren/broker/internal/engine"
)

type clientKey struct{ vhost, clientID string }

var errTakenOver = &engine.Error{Kind: engine.Forced, Text: "another connection has come with this client id"}

// takeOver gives c its client id, once the connection that had it has ended. refusal, if set, is
// why c's user may not take it from another user.
func (s *Server) takeOver(c *connection, refusal error) error {
	s.mu.Lock()
	former := s.clients[c.key]
	if former != nil && former.user != c.user && refusal != nil {
		s.mu.Unlock()
		return fmt.Errorf("another user is connected with this client id: %w", refusal)
	}
	if s.clients == nil {
		s.clients, s.spareIDs = map[clientKey]*connection{}, map[clientKey][]inFlightMessage{}
	}
	s.clients[c.key] = c
	s.mu.Unlock()
	if former != nil {
		former.Socket.Disconnect(errTakenOver)
		<-former.released
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !c.cleanStart {
		c.inFlight.expected = s.spareIDs[c.key]
	}
	delete(s.spareIDs, c.key)
	return nil
}

func (s *Server) release(c *connection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.clients[c.key] == c {
		delete(s.clients, c.key)
	}
	if spares := c.inFlight.spares(); len(spares) > 0 && len(s.spareIDs) < maxOfflineSessions {
		s.spareIDs[c.key] = spares
	}
	close(c.released)
}
