package workload

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"github.com/warrenmq/warren/bench/broker/internal/flow"
	"github.com/warrenmq/warren/bench/broker/internal/raw"
	"github.com/warrenmq/warren/bench/broker/internal/server"
	"github.com/warrenmq/warren/bench/internal/report"
)

// relayRate sends the traffic's frames through a plain TCP relay.
func relayRate(t *trial, figure report.Figure, tr traffic) { t.recordRuns(figure, tr.startRelayed(t)) }

func (tr traffic) startRelayed(t *trial) *flow.Flow {
	relay, err := server.StartRelay(t.ctx)
	t.must(err)
	t.atEnd(relay.Close)
	f := flow.New(t.ctx, tr.shape(route{}))
	t.atEnd(f.Close)
	publisher, publisherErr := raw.Relayed(relay.In).Publisher(raw.Message{Key: t.name("0"), Size: tr.size}, false)
	consumer, consumerErr := raw.Relayed(relay.Out).Consumer(nil, 0)
	t.must(errors.Join(publisherErr, consumerErr))
	f.AddPublisher(publisher)
	f.AddConsumer(consumer, 1)
	return f
}

// syncRate writes and syncs as many bodies at a time as the traffic has in flight. It overwrites a
// file that is already on disk, which is the cheapest sync there is.
func syncRate(t *trial, figure report.Figure, tr traffic) {
	const fileSize = 32 * mib
	path := filepath.Join(t.Dir, "sync")
	// O_DSYNC has each write end with an fdatasync.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|syscall.O_DSYNC, 0o600)
	t.must(err)
	t.atEnd(func() error { return errors.Join(file.Close(), os.Remove(path)) })
	// Page by page: one large write would leave large folios, each synced whole.
	t.preallocate(path, fileSize)
	batch, offset := make([]byte, tr.size*tr.inFlight), 0
	rand.Read(batch)
	write := func() {
		offset = (offset + len(batch)) % (fileSize - len(batch))
		_, err := file.WriteAt(batch, int64(offset))
		t.must(err)
	}
	t.repeat(func() { t.record(figure, t.loop(write).Rate()*float64(tr.inFlight)) })
}

func (t *trial) preallocate(path string, size int) {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	t.must(err)
	page := make([]byte, os.Getpagesize())
	for written := 0; written < size && err == nil; written += len(page) {
		_, err = file.Write(page)
	}
	t.must(errors.Join(err, file.Sync(), file.Close()))
}
