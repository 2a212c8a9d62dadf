//go:build e2e

package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
)

func TestThreeReplicasWithTLSServeTeamsAndAreBackedUpAndRecovered(t *testing.T) {
	claimCluster(t)
	chart(t, "install", chartFolder, "--set=broker.replicas=3,broker.tls.disableNonTLSListeners=true,backup.enabled=true")
	expectMembers(t, 3)
	await(t, []string{"1"}, "get", "pdb/warren", "--namespace", system, "--output=jsonpath={.status.disruptionsAllowed}")

	step(t, "two teams are private, and share an exchange on purpose", serveTwoTeams)
	step(t, "the scheduled backup saves their messages", func(t *testing.T) {
		kubectl(t, "create", "job", "first", "--from=cronjob/warren-backup", "--namespace", system)
		kubectl(t, "wait", "job/first", "--namespace", system, "--for=condition=Complete", timeout)
		if log := kubectl(t, "logs", "job/first", "--namespace", system); !strings.Contains(log, "3 queues and 4 messages") {
			t.Errorf("the backup says: %s", log)
		}
	})
	step(t, "one command recovers from the loss of two volumes", func(t *testing.T) {
		owner := newTeam(t, buildWarren(t), system)
		owner.run(t, "", "kubectl", "apply", "--filename", samples+"/default-exchange.yaml")
		owner.run(t, "", "kubectl", "wait", "wq/tasks", "--for=condition=Ready", timeout)
		owner.run(t, "", owner.warren, "publish", "", "tasks", "kept")
		if _, err := owner.attempt("", owner.warren, "recover", "--yes"); !strings.Contains(fmt.Sprint(err), "nothing to recover") {
			t.Fatalf("with a leader the command gives %v", err)
		}
		// Only the leader is sure to have everything. It restarts too, or it could refill one follower before the other has gone.
		survivor := brokerStatus(t, "{.status.leader}")
		lost := []string{"delete", "--namespace", system, timeout, "pod/" + survivor}
		for _, pod := range []string{"warren-0", "warren-1", "warren-2"} {
			if pod != survivor {
				lost = append(lost, "pvc/data-"+pod, "pod/"+pod)
			}
		}
		kubectl(t, lost...)
		poll(t, func() error {
			if _, err := owner.attempt("no\n", owner.warren, "recover"); !strings.Contains(fmt.Sprint(err), "Recover from "+survivor+"?") || strings.Contains(err.Error(), "unknown") {
				return fmt.Errorf("the command does not see the two empty replicas: %v", err)
			}
			return nil
		})
		t.Log(owner.run(t, "yes\n", owner.warren, "recover", timeout))
		expectMembers(t, 3)
		owner.expect(t, "tasks", "kept")
	})
}

// changeUnderLoad starts from a release with one replica and the samples, and ends with the same.
func changeUnderLoad(t *testing.T) {
	stream := &publisher{pod: startClient(t, application, user, "stream")}
	stream.awaitProgress(t)
	change := func(name string, part func(*testing.T)) {
		step(t, name, func(t *testing.T) {
			part(t)
			stream.awaitProgress(t)
			awaitTopology(t)
		})
	}
	change("one becomes three", scaleTo(3, *image))
	change("the leader goes while the operator is stopped", func(t *testing.T) {
		leader := brokerStatus(t, "{.status.leader}")
		withoutOperator(t, func() {
			kubectl(t, "delete", "pod", leader, "--namespace", system, timeout)
			stream.awaitProgress(t)
		})
	})
	change("the image is upgraded", scaleTo(3, *nextImage))
	change("three become five", scaleTo(5, *nextImage))
	change("five become three", scaleTo(3, *nextImage))
	change("three become one", scaleTo(1, *nextImage))

	stream.stopAndAudit(t)
}

// awaitTopology takes one listing, where kubectl wait takes a watch for each resource.
func awaitTopology(t *testing.T) {
	t.Helper()
	count := len(strings.Fields(kubectl(t, "get", "warren", "--namespace", application, "--output=name")))
	await(t, []string{repeated("True", max(count, 1))}, "get", "warren", "--namespace", application,
		`--output=jsonpath={.items[*].status.conditions[?(@.type=="Ready")].status}`)
}

func scaleTo(replicas int, image string) func(*testing.T) {
	return func(t *testing.T) {
		chart(t, "upgrade", chartFolder, "--set=crds.upgrade=false", fmt.Sprint("--set=broker.replicas=", replicas), "--set-string=broker.image="+image)
		expectMembers(t, replicas)
		await(t, []string{repeated(image, replicas)}, "get", "pods", "--namespace", system,
			"--selector=app.kubernetes.io/name=warren-broker", "--output=jsonpath={.items[*].spec.containers[0].image}")
	}
}

// expectMembers checks the number at once, since Helm has waited. A single pod has no members.
func expectMembers(t *testing.T, replicas int) {
	t.Helper()
	if replicas == 1 {
		replicas = 0
	}
	if members := strings.Fields(brokerStatus(t, "{.status.members[*].name}")); len(members) != replicas {
		t.Fatalf("Helm has returned, and the members are %v, want %d", members, replicas)
	}
}

func brokerStatus(t *testing.T, path string) string {
	t.Helper()
	return kubectl(t, "get", broker, "--namespace", system, "--output=jsonpath="+path)
}

func repeated(word string, times int) string {
	return strings.TrimSpace(strings.Repeat(word+" ", times))
}

// publisher is a pod that runs `client stream`.
type publisher struct {
	pod  string
	seen int
}

// log is the end of the pod's log, or why there is none yet.
func (p *publisher) log() string {
	log, err := attempt("", "kubectl", "logs", p.pod, "--namespace", application, "--tail=100")
	if err != nil {
		return err.Error()
	}
	return log
}

// confirmed is how many messages its log has shown to be confirmed.
func (p *publisher) confirmed() int {
	p.seen = max(p.seen, lastNumber(p.log(), "confirmed ")+1)
	return p.seen
}

func (p *publisher) awaitProgress(t *testing.T) {
	t.Helper()
	before := p.confirmed()
	poll(t, func() error {
		if p.confirmed() == before {
			return fmt.Errorf("nothing is confirmed any more:\n%s", p.log())
		}
		return nil
	})
}

func (p *publisher) stopAndAudit(t *testing.T) {
	t.Helper()
	confirmed := p.confirmed()
	kubectl(t, "delete", p.pod, "--namespace", application, timeout)
	found := lastNumber(client(t, application, user, "audit"), "found ")
	if t.Logf("%d messages were confirmed, and the first %d are in the queue", confirmed, found); found < confirmed || confirmed == 0 {
		t.Error("confirmed messages are lost")
	}
}

// lastNumber gives the number in the last line that has this prefix, or -1.
func lastNumber(log, prefix string) int {
	last := -1
	for line := range strings.Lines(log) {
		if rest, has := strings.CutPrefix(strings.TrimSpace(line), prefix); has {
			last, _ = strconv.Atoi(rest)
		}
	}
	return last
}
