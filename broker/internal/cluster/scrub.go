package cluster

import (
	"io"
	"time"
)

const scrubInterval = 24 * time.Hour

// scrub reads all files after a start and then daily, so that damage is found while the other
// copies are still sound. Damage fails the store.
func (s *raftNode) scrub() error {
	select {
	case err := <-s.scrubbing:
		s.scrubbing, s.scrubbed = nil, time.Now()
		if err != nil {
			s.config.Logger.Warn("the files could not be checked", "error", err)
		}
	default:
	}
	if s.scrubbing != nil || s.state.isOnlyVoter() || !s.scrubbed.IsZero() && time.Since(s.scrubbed) < scrubInterval {
		return nil
	}
	done := make(chan error, 1)
	s.scrubbing = done
	snapshot, err := s.log.ReplicatedLog.Snapshot()
	if err != nil {
		done <- err
		return s.log.Err()
	}
	s.running.Go(func() {
		defer snapshot.Close()
		done <- snapshot.Send(io.Discard)
	})
	return nil
}
