package integration_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/cmd/warren/internal/cli"
	"github.com/warrenmq/warren/internal/testenv"
)

var (
	liveMessages = flag.Int("messages", 6000, "how many messages a live migration moves")
	serve        = flag.String("serve", "", "be a broker, as DATA_DIR,AMQP_ADDRESS,HTTP_ADDRESS")
)

// killerVariable names a process that kills the RabbitMQ at a SIGHUP, and starts it again.
const killerVariable = "WARREN_TEST_RABBITMQ_KILLER"

func TestMain(m *testing.M) {
	if flag.Parse(); *serve == "" {
		os.Exit(m.Run())
	}
	parts := strings.Split(*serve, ",")
	if _, err := broker.Open(broker.Config{DataDir: parts[0], AMQP: parts[1], HTTP: parts[2], Logger: slog.New(slog.DiscardHandler)}); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	fmt.Println("ready")
	_, _ = io.Copy(io.Discard, os.Stdin) // ends if the test dies first
}

// lastingAddress stays below the ports that the system hands out, so that it is still free after a kill.
func lastingAddress(t *testing.T) (address string) {
	testenv.Eventually(t, "a port is free", func() bool {
		address = fmt.Sprint("127.0.0.1:", 9000+rand.IntN(3000))
		l, err := net.Listen("tcp", address)
		return err == nil && l.Close() == nil
	})
	return address
}

// startKillableWarren also gives a function that kills the broker with SIGKILL, and starts it again.
func startKillableWarren(t *testing.T) (server, func()) {
	data, amqpAddress, httpAddress := t.TempDir(), lastingAddress(t), lastingAddress(t)
	var kill func()
	start := func() {
		command := exec.Command(os.Args[0], "-serve", data+","+amqpAddress+","+httpAddress)
		output, err := command.StdoutPipe()
		must(t, err)
		_, err = command.StdinPipe()
		must(t, err)
		must(t, command.Start())
		kill = sync.OnceFunc(func() { _, _ = command.Process.Kill(), command.Wait() })
		t.Cleanup(kill)
		var word string
		if _, _ = fmt.Fscan(output, &word); word != "ready" {
			rest, _ := io.ReadAll(output)
			t.Fatalf("the broker did not start: %s%s", word, rest)
		}
	}
	start()
	return server{"amqp://guest:guest@" + amqpAddress, "http://guest:guest@" + httpAddress}, func() { kill(); start() }
}

func killableOldBroker(t *testing.T) (server, func()) {
	if os.Getenv(rabbitVariable) == "" {
		return startKillableWarren(t)
	}
	pid, err := strconv.Atoi(os.Getenv(killerVariable))
	if err != nil {
		t.Skipf("this RabbitMQ cannot be killed, as %s is not set; use make test-rabbitmq", killerVariable)
	}
	old := oldBroker(t)
	return old, func() {
		killer, err := os.FindProcess(pid)
		must(t, err)
		conn, err := amqp.Dial(old.amqp)
		must(t, err)
		closed := conn.NotifyClose(make(chan *amqp.Error, 1))
		must(t, killer.Signal(syscall.SIGHUP))
		_ = testenv.Receive(t, closed)
	}
}

// valve relays AMQP from the old broker up to a number of bytes, so that a migration cannot end before it is interrupted.
type valve struct {
	net.Listener
	passed, limit atomic.Int64
}

func newValve(t *testing.T, to server) *valve {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	v := &valve{Listener: listener}
	_, address, _ := strings.Cut(to.amqp, "@")
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far, err := net.Dial("tcp", address)
			if err != nil {
				near.Close()
				continue
			}
			go func() { _, _ = io.Copy(far, near); far.Close() }()
			go func() { v.pass(t, near, far); near.Close() }()
		}
	}()
	return v
}

func (v *valve) pass(t *testing.T, to io.Writer, from io.Reader) {
	for buffer := make([]byte, 8<<10); ; {
		n, err := from.Read(buffer)
		closed := testenv.Poll(t.Context(), func() error {
			if v.passed.Load() >= v.limit.Load() {
				return io.ErrShortWrite
			}
			return nil
		})
		v.passed.Add(int64(n))
		if _, failed := to.Write(buffer[:n]); err != nil || closed != nil || failed != nil {
			return
		}
	}
}

func (s server) channel(t *testing.T, vhost string) *amqp.Channel {
	conn, err := amqp.Dial(s.amqp + "/" + url.PathEscape(vhost))
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	channel, err := conn.Channel()
	must(t, err)
	return channel
}

