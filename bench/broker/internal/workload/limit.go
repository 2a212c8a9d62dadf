package workload

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"github.com/warrenmq/warren/bench/broker/internal/flow"
	"github.com/warrenmq/warren/bench/broker/internal/rawamqp"
	"github.com/warrenmq/warren/bench/broker/internal/report"
	"github.com/warrenmq/warren/bench/broker/internal/server"
)

// relayRate sends the traffic's frames through a plain TCP relay.
func relayRate(t *trial, figure report.Figure, tr traffic) error {
	f, err := tr.startRelayed(t)
	if err != nil {
		return err
	}
	return t.recordRuns(figure, f)
}

func (tr traffic) startRelayed(t *trial) (*flow.Flow, error) {
	relay, err := server.StartRelay(t.ctx, t.Dir)
	if err != nil {
		return nil, err
	}
	t.atEnd(relay.Close)
	f := flow.New(t.ctx, tr.shape(route{}))
	t.atEnd(f.Close)
	publisher, publisherErr := rawamqp.Relayed(relay.In).Publisher(rawamqp.Message{Key: t.name("0"), Size: tr.size}, false)
	consumer, consumerErr := rawamqp.Relayed(relay.Out).Consumer(nil, 0)
	if err := errors.Join(publisherErr, consumerErr); err != nil {
		return nil, err
	}
	f.AddPublisher(publisher)
	f.AddConsumer(consumer, 1)
	return f, nil
}

// syncRate writes and syncs as many bodies at a time as the traffic has in flight. It overwrites a
// file that is already on disk, which is the cheapest sync there is.
func syncRate(t *trial, figure report.Figure, tr traffic) error {
	const fileSize = 32 * mib
	path := filepath.Join(t.Dir, "sync")
	// O_DSYNC has each write end with an fdatasync.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|syscall.O_DSYNC, 0o600)
	if err != nil {
		return err
	}
	t.atEnd(func() error { return errors.Join(file.Close(), os.Remove(path)) })
	// Page by page: one large write would leave large folios, each synced whole.
	if err := preallocate(path, fileSize); err != nil {
		return err
	}
	batch, offset := make([]byte, tr.size*tr.inFlight), 0
	rand.Read(batch)
	write := func() error {
		offset = (offset + len(batch)) % (fileSize - len(batch))
		_, err := file.WriteAt(batch, int64(offset))
		return err
	}
	return t.repeat(func() error {
		stats, err := t.loop(write)
		t.record(figure, stats.Rate()*float64(tr.inFlight))
		return err
	})
}

func preallocate(path string, size int) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	page := make([]byte, os.Getpagesize())
	for written := 0; written < size && err == nil; written += len(page) {
		_, err = file.Write(page)
	}
	return errors.Join(err, file.Sync(), file.Close())
}
