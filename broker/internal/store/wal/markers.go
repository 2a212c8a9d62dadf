package wal

import (
	"errors"

	"github.com/warrenmq/warren/broker/internal/store/datadir"
	"github.com/warrenmq/warren/broker/internal/store/format"
)

// After a crash, a log that has lost its end looks whole, or only torn. Three markers tell how far it
// really went: the synced mark, a trailer in the log itself, and the clean-shutdown marker. The first two
// are never synced, since an old one is only less evidence.

func marker(last format.Index) []byte { return format.FileHeader{Number: uint64(last)}.Encode() }

// WriteSyncedMark notes, in a file beside the log, the last batch that was synced.
func (l *Log) WriteSyncedMark(last format.Index) (err error) {
	if l.syncedMark == nil {
		if l.syncedMark, err = l.config.Dir.Create(datadir.SyncedMark); err != nil {
			return err
		}
	}
	_, err = l.syncedMark.WriteAt(marker(last), 0)
	return unlessFull(err)
}

// ReadSyncedMark gives zero if the mark is missing or torn.
func (l *Log) ReadSyncedMark() (format.Index, error) {
	last, err := l.readMarker(datadir.SyncedMark)
	if datadir.IsDamage(err) || errors.Is(err, format.ErrNewer) {
		return 0, nil
	}
	return last, err
}

// WriteSyncedTrailer shows in the log itself that its last batch was synced. It is for a quiet log,
// where no next batch shows that.
func (l *Log) WriteSyncedTrailer() error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if l.marked || l.next == l.active.First {
		return nil
	}
	l.marked = true
	return unlessFull(l.writeTrailer(format.HeaderSynced))
}

// WriteCleanShutdown leaves only bytes that a checksum covers, and a marker of where the log ends.
// Nothing else may be using the log.
func (l *Log) WriteCleanShutdown() error {
	if err := l.truncateFile(l.endOffset()); err != nil {
		return err
	}
	if err := l.config.Dir.RemoveIfExists(datadir.SyncedMark); err != nil {
		return err
	}
	return l.config.Dir.Replace(datadir.CleanShutdown, marker(l.next-1))
}

// ReadCleanShutdown gives the last batch before a clean shutdown.
func (l *Log) ReadCleanShutdown() (format.Index, error) { return l.readMarker(datadir.CleanShutdown) }

func (l *Log) readMarker(name string) (format.Index, error) {
	data, err := l.config.Dir.ReadFile(name)
	if err != nil {
		return 0, err
	}
	header, err := l.config.Dir.ParseHeader(name, data)
	return format.Index(header.Number), err
}
