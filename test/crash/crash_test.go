// Package crash kills a real broker process under load, again and again, and checks what it kept.
// SIGKILL spares the page cache, so power loss is left to the simulations in the store and the engine.
package crash

import (
	"bufio"
	"encoding/json"
	"flag"
	"io"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

var kills = flag.Int("kills", 3, "how often to kill the broker")

const patience = 60 * time.Second

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestNoConfirmedMessageIsLostOrReorderedByAKill(t *testing.T) {
	program, data := filepath.Join(t.TempDir(), "warren-broker"), t.TempDir()
	if output, err := exec.Command("go", "build", "-o", program, "../../cmd/warren-broker").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	random, books := rand.New(rand.NewPCG(1, 2)), newLedgers()
	for round := range *kills {
		process := startBroker(t, program, data)
		books.declare(t, process)
		load := books.startLoad(t, process)
		for target, deadline := books.confirmed()+200+random.Int64N(8000), time.Now().Add(patience); books.confirmed() < target; {
			if time.Sleep(time.Millisecond); time.Now().After(deadline) {
				t.Fatalf("round %d: the confirms have stopped", round)
			}
		}
		process.kill()
		load.Wait()
		// Every so often the queues are left to grow, and the next kill meets a backlog.
		if round%5 == 1 || round == *kills-1 {
			process = startBroker(t, program, data)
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

func startBroker(t *testing.T, program, data string) *brokerProcess {
	t.Helper()
	command := exec.Command(program, "--data-dir", data, "--amqp", "127.0.0.1:0", "--log-format", "json",
		"--http", "", "--metrics", "")
	log, err := command.StderrPipe()
	must(t, err)
	must(t, command.Start())
	p := &brokerProcess{kill: sync.OnceFunc(func() {
		_ = command.Process.Kill()
		_ = command.Wait() // reports the signal
	})}
	t.Cleanup(p.kill)
	var said []string
	for lines := bufio.NewScanner(log); lines.Scan(); said = append(said, lines.Text()) {
		var line struct{ Listener, Address string }
		if json.Unmarshal(lines.Bytes(), &line) == nil && line.Listener == "amqp" {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			p.url = "amqp://guest:guest@" + line.Address
			return p
		}
	}
	t.Fatalf("the broker did not start:\n%s", strings.Join(said, "\n"))
	return nil
}

func (p *brokerProcess) channel(t *testing.T) *amqp.Channel {
	t.Helper()
	conn, err := amqp.Dial(p.url)
	must(t, err)
	ch, err := conn.Channel()
	must(t, err)
	return ch
}
