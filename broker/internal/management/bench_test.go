package management_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/internal/brokertest"
)

// BenchmarkListQueues lists many queues while a client publishes to their vhost, and reports its longest wait for a confirm.
func BenchmarkListQueues(b *testing.B) {
	for _, queues := range []int{10_000, 100_000} {
		running := brokertest.Start(b)
		var file strings.Builder
		for i := range queues {
			fmt.Fprintf(&file, `{"name": "queue-%d"},`, i)
		}
		running.API().Do(http.MethodPost, "/definitions/%2F", `{"queues": [`+file.String()+`{"name": "busy", "arguments": {"x-max-length": 1}}]}`)
		for _, c := range [][2]string{{"whole", ""}, {"columns", "?columns=name,messages"}, {"page", "?page=1&sort=messages"}} {
			b.Run(fmt.Sprint(queues, "/", c[0]), func(b *testing.B) {
				defer publishMeanwhile(b, running.Channel())()
				for b.Loop() {
					response, err := http.DefaultClient.Do(running.API().Request(http.MethodGet, "/queues"+c[1], ""))
					must(b, err)
					must(b, only(io.Copy(io.Discard, response.Body)))
					must(b, response.Body.Close())
				}
			})
		}
		must(b, running.Close())
	}
}

func publishMeanwhile(b *testing.B, ch *amqp.Channel) (stop func()) {
	must(b, ch.Confirm(false))
	var publisher sync.WaitGroup
	var stopped atomic.Bool
	var longest time.Duration
	publisher.Go(func() {
		for !stopped.Load() {
			start := time.Now()
			if confirm, err := ch.PublishWithDeferredConfirm("", "busy", false, false, amqp.Publishing{}); err != nil || !confirm.Wait() {
				b.Error("a publish failed:", err)
				return
			}
			longest = max(longest, time.Since(start))
		}
	})
	return func() {
		stopped.Store(true)
		publisher.Wait()
		b.ReportMetric(longest.Seconds()*1000, "ms-longest-confirm")
	}
}
