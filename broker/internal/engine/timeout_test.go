package engine

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
	"github.com/warrenmq/warren/internal/arguments"
)

func TestAConsumerOnProbationNeedsNoTimerAndIsServedOnceTheOthersHaveLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRigOn(t, store.Options{FS: simfs.New(1)})
		r.declare(t, "q", fields{arguments.ConsumerTimeout: 1000})
		fill(t, r.session, "", "q", message.Persistent, 1, 4)
		must(t, r.session.Consume(Subscription{Queue: "q", Tag: "stuck"}, func(*Consumer) {}))
		must(t, r.session.Consume(Subscription{Queue: "q", Tag: "healthy", NoAck: true}, func(*Consumer) {}))
		time.Sleep(time.Minute)
		must(t, r.connection.run(func(v *vhost) error {
			if v.router.Queue("q").Value.timer.at != 0 {
				t.Error("the queue's timer still runs")
			}
			return nil
		}))
		r.session.Cancel("healthy")
		fill(t, r.session, "", "q", message.Persistent, 1, 4)
		if synctest.Wait(); r.queue("q").Unacked != 1 {
			t.Error("it gets no message")
		}
	})
}
