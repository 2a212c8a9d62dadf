package engine

import (
	"errors"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
)

const transientMode = 1

func openOn(t *testing.T, fs *simfs.FS) *rig {
	t.Helper()
	r, err := openRig("", store.Options{FS: fs}, smallQuota)
	must(t, err)
	return r
}

func (r *rig) countFlagged(t *testing.T, queue string) (flagged int) {
	t.Helper()
	for _, m := range r.browseAll(t, queue, Selection{}, 2000) {
		if m.Redelivered {
			flagged++
		}
	}
	return flagged
}

// distrust does to a closed store what a recovery does.
func distrust(t *testing.T, fs *simfs.FS) {
	t.Helper()
	s, err := store.Open("", store.Options{FS: fs})
	must(t, err)
	s.DistrustDeliveries()
	must(t, s.Close())
}

func TestWhatAStopTakesFromOneConsumerGoesToNoOther(t *testing.T) {
	r := startRig(t)
	holder, _ := r.consumeInNewSession(t, "q", 3)
	must(t, r.session.Consume(Subscription{Queue: "q", NoAck: true}, func(*Consumer) {}))
	r.engine.Stop()
	holder.Close()
	fill(t, r.session, "", "q", message.Persistent, 1, 8)
	if ready, flagged := r.queue("q").Ready, r.countFlagged(t, "q"); ready != 4 || flagged != 3 {
		t.Errorf("%d messages are left and %d flagged, want 4 and 3", ready, flagged)
	}
}

func TestAHandoverWaitsForARequestThatHoldsAMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := simfs.New(1)
		r := openOn(t, fs)
		r.declare(t, "q", nil)
		fill(t, r.session, "", "q", transientMode, 1, 8)
		request, err := r.engine.ConnectForRequest(Identity{r.connection.account}, DefaultVhost)
		must(t, err)
		session, err := request.OpenSession(1, nil)
		must(t, err)
		_, err = session.Get("q", false, func(*Delivery, int64) {})
		must(t, err)
		time.AfterFunc(time.Second, session.Close)

		r.engine.Stop()
		r.connection.Close()
		r.engine.AwaitConnections()
		r.engine.Close()
		must(t, r.store.Close())
		r = openOn(t, fs)
		defer func() { must(t, r.close()) }()
		r.drainsInOrder(t, "q", 1)
	})
}

func TestACommitThatAStopInterruptsStillReachesAnImportersTransientQueue(t *testing.T) {
	const messages = 200
	fs := simfs.New(1)
	r := openOn(t, fs)
	importer := r.in(t, "importer")
	_, err := importer.connection.DeclareQueue(catalog.Queue{Name: "q"})
	must(t, errors.Join(err, r.engine.AddImport(guest, importer.importOf("q", r)), r.session.UseTransactions()))
	returned := publication("", "nowhere", message.Persistent, nil)
	returned.Mandatory = true
	_, _, err = r.session.Publish([]Publication{returned})
	must(t, err)
	fill(t, r.session, "amq.fanout", "", message.Persistent, messages, 1000)
	if err := r.session.Commit(func(*message.Message) { r.engine.Stop() }); !errors.Is(err, ErrShutdown) {
		t.Fatalf("the commit gives %v", err)
	}
	must(t, r.handOver())
	r = openOn(t, fs)
	defer func() { must(t, r.close()) }()
	r.in(t, "importer").drainsInOrder(t, "q", messages)
}

func TestARecoveryFlagsNothingAtALaterRestart(t *testing.T) {
	for name, end := range map[string]func(*rig, *simfs.FS){
		"planned": func(r *rig, _ *simfs.FS) { must(t, r.handOver()) },
		"crash":   func(r *rig, fs *simfs.FS) { fs.CutPower(); _ = r.close() }, // the store has failed
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				fs := simfs.New(1)
				r := openOn(t, fs)
				r.declare(t, "q", nil)
				r.publishDue(t, "q", 1, time.Now().Add(time.Hour).UnixMilli)
				must(t, r.handOver())
				distrust(t, fs)

				r = openOn(t, fs)
				time.Sleep(time.Minute)
				fill(t, r.session, "", "q", message.Persistent, 1500, 8)
				end(r, fs)
				time.Sleep(time.Hour)
				r = openOn(t, fs)
				defer func() { must(t, r.close()) }()
				time.Sleep(time.Minute)
				must(t, r.handOver())
				r = openOn(t, fs)
				if ready, flagged := r.queue("q").Ready, r.countFlagged(t, "q"); ready != 1501 || flagged > 0 {
					t.Errorf("%d of %d messages are flagged", flagged, ready)
				}
			})
		})
	}
}

func TestDelayedMessagesThatMayHaveBeenSentStayFlaggedWhenTheirBucketIsSplit(t *testing.T) {
	const messages, late = 7000, 2000
	synctest.Test(t, func(t *testing.T) {
		fs := simfs.New(1)
		r := openOn(t, fs)
		r.declare(t, "q", nil)
		// A split moves the first to arrive, so the late ones outlast the bucket that they were in.
		due := time.Now().Add(time.Hour)
		r.publishDue(t, "q", 300, due.UnixMilli)
		r.publishDue(t, "q", late, due.Add(time.Millisecond).UnixMilli)
		r.publishDue(t, "q", messages-late-300, due.UnixMilli)
		must(t, r.handOver())
		time.Sleep(2 * time.Hour)
		distrust(t, fs)
		// The stop comes after the split, while the late ones are still to be released.
		for r = openOn(t, fs); r.queue("q").Delayed >= late; {
			must(t, r.engine.Sync())
			runtime.Gosched() // on one processor the worker would otherwise wait to preempt this loop
		}
		must(t, r.handOver())
		r = openOn(t, fs)
		defer func() { must(t, r.close()) }()
		time.Sleep(time.Minute)
		if flagged := r.countFlagged(t, "q"); flagged != messages {
			t.Errorf("%d are flagged", flagged)
		}
	})
}