func TestALiveMigrationLosesNothingWhenBothBrokersAreKilled(t *testing.T) {
	const vhost, bodyBytes = "live shop", 1000
	types := []string{"classic", "quorum"}
	old, killOld := killableOldBroker(t)
	target, killTarget := startKillableWarren(t)
	old.definitions(t, http.MethodPost, []byte(`{"vhosts": [{"name": "live shop"}],
		"users": [{"name": "live app", "password": "secret", "tags": ""}],
		"permissions": [{"vhost": "live shop", "user": "live app", "configure": "", "write": ".*", "read": ".*"},
			{"vhost": "live shop", "user": "guest", "configure": ".*", "write": ".*", "read": ".*"}]}`))
	t.Cleanup(func() {
		if os.Getenv(rabbitVariable) != "" {
			old.call(t, http.MethodDelete, "vhosts/"+vhost, nil)
			old.call(t, http.MethodDelete, "users/live app", nil)
		}
	})
	asApp := func(s server) server {
		return server{amqp: strings.Replace(s.amqp, "guest:guest", "live%20app:secret", 1)}
	}
	admin, app, each := old.channel(t, vhost), asApp(old).channel(t, vhost), *liveMessages/len(types)
	must(t, app.Confirm(false))
	for _, name := range types {
		_, err := admin.QueueDeclare(name, true, false, false, false, amqp.Table{"x-queue-type": name})
		must(t, err)
		must(t, admin.QueueBind(name, name+".*", "amq.topic", false, nil))
		var confirms []*amqp.DeferredConfirmation
		for n := range each {
			confirm, err := app.PublishWithDeferredConfirm("amq.topic", fmt.Sprint(name, ".", n), true, false, amqp.Publishing{
				DeliveryMode: amqp.Persistent, UserId: "live app", Headers: amqp.Table{"n": int32(n)}, Body: fmt.Appendf(nil, "%0*d", bodyBytes, n),
			})
			must(t, err)
			confirms = append(confirms, confirm)
		}
		for _, confirm := range confirms {
			if !confirm.Wait() {
				t.Fatal("the old broker refused a message")
			}
		}
	}

	v, ended := newValve(t, old), make(chan int, 1)
	var stdout strings.Builder
	go func() {
		args := []string{"warren", "migrate", "--from", old.http, "--from-amqp", "amqp://" + v.Addr().String(), "--url", target.http, "--vhost", vhost, "-o", "json"}
		ended <- cli.Run(t.Context(), args, nil, &stdout, t.Output())
	}()
	total := int64(*liveMessages * bodyBytes)
	for i, kill := range []func(){killTarget, killOld} {
		at := total * int64(i+1) / 3
		v.limit.Store(at + total/5)
		testenv.Eventually(t, "a third more has gone through", func() bool { return v.passed.Load() >= at })
		kill()
	}
	v.limit.Store(100 * total)
	if code := <-ended; code != 0 {
		t.Fatalf("warren migrate ended with %d:\n%s", code, &stdout)
	}

	var report struct {
		Queues []struct {
			Name                  string
			Moved, Left, OnWarren int
		}
	}
	must(t, json.Unmarshal([]byte(stdout.String()), &report))
	if len(report.Queues) != len(types) {
		t.Fatalf("the report is %s", &stdout)
	}
	for _, q := range report.Queues {
		if left, err := old.channel(t, vhost).QueueDeclarePassive(q.Name, true, false, false, false, nil); err != nil || left.Messages+q.Left > 0 || q.Moved < each {
			t.Errorf("the report has %+v, and the old broker %+v, %v", q, left, err)
		}
		deliveries, err := asApp(target).channel(t, vhost).Consume(q.Name, "", true, false, false, false, nil)
		must(t, err)
		next := 0
		for range q.OnWarren {
			d := testenv.Receive(t, deliveries)
			n := int(d.Headers["n"].(int32))
			if n > next || d.Exchange != "amq.topic" || d.RoutingKey != fmt.Sprint(q.Name, ".", n) || d.UserId != "live app" || string(d.Body) != fmt.Sprintf("%0*d", bodyBytes, n) {
				t.Fatalf("in the place of message %d, queue %s has %d, from %q with the key %q", next, q.Name, n, d.Exchange, d.RoutingKey)
			}
			next = max(next, n+1)
		}
		if next != each {
			t.Errorf("queue %s has %d of its %d messages", q.Name, next, each)
		}
		t.Logf("queue %s has its %d messages in order, and %d second copies", q.Name, next, q.OnWarren-next)
	}
}
