package broker

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/internal/store/simfs"
	"github.com/warrenmq/warren/internal/testenv"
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
		testenv.Await(t, func() error {
			if got := b.do("GET channels?columns=messages_unconfirmed"); got != `[{"messages_unconfirmed":`+want+`}]` {
				return fmt.Errorf("got %s, want %s", got, want)
			}
			return nil
		})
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
