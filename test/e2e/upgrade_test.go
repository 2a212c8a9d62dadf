//go:build e2e

package e2e

import (
	"os/exec"
	"strings"
	"testing"
)

func TestUpgradeFromTheLastReleaseLosesNothingAndStopsNobody(t *testing.T) {
	claimCluster(t)
	source := releasedSource(t)
	manifests := []string{"--namespace", application, "--filename", source + "/config/samples"}
	onManifests := func(t *testing.T, args ...string) { kubectl(t, append(args, manifests...)...) }
	stillShared := func(t *testing.T) {
		awaitTopology(t)
		count := len(strings.Fields(kubectl(t, "get", "warren", "--namespace", application, "--output=name")))
		await(t, []string{repeated("/", count)}, "get", "warren", "--namespace", application, "--output=jsonpath={.items[*].status.vhost}")
	}

	var stream *publisher
	step(t, "the release serves a client", func(t *testing.T) {
		repository, tag := splitImage(*releasedImage)
		helm(t, "install", release, source+"/charts/warren", "--namespace", system, "--wait", timeout,
			"--set-string=image.repository="+repository, "--set-string=image.tag="+tag)
		onManifests(t, "apply")
		awaitTopology(t)
		stream = &publisher{pod: startClient(t, application, user, "stream")}
		stream.awaitProgress(t)
	})

	step(t, "the upgrade keeps the namespace in its vhost", func(t *testing.T) {
		chart(t, "upgrade", chartFolder, "--reset-then-reuse-values")
		await(t, []string{*image}, "get", brokerPod, "--namespace", system, "--output=jsonpath={.spec.containers[0].image}")
		if kept := brokerStatus(t, "{.status.migration.sharedVhostNamespaces[*]}"); kept != application {
			t.Errorf("the Broker shows %q as migrated, want %s", kept, application)
		}
		stillShared(t)
		stream.awaitProgress(t)
	})

	for _, way := range []string{"apply", "apply --server-side", "replace", "apply"} {
		step(t, "the same manifests by "+way, func(t *testing.T) {
			onManifests(t, strings.Fields(way)...)
			stillShared(t)
			stream.awaitProgress(t)
		})
	}
	step(t, "nothing confirmed is lost", func(t *testing.T) { stream.stopAndAudit(t) })

	step(t, "the same manifests by delete and create", func(t *testing.T) {
		client(t, application, user, "fill")
		onManifests(t, "delete", "--wait=false")
		await(t, []string{"tasks DeletionBlocked"}, "get", "warren", "--namespace", application,
			`--output=jsonpath={range .items[*]}{.metadata.name} {.status.conditions[?(@.type=="Ready")].reason}{end}`)
		kubectl(t, "patch", "wq", "tasks", "--namespace", application, "--type=merge", `--patch={"spec":{"deletionPolicy":"retain"}}`)
		awaitNone(t, "warren", "--namespace", application)
		onManifests(t, "create")
		stillShared(t)
		client(t, application, user, "drain")
		client(t, application, user, "routes")
	})

	step(t, "a new namespace gets a vhost of its own", func(t *testing.T) {
		kubectl(t, "apply", "--namespace", otherTeam, "--filename", samples+"/default-exchange.yaml")
		await(t, []string{"ns." + otherTeam}, "get", "wq", "tasks", "--namespace", otherTeam, "--output=jsonpath={.status.applied.object.vhost}")
	})
}

// releasedSource returns a folder with the chart and the samples of the last release.
func releasedSource(t *testing.T) string {
	t.Helper()
	if *released == "" || !strings.Contains(*releasedImage, ":") {
		t.Fatal("name the last release and its image: make test-e2e RELEASED=COMMIT RELEASED_IMAGE=REPOSITORY:TAG")
	}
	folder := t.TempDir()
	for _, command := range []*exec.Cmd{
		exec.Command("git", "-C", root, "archive", "--output", folder+"/source.tar", *released, "charts", "config"),
		exec.Command("tar", "-x", "-C", folder, "-f", folder+"/source.tar"),
	} {
		if out, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", command, err, out)
		}
	}
	return folder
}
