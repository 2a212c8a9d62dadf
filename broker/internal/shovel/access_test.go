package shovel_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/internal/testenv"
)

// newTenant gives a broker with the vhosts mine and theirs, and the API as a policymaker of the first.
func newTenant(t *testing.T, options ...func(*broker.Config)) (*site, brokertest.API) {
	s := newSite(t, options...)
	s.API().Do(http.MethodPut, "/vhosts/mine", "")
	s.API().Do(http.MethodPut, "/vhosts/theirs", "")
	s.API().AddUser("team", "policymaker", "mine")
	return s, s.APIAs("team", "team")
}

const teamsShovel = "/parameters/shovel/mine/s"

func withinMine(changes keys) string {
	definition := keys{"src-uri": "amqp:///mine", "src-queue": "a", "dest-uri": "amqp:///mine", "dest-queue": "b", "reconnect-delay": 0.01}
	for key, value := range changes {
		definition[key] = value
	}
	return parameter(definition)
}

func TestATenantCannotReachBeyondItsVhost(t *testing.T) {
	t.Parallel()
	s, team := newTenant(t)
	for want, changes := range map[string]keys{
		"400 access to vhost 'theirs' refused":  {"src-uri": "amqp:///theirs"},
		"400 access to vhost '/' refused":       {"dest-uri": []string{"amqp:///mine", "amqp://"}},
		"400 access to vhost 'missing' refused": {"dest-uri": "amqp:///missing"},
		"400 takes no user":                     {"src-uri": "amqp://guest:guest@/theirs"},
		"401 a host in 'src-uri'":               {"src-uri": []string{"amqp:///mine", s.uri()}},
		"401 a host in 'dest-uri'":              {"dest-uri": s.uri()},
		"401 'dest-verbatim'":                   {"dest-verbatim": true},
	} {
		status, reply := team.Call(http.MethodPut, teamsShovel, withinMine(changes))
		if fmt.Sprint(status) != want[:3] || !strings.Contains(reply, want[4:]) {
			t.Errorf("%v gave %d %s, want %s", changes, status, reply, want)
		}
	}
	equal(t, "shovels", len(s.statuses()), 0)
}

func TestAShovelHasItsMakersRightsAsTheyAreNow(t *testing.T) {
	t.Parallel()
	s, team := newTenant(t)
	team.Do(http.MethodPut, teamsShovel, withinMine(nil))
	s.awaitState("running", "")
	s.API().Do(http.MethodPut, "/permissions/mine/team", `{"configure": ".*", "write": ".*", "read": "^b$"}`)
	s.awaitState("terminated", "read access to queue 'a' in vhost 'mine' refused for user 'team'")

	// An export and an import do not hand it the administrator's.
	exported := s.API().Do(http.MethodGet, "/definitions", "")
	team.Do(http.MethodDelete, teamsShovel, "")
	s.API().Do(http.MethodPost, "/definitions", exported)
	s.awaitState("terminated", "refused for user 'team'")

	s.API().Do(http.MethodDelete, "/users/team", "")
	s.API().AddUser("team", "policymaker", "mine")
	s.Restart()
	s.awaitState("terminated", "has been deleted")
	s.APIAs("team", "team").Do(http.MethodPut, teamsShovel, withinMine(nil))
	s.awaitState("running", "")
}

func TestATenantsShovelCannotVouchForAnotherUser(t *testing.T) {
	t.Parallel()
	s, team := newTenant(t)
	team.Do(http.MethodPut, teamsShovel, withinMine(keys{"dest-publish-properties": keys{"user_id": "guest"}}))
	s.awaitState("running", "")
	team.Do(http.MethodPost, "/exchanges/mine/amq.default/publish", `{"routing_key": "a", "payload": "", "payload_encoding": "string", "properties": {}}`)
	s.awaitState("terminated", "user_id property set to 'guest'")
}

func TestARemoteEndNeedsItsMakerToBeAnAdministratorStill(t *testing.T) {
	t.Parallel()
	s, _ := newTenant(t)
	s.API().Do(http.MethodPost, "/definitions", `{"parameters": [{"component": "shovel", "vhost": "mine", "name": "s", "warren_user": "team", `+
		withinMine(keys{"dest-uri": s.uri()})[1:]+`]}`)
	s.awaitState("terminated", "needs the tag administrator")
}

func TestOnlyAnAdministratorReadsAPassword(t *testing.T) {
	t.Parallel()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	testenv.Must(t, err)
	defer log.Close()
	s, team := newTenant(t, func(c *broker.Config) {
		c.Logger = slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	})
	s.declare("events", nil)
	testenv.Must(t, s.ch.QueueBind("events", "parameter.*", "amq.rabbitmq.event", false, nil))
	s.API().Do(http.MethodPut, teamsShovel, withinMine(keys{"dest-uri": s.URL("someone", "hunter2", "/")}))
	s.awaitState("terminated", "Login was refused")

	logged, err := os.ReadFile(log.Name())
	testenv.Must(t, err)
	scrape, err := http.NewRequest(http.MethodGet, "http://guest:guest@"+s.Addr("metrics")+"/metrics/per-object", nil)
	testenv.Must(t, err)
	scrape.SetBasicAuth("guest", "guest")
	_, metrics := brokertest.Send(t, scrape)
	shown := map[string]string{"the log": string(logged), "the event": fmt.Sprint(s.take("events").Headers), "the metrics": metrics}
	for _, path := range []string{"/shovels", "/shovels/mine", "/shovels/vhost/mine/s"} {
		shown[path] = s.API().Do(http.MethodGet, path, "")
	}
	for _, path := range []string{"/parameters", "/parameters/shovel/mine", teamsShovel} {
		shown[path] = team.Do(http.MethodGet, path, "")
	}
	for where, text := range shown {
		if strings.Contains(text, "hunter2") || !strings.Contains(text, "mine") {
			t.Errorf("%s has the password, or lacks the shovel: %s", where, text)
		}
	}
	for _, path := range []string{teamsShovel, "/definitions", "/definitions/mine"} {
		equal(t, path+" has the password", strings.Contains(s.API().Do(http.MethodGet, path, ""), "hunter2"), true)
	}
}
