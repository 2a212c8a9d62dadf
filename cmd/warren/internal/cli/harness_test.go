package cli_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/cmd/warren/internal/cli"
	"github.com/warrenmq/warren/internal/testenv"
)

const (
	samples = "../../../../config/samples"
	anyPort = "127.0.0.1:0"
)

// TestMain keeps the tests from any broker or cluster of whoever runs them.
func TestMain(m *testing.M) {
	os.Unsetenv("WARREN_URL")
	os.Unsetenv("BROWSER")
	os.Unsetenv("KUBERNETES_SERVICE_HOST")
	os.Setenv("KUBECONFIG", os.DevNull)
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type result struct {
	*testing.T
	code           int
	stdout, stderr string
}

func warren(t *testing.T, args ...string) result { return pipe(t, "", args...) }

func pipe(t *testing.T, stdin string, args ...string) result {
	var stdout, stderr strings.Builder
	code := cli.Run(t.Context(), append([]string{"warren"}, args...), strings.NewReader(stdin), &stdout, &stderr)
	return result{t, code, stdout.String(), stderr.String()}
}

// exits checks the exit code, and that the output has each of the texts.
func (r result) exits(code int, texts ...string) result {
	r.Helper()
	if r.code != code {
		r.Fatalf("the exit code is %d, want %d:\n%s%s", r.code, code, r.stdout, r.stderr)
	}
	for _, text := range texts {
		if !strings.Contains(r.stdout+r.stderr, text) {
			r.Errorf("the output lacks %q:\n%s%s", text, r.stdout, r.stderr)
		}
	}
	return r
}

func (r result) prints(want string) {
	r.Helper()
	if want = strings.TrimPrefix(want, "\n"); r.stdout != want {
		r.Errorf("got:\n%s%s\nwant:\n%s", r.stdout, r.stderr, want)
	}
}

func (r result) decode(into any) {
	r.Helper()
	if err := json.Unmarshal([]byte(r.stdout), into); err != nil {
		r.Fatalf("%v in:\n%s%s", err, r.stdout, r.stderr)
	}
}

// resources turns lines of "KIND NAME SPEC" into manifests. Each takes two lines, so the nth is on line 2n-1.
func resources(lines ...string) string {
	var out strings.Builder
	for _, line := range lines {
		parts := append(strings.SplitN(line, " ", 3), "")
		fmt.Fprintf(&out, "{apiVersion: warrenmq.io/v1beta1, kind: %s, metadata: {name: %s}, spec: {%s}}\n---\n", parts[0], parts[1], parts[2])
	}
	return out.String()
}

func save(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// live is a running broker, and a channel in confirm mode to it.
type live struct {
	*testing.T
	*amqp.Channel
	uri, url string
}

func dial(t *testing.T, uri, url string) *live {
	t.Helper()
	conn, err := amqp.Dial(uri)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	channel, err := conn.Channel()
	must(t, err)
	must(t, channel.Confirm(false))
	return &live{t, channel, uri, url}
}

func startBroker(t *testing.T) *live {
	t.Helper()
	b, err := broker.Open(broker.Config{DataDir: t.TempDir(), AMQP: anyPort, HTTP: anyPort, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	return dial(t, "amqp://"+b.Addr("amqp"), "http://"+b.Addr("http"))
}

func (b *live) warren(args ...string) result { return warren(b.T, append(args, "--url", b.url)...) }

func (b *live) queue(name string, args amqp.Table) {
	b.Helper()
	_, err := b.QueueDeclare(name, true, false, false, false, args)
	must(b.T, err)
}

func (b *live) send(exchange, key string, message amqp.Publishing) {
	b.Helper()
	confirmation, err := b.PublishWithDeferredConfirm(exchange, key, false, false, message)
	must(b.T, err)
	confirmation.Wait()
}

func (b *live) fill(queue string, bodies ...string) {
	b.Helper()
	for _, body := range bodies {
		b.send("", queue, amqp.Publishing{Body: []byte(body)})
	}
}

func (b *live) drain(queue string) (all []amqp.Delivery) {
	b.Helper()
	for {
		delivery, found, err := b.Get(queue, true)
		if must(b.T, err); !found {
			return all
		}
		all = append(all, delivery)
	}
}

// had checks a queue's bodies, with spaces between them, and empties it.
func (b *live) had(queue, want string) {
	b.Helper()
	var bodies []string
	for _, delivery := range b.drain(queue) {
		bodies = append(bodies, string(delivery.Body))
	}
	if got := strings.Join(bodies, " "); got != want {
		b.Errorf("queue %s had %q, want %q", queue, got, want)
	}
}

// call uses the management API as guest, and gives the status and the reply.
func (b *live) call(method, path, body string) (int, string) {
	b.Helper()
	request, err := http.NewRequestWithContext(b.Context(), method, b.url+"/api/"+path, strings.NewReader(body))
	must(b.T, err)
	request.SetBasicAuth("guest", "guest")
	response, err := http.DefaultClient.Do(request)
	must(b.T, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	must(b.T, err)
	return response.StatusCode, string(reply)
}

// transcript is the output of a command that is still running.
type transcript struct {
	mu   sync.Mutex // guards text
	text strings.Builder
}

func (o *transcript) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(data)
}

func (o *transcript) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// startDev runs warren dev until the test ends.
func startDev(t *testing.T, path string) (*live, *transcript) {
	t.Helper()
	ctx, stop := context.WithCancel(context.Background())
	out, exit := &transcript{}, make(chan int, 1)
	go func() {
		exit <- cli.Run(ctx, []string{"warren", "dev", "-f", path, "--amqp", anyPort, "--http", anyPort, "-o", "json"}, nil, out, out)
	}()
	t.Cleanup(func() {
		if stop(); <-exit != 0 {
			t.Errorf("dev failed:\n%s", out)
		}
	})
	var event struct{ AMQP, HTTP string }
	testenv.Eventually(t, "dev is ready", func() bool {
		for line := range strings.Lines(out.String()) {
			_ = json.Unmarshal([]byte(line), &event) // findings are not JSON
		}
		return event.AMQP != "" || len(exit) > 0
	})
	return dial(t, event.AMQP, event.HTTP), out
}
