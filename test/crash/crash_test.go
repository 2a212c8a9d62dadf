// Package crash kills a real broker process under load, again and again, and checks what it kept.
// SIGKILL spares the page cache, so power loss is left to the simulations in the store and the engine.
package crash

import (
	"flag"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"

	"github.com/warrenmq/warren/internal/testenv"
)

var (
	kills = flag.Int("kills", 3, "how often to kill the broker")
	serve = flag.String("serve", "", "be the broker, on this data folder")
)

func TestMain(m *testing.M) {
	if flag.Parse(); *serve == "" {
		os.Exit(m.Run())
	}
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	b, err := broker.Open(broker.Config{DataDir: *serve, AMQP: "127.0.0.1:0", Logger: logger})
	if err != nil {
		logger.Error("opening the broker", "error", err)
		os.Exit(1)
	}
	fmt.Println("amqp://guest:guest@" + b.Addr("amqp"))
	_, _ = io.Copy(io.Discard, os.Stdin) // ends if the test dies first
}

func TestNoConfirmedMessageIsLostOrReorderedByAKill(t *testing.T) {
	data := t.TempDir()
	random, books := rand.New(rand.NewPCG(1, 2)), newLedgers()
	for round := range *kills {
		process := startBroker(t, data)
		books.declare(t, process)
		load := books.startLoad(t, process)
		target := books.confirmed() + 200 + random.Int64N(8000)
		testenv.Eventually(t, fmt.Sprint("more is confirmed in round ", round), func() bool { return books.confirmed() >= target })
		process.kill()
		load.Wait()
		// Every so often the queues are left to grow, and the next kill meets a backlog.
		if round%5 == 1 || round == *kills-1 {
			process = startBroker(t, data)
			books.audit(t, process)
			process.kill()
		}
	}
	t.Logf("%d kills under load, %d confirms", *kills, books.confirmed())
}

type brokerProcess struct {
	url  string
	kill func()
}

func startBroker(t *testing.T, data string) *brokerProcess {
	t.Helper()
	command := exec.Command(os.Args[0], "-serve", data)
	command.Stderr = t.Output()
	output, err := command.StdoutPipe()
	testenv.Must(t, err)
	_, err = command.StdinPipe()
	testenv.Must(t, err)
	testenv.Must(t, command.Start())
	p := &brokerProcess{kill: sync.OnceFunc(func() {
		_ = command.Process.Kill()
		_ = command.Wait() // reports the signal
	})}
	t.Cleanup(p.kill)
	if _, err := fmt.Fscanln(output, &p.url); err != nil {
		t.Fatalf("the broker did not start: %v", err)
	}
	return p
}

func (p *brokerProcess) channel(t *testing.T) *amqp.Channel {
	t.Helper()
	conn, err := amqp.Dial(p.url)
	testenv.Must(t, err)
	ch, err := conn.Channel()
	testenv.Must(t, err)
	return ch
}
