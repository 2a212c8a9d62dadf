//go:build faults

package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/warrenmq/warren/internal/testenv"
)

// insideVariable is set for the test's second process, whose network namespace is the router.
const insideVariable = "WARREN_FAULTS_INSIDE"

// TestMain moves into a new network namespace, so that nothing touches the machine's own network.
func TestMain(m *testing.M) {
	if os.Getenv(insideVariable) != "" {
		os.Exit(m.Run())
	}
	inside := exec.Command("unshare", append([]string{"--net", "--", "sh", "-c", `ip link set lo up && exec "$@"`, "sh"}, os.Args...)...)
	inside.Env, inside.Stdout, inside.Stderr = append(os.Environ(), insideVariable+"=1"), os.Stdout, os.Stderr
	if err := inside.Run(); err != nil {
		fmt.Println("the fault test, which needs root, unshare, nsenter and ip, failed:", err)
		os.Exit(1)
	}
}

// lab is hosts that reach each other through this process's namespace, where the clients are.
type lab struct {
	t      *testing.T
	binary string
	dir    string
	hosts  []*host
	// undo has the commands that heal the network.
	undo [][]string
}

// host is a network namespace and a data folder, and at times a broker.
type host struct {
	name, ip, dataDir string
	// holder keeps the namespace alive.
	holder, broker *exec.Cmd
}

func (l *lab) run(words ...string) {
	l.t.Helper()
	if output, err := exec.Command(words[0], words[1:]...).CombinedOutput(); err != nil {
		l.t.Fatalf("%q: %v: %s", words, err, output)
	}
}

func (h *host) inside(words ...string) []string {
	return append([]string{"nsenter", "--net", "--target", fmt.Sprint(h.holder.Process.Pid)}, words...)
}

func newLab(t *testing.T, binary string, size int) *lab {
	l := &lab{t: t, binary: binary, dir: t.TempDir()}
	t.Cleanup(l.close)
	testenv.Must(t, os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0))
	for name, content := range map[string]string{"secret": "the secret of the fault test", "username": "admin", "password": "admin"} {
		testenv.Must(t, os.WriteFile(filepath.Join(l.dir, name), []byte(content), 0o600))
	}
	for i := range size {
		name, subnet := fmt.Sprint("node", i), fmt.Sprint("10.77.", i)
		h := &host{name: name, ip: subnet + ".2", dataDir: filepath.Join(l.dir, name), holder: exec.Command("sleep", "infinity")}
		h.holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
		testenv.Must(t, h.holder.Start())
		l.hosts = append(l.hosts, h)
		l.run("ip", "link", "add", name, "type", "veth", "peer", "name", "wire", "netns", fmt.Sprint(h.holder.Process.Pid))
		l.run("ip", "address", "add", subnet+".1/24", "dev", name)
		l.run("ip", "link", "set", name, "up")
		l.run(h.inside("ip", "address", "add", h.ip+"/24", "dev", "wire")...)
		l.run(h.inside("ip", "link", "set", "wire", "up")...)
		l.run(h.inside("ip", "link", "set", "lo", "up")...)
		l.run(h.inside("ip", "route", "add", "default", "via", subnet+".1")...)
	}
	return l
}

func (l *lab) close() {
	l.heal()
	for _, h := range l.hosts {
		l.end(h, syscall.SIGKILL)
		l.run("ip", "link", "delete", h.name)
		_, _ = h.holder.Process.Kill(), h.holder.Wait() // it ends by the signal
		if log, err := os.ReadFile(h.dataDir + ".txt"); err == nil && l.t.Failed() {
			l.t.Logf("the log of %s ends:\n%s", h.name, log[max(0, len(log)-6000):])
		}
	}
}

func (l *lab) each(format string) (all []string) {
	for _, h := range l.hosts {
		all = append(all, strings.NewReplacer("NAME", h.name, "IP", h.ip).Replace(format))
	}
	return all
}

func (l *lab) start(h *host) {
	if h.broker != nil {
		return
	}
	log, err := os.OpenFile(h.dataDir+".txt", os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	testenv.Must(l.t, err)
	defer log.Close()
	words := h.inside(l.binary, "--data-dir", h.dataDir, "--admin-credentials", l.dir,
		"--amqp", h.ip+":5672", "--http", h.ip+":15672", "--metrics", h.ip+":15692",
		"--node", h.name, "--peers", strings.Join(l.each("NAME=IP:25672"), ","), "--peer-secret", filepath.Join(l.dir, "secret"))
	h.broker = exec.Command(words[0], words[1:]...)
	h.broker.Stderr, h.broker.SysProcAttr = log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	testenv.Must(l.t, h.broker.Start())
}

// end fails the test if the broker had ended by itself, or does not stop cleanly when asked to.
func (l *lab) end(h *host, signal syscall.Signal) {
	if h.broker == nil {
		return
	}
	testenv.Must(l.t, h.broker.Process.Signal(signal))
	err := h.broker.Wait()
	if status := h.broker.ProcessState.Sys().(syscall.WaitStatus); err != nil && status.Signal() != syscall.SIGKILL {
		l.t.Errorf("%s ended with %v", h.name, err)
	}
	h.broker = nil
}

// cut drops the packets from one host to another, in silence.
func (l *lab) cut(from, to *host) {
	rule := []string{"from", from.ip, "to", to.ip, "blackhole"}
	l.run(append([]string{"ip", "rule", "add"}, rule...)...)
	l.undo = append(l.undo, append([]string{"ip", "rule", "delete"}, rule...))
}

// refuse has the connections from one host to another refused, as a firewall may: the first takes the other's address for its own.
func (l *lab) refuse(from, to *host) {
	l.run(from.inside("ip", "address", "add", to.ip+"/32", "dev", "lo")...)
	l.undo = append(l.undo, from.inside("ip", "address", "delete", to.ip+"/32", "dev", "lo"))
}

func (l *lab) heal() {
	for _, command := range l.undo {
		l.run(command...)
	}
	l.undo = nil
}

// settle undoes every fault, waits until all nodes are ready, and gives the leader.
func (l *lab) settle() (leader *host) {
	l.t.Helper()
	l.heal()
	for _, h := range l.hosts {
		l.start(h)
		testenv.Must(l.t, h.broker.Process.Signal(syscall.SIGCONT))
	}
	testenv.Eventually(l.t, "the cluster is whole", func() bool {
		name := leaderOfWhole(l.each("IP:15692"))
		for _, h := range l.hosts {
			if h.name == name {
				leader = h
			}
		}
		return leader != nil
	})
	return leader
}
