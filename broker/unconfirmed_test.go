package broker

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/internal/store/simfs"
)

func TestAChannelShowsTheConfirmsThatWaitForTheSync(t *testing.T) {
	fs, holding, released := simfs.New(1), new(atomic.Bool), make(chan struct{})
	fs.Intercept(func(op simfs.Op) error {
		if op.Kind == simfs.Sync && holding.Load() {
			<-released
		}
		return nil
	})
	b := openBench(t, Config{}, fs)
	b.do(putQueue)
	ch := b.client091()
	b.must(ch.Confirm(false))
	release := sync.OnceFunc(func() { close(released) })
	defer release()
	expect := func(want string) {
		for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(time.Millisecond) {
			if got := b.do("GET channels?columns=messages_unconfirmed"); got == `[{"messages_unconfirmed":`+want+`}]` {
				return
			} else if time.Now().After(deadline) {
				t.Fatalf("got %s, want %s", got, want)
			}
		}
	}
	holding.Store(true)
	for range 3 {
		b.must(ch.Publish("", "q", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent}))
	}
	expect("3")
	// This one needs no sync, but confirms go out in order.
	b.must(ch.Publish("", "nowhere", false, false, amqp.Publishing{}))
	expect("4")
	release()
	expect("0")
}
