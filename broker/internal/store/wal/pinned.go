package wal

import (
	"sync"

	"github.com/warrenmq/warren/broker/internal/store/disk"
)

// Pinned gives a log that is only for ReadAt and Locate. It has what is written now, in the files that open gives it,
// and shares nothing with this one. It takes Config.Mu.
func (l *Log) Pinned(open func(name string) (disk.File, error)) (pinned *Log, err error) {
	pinned = New(Config{Dir: l.config.Dir, Mu: new(sync.Mutex)})
	l.config.Mu.Lock()
	for _, seg := range l.segments {
		pinned.segments = append(pinned.segments, new(*seg))
	}
	l.config.Mu.Unlock()
	for _, seg := range pinned.segments {
		if seg.file, err = open(seg.Name()); err != nil {
			return nil, err
		}
	}
	return pinned, nil
}
