package mqtt

import (
	"github.com/warrenmq/warren/broker/internal/engine"
)

type clientKey struct{ vhost, clientID string }

var errTakenOver = &engine.Error{Kind: engine.Forced, Text: "another connection has come with this client id"}

// takeOver makes c the holder of its client id, once the connection that held it has let go.
func (s *Server) takeOver(c *connection) {
	s.mu.Lock()
	if s.holders == nil {
		s.holders = map[clientKey]*connection{}
	}
	former := s.holders[c.key]
	s.holders[c.key] = c
	s.mu.Unlock()
	if former != nil {
		former.socket.Disconnect(errTakenOver)
		<-former.released
	}
}

func (s *Server) release(c *connection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.holders[c.key] == c {
		delete(s.holders, c.key)
	}
	close(c.released)
}
