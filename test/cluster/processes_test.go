package cluster

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

func build(t *testing.T, flags ...string) string {
	binary := filepath.Join(t.TempDir(), "warren-broker")
	words := slices.Concat([]string{"build", "-o", binary}, flags, []string{"../../cmd/warren-broker"})
	if output, err := exec.Command("go", words...).CombinedOutput(); err != nil {
		t.Fatalf("building the broker: %v\n%s", err, output)
	}
	return binary
}

// process is a node that runs as a program of its own, on loopback.
type process struct {
	t                         *testing.T
	name, binary, dataDir     string
	amqp, http, metrics, peer string
	flags                     []string
	running                   *exec.Cmd
}

type processes []*process

// newProcesses starts none.
func newProcesses(t *testing.T, binary string, size int, flags ...string) (all processes) {
	var peers []string
	for i := range size {
		p := &process{
			t: t, name: fmt.Sprint(i), binary: binary, dataDir: filepath.Join(t.TempDir(), "data"),
			amqp: freeAddress(t), http: freeAddress(t), metrics: freeAddress(t), peer: freeAddress(t),
		}
		all, peers = append(all, p), append(peers, p.name+"="+p.peer)
		t.Cleanup(p.close)
	}
	secret := writeFile(t, "a secret of these processes")
	for _, p := range all {
		p.flags = append([]string{"--node", p.name, "--peers", strings.Join(peers, ","), "--peer-secret", secret}, flags...)
	}
	return all
}

func (p *process) start() {
	log, err := os.OpenFile(p.dataDir+".txt", os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	testenv.Must(p.t, err)
	defer log.Close()
	own := []string{"--data-dir", p.dataDir, "--amqp", p.amqp, "--http", p.http, "--metrics", p.metrics, "--mqtt", "", "--stomp", ""}
	p.running = exec.Command(p.binary, append(own, p.flags...)...)
	p.running.Stderr = log
	testenv.Must(p.t, p.running.Start())
}

// stop fails the test if the process had ended by itself, or does not stop cleanly.
func (p *process) stop() {
	p.t.Helper()
	testenv.Must(p.t, p.running.Process.Signal(syscall.SIGTERM))
	testenv.Must(p.t, p.running.Wait())
	p.running = nil
}

func (p *process) wipe() {
	p.stop()
	testenv.Must(p.t, os.RemoveAll(p.dataDir))
}

func (p *process) close() {
	if p.running != nil {
		_, _ = p.running.Process.Kill(), p.running.Wait() // it ends by the signal
	}
	if log := p.log(); p.t.Failed() {
		p.t.Logf("the log of %s ends:\n%s", p.name, log[max(0, len(log)-6000):])
	}
}

func (p *process) log() string {
	log, _ := os.ReadFile(p.dataDir + ".txt") // there is none before the first start
	return string(log)
}

func (p *process) url() string { return "amqp://guest:guest@" + p.amqp }

func (p *process) status() (s status) {
	fetch("http://"+p.metrics+"/cluster", &s)
	return s
}

func (p *process) files(pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(p.dataDir, pattern))
	testenv.Must(p.t, err)
	return paths
}

// copiedBacklog gives the backlog files into which messages were copied from the log.
func (p *process) copiedBacklog() []string { return p.files("*.backlog") }

// keptSegments gives those that are too old to be part of the log, and so serve as backlog files.
func (p *process) keptSegments() []string {
	const longestLog = 12
	segments := p.files("*.log")
	return segments[:max(0, len(segments)-longestLog)]
}

// visit uses a channel with confirms, and closes it in good order.
func (p *process) visit(use func(*amqp.Channel)) {
	p.t.Helper()
	conn, err := amqp.Dial(p.url())
	testenv.Must(p.t, err)
	ch, err := conn.Channel()
	testenv.Must(p.t, err)
	testenv.Must(p.t, ch.Confirm(false))
	use(ch)
	testenv.Must(p.t, conn.Close())
}

// settle starts those that are down, waits until all are ready, and gives the leader.
func (ps processes) settle() (leader *process) {
	var metrics []string
	for _, p := range ps {
		if metrics = append(metrics, p.metrics); p.running == nil {
			p.start()
		}
	}
	testenv.Eventually(ps[0].t, "the cluster is whole", func() bool {
		name := leaderOfWhole(metrics)
		if i := slices.IndexFunc(ps, func(p *process) bool { return p.name == name }); i >= 0 {
			leader = ps[i]
		}
		return leader != nil
	})
	return leader
}

func (ps processes) except(others ...*process) processes {
	return slices.DeleteFunc(slices.Clone(ps), func(p *process) bool { return slices.Contains(others, p) })
}

// elect leaves the leader of three no other successor.
func (ps processes) elect(wanted *process) {
	testenv.Eventually(wanted.t, wanted.name+" leads", func() bool {
		leader := ps.settle()
		if leader != wanted {
			ps.except(leader, wanted)[0].stop()
			leader.stop()
		}
		return leader == wanted
	})
}

// backlog is a queue of numbered messages of one size.
type backlog struct {
	queue       string
	size        int
	sent, taken uint64
}

func (b *backlog) body(number uint64) []byte {
	var seed [32]byte
	binary.BigEndian.PutUint64(seed[:], number)
	body := make([]byte, b.size)
	_, _ = rand.NewChaCha8(seed).Read(body) // never fails
	return body
}

func (b *backlog) grow(p *process, count int) {
	p.t.Helper()
	p.visit(func(ch *amqp.Channel) {
		_, err := ch.QueueDeclare(b.queue, true, false, false, false, nil)
		testenv.Must(p.t, err)
		confirms := make([]*amqp.DeferredConfirmation, count)
		for i := range confirms {
			sent := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: b.body(b.sent)}
			confirms[i], err = ch.PublishWithDeferredConfirm("", b.queue, false, false, sent)
			testenv.Must(p.t, err)
			b.sent++
		}
		if slices.ContainsFunc(confirms, func(c *amqp.DeferredConfirmation) bool { return !c.Wait() }) {
			p.t.Fatal("a message was not confirmed")
		}
	})
}

// drain expects each message once, whole and in order.
func (b *backlog) drain(p *process) {
	p.t.Helper()
	p.visit(func(ch *amqp.Channel) {
		testenv.Must(p.t, ch.Qos(1+(4<<20)/b.size, 0, false))
		deliveries, err := ch.Consume(b.queue, "", false, false, false, false, nil)
		testenv.Must(p.t, err)
		for ; b.taken < b.sent; b.taken++ {
			d := testenv.Receive(p.t, deliveries)
			if !bytes.Equal(d.Body, b.body(b.taken)) {
				p.t.Fatalf("message %d of %s is missing or changed", b.taken, b.queue)
			}
			testenv.Must(p.t, d.Ack(false))
		}
	})
}
