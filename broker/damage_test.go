package broker_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/backupfile"
	"github.com/warrenmq/warren/internal/testenv"
)

func TestADamagedMessageIsSetAsideAndTheRestAreDelivered(t *testing.T) {
	for name, size := range map[string]int{"among small ones": 3000, "large": 100 << 10} {
		t.Run(name, func(t *testing.T) {
			const damaged = 7
			a, count := startApp(t), (1<<20)/size+20
			body := func(i int) []byte { return fmt.Appendf(nil, "payment %04d %*s", i, size+i, "") }
			a.queue("payments")
			for i := range count {
				a.publish("", "payments", amqp.Publishing{Body: body(i)})
			}
			var files []string
			testenv.Eventually(t, "the messages are in a backlog file", func() bool {
				log, _ := filepath.Glob(filepath.Join(a.broker.Config.DataDir, "*1.log"))
				files, _ = filepath.Glob(filepath.Join(a.broker.Config.DataDir, "*.backlog"))
				return len(files) > 0 && (len(log) == 0 || !strings.HasSuffix(log[0], "00000001.log"))
			})
			a.must(a.broker.Close())
			data, err := os.ReadFile(files[0])
			a.must(err)
			data[bytes.Index(data, body(damaged))+20] ^= 1
			a.must(os.WriteFile(files[0], data, 0o600))

			var log bytes.Buffer
			a.broker.Config.Logger = slog.New(slog.NewTextHandler(&log, nil))
			a.restart()
			backup, err := backupfile.Check(strings.NewReader(a.backUp()), func(*backupfile.Reader) {})
			a.must(err)
			a.equal("messages that a backup lacks", backup.Trailer.Damaged, int64(1))
			for i := range count {
				if i != damaged {
					d := a.take("payments")
					a.equal(fmt.Sprint("message ", i, " is intact"), bytes.Equal(d.Body, body(i)), true)
					a.must(d.Ack(false))
				}
			}
			a.sync()
			for range 2 {
				queue := a.callAPI(http.MethodGet, "queues/%2F/payments", "")
				a.equal(queue+" is empty", strings.Contains(queue, `"messages":0`) && strings.Contains(queue, `"message_bytes":0`), true)
				a.restart()
			}
			a.must(a.broker.Close())

			aside, _ := filepath.Glob(files[0] + ".*.damaged")
			a.equal("files set aside", len(aside), 1)
			data, err = os.ReadFile(aside[0])
			a.must(err)
			a.equal("it has the message", bytes.Contains(data, body(damaged)[:20]), true)
			for _, part := range []string{filepath.Base(aside[0]), fmt.Sprint("queue=payments priority=0 message=", damaged+1)} {
				a.equal("the log has "+part, strings.Contains(log.String(), part), true)
			}
		})
	}
}
