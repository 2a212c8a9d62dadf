package engine

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
	"github.com/warrenmq/warren/internal/arguments"
)

func TestAReleaseOfRetriesLeavesThoseThatComeBackMeanwhile(t *testing.T) {
	const messages = queue.MaxScanMessages + 500
	synctest.Test(t, func(t *testing.T) {
		r := startRigOn(t, store.Options{FS: simfs.New(1)})
		r.declare(t, "q", fields{arguments.RetryType: arguments.RetryAll, arguments.RetryMin: 3_600_000})
		fill(t, r.session, "", "q", message.Persistent, messages, 10)
		must(t, r.session.Consume(Subscription{Queue: "q"}, func(*Consumer) {}))
		var released int64
		for selection, more := (Selection{Retrying: new(true)}), true; more && released <= messages; more = selection.Cursor != "" {
			time.Sleep(time.Second)
			must(t, r.session.Settle(Settlement{Multiple: true, Disposition: Requeue}))
			step, err := r.connection.ReleaseDelayed("q", selection, math.MaxInt64)
			must(t, err)
			released, selection.Cursor = released+step.Sent, step.Next
		}
		if released != messages {
			t.Errorf("%d of %d were released", released, messages)
		}
	})
}

func TestACopyOfDelayedMessagesSendsNoneTwiceWhenTheirTimeNears(t *testing.T) {
	const messages = 8000
	synctest.Test(t, func(t *testing.T) {
		r := startRigOn(t, store.Options{FS: simfs.New(1)})
		r.declare(t, "q", nil)
		r.declare(t, "to", nil)
		due, n := time.Now().Add(time.Hour), int64(0)
		r.publishDue(t, "q", messages, func() int64 { n++; return due.UnixMilli() + n*7919%2000 })
		transfer := Transfer{Selection: Selection{Delayed: true}, To: Destination{Queue: new("to")}, Copy: true, Limit: 2 * messages}
		var sent int64
		for more := true; more; more = transfer.Cursor != "" {
			step, err := r.connection.Transfer("q", transfer)
			if sent > 0 && KindOf(err) == Precondition {
				break
			}
			must(t, err)
			sent, transfer.Cursor = sent+step.Sent, step.Next
			time.Sleep(time.Until(due.Add(-10 * time.Millisecond)))
		}
		if sent > messages {
			t.Errorf("%d copies of %d messages", sent, messages)
		}
	})
}
