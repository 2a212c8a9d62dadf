package store

import (
	"encoding/binary"

	"github.com/warrenmq/warren/broker/internal/store/format"
)

// ownerKey is in the catalog once an owner has taken over the store, and so marks messages as delivered before it
// sends them. Its value is empty while that owner runs, and the ID of a queue once it has handed over.
const ownerKey = "owner"

// CanHandOver reports whether every node that may open the store next knows of handovers.
func (s *Store) CanHandOver() bool { return s.Format() > format.First }

// HandOver is an owner's last change. The next start then ends no temporary queue and no transient message,
// and finds the notes as Handover. It needs CanHandOver.
func (t Tx) HandOver(notes *Queue) { t.Put(ownerKey, binary.AppendUvarint(nil, notes.id)) }

// Handover gives the notes of the last owner, or nil if that did not hand over.
func (s *Store) Handover() *Queue {
	s.mu.Lock()
	defer s.mu.Unlock()
	id, _ := binary.Uvarint(s.catalog[ownerKey])
	return s.queues[id]
}

// TakeOver ends a handover, so that the next start without one is as after a crash. Even then only what MarkDelivered
// has covered counts as sent, so the owner must send no stored message before its mark is as safe as the message.
func (t Tx) TakeOver() {
	if t.s.CanHandOver() {
		t.Put(ownerKey, nil)
	}
}

// DistrustDeliveries is for a log that may lack its end. Every message counts as sent, and what is transient ends.
func (s *Store) DistrustDeliveries() {
	tx := s.Begin()
	tx.Delete(ownerKey)
	tx.End()
	s.logRestart(true)
}

// logRestart records a start that follows no handover, so that a replay ends the same queues and messages at the same point.
func (s *Store) logRestart(crashed bool) {
	if len(s.queues) == 0 {
		return
	}
	defer s.Begin().End()
	s.mu.Lock()
	defer s.mu.Unlock()
	if handover, marksAhead := s.catalog[ownerKey]; len(handover) == 0 {
		allSent := crashed && !marksAhead
		s.logNumbers(format.RecordRestart, format.Bit(allSent))
		s.restart(allSent)
	}
}
