package management_test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/broker/internal/management"
)

// newTeam gives a user with the most that a tenant can have: both tags, and every right in its one vhost.
func newTeam(t *testing.T, b *brokertest.Broker) (*tenant, brokertest.API) {
	b.API().AddUser("team", "management,policymaker")
	own := &tenant{Broker: b, t: t, name: "own", insiders: []string{"team"}}
	own.reset()
	return own, b.APIAs("team", "team")
}

// changesByItself matches what differs between two answers although nothing was done.
var changesByItself = regexp.MustCompile(`"(rate|recv_oct|send_oct|held_for)":[-+.e\d]+|(\{"at":[^}]*\},?)+`)

func TestATenantsAnswersAreTheSameWithAndWithoutAnotherTenant(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	own, team := newTeam(t, b)
	ask := func(route string) string {
		_, reply := team.Call(own.request(route))
		return changesByItself.ReplaceAllString(reply, "")
	}
	alone := map[string]string{}
	for _, route := range management.RoutePatterns() {
		if strings.HasPrefix(route, http.MethodGet) {
			alone[route] = ask(route)
		}
	}

	(&tenant{Broker: b, t: t, name: "secret"}).reset()
	b.API().Do(http.MethodPut, "/global-parameters/secret", `{"value": "secret"}`)
	b.API().Do(http.MethodPut, "/warren/marks/secret", `{"objects": [{"kind": "queue", "vhost": "secret", "name": "own", "managed_by": "Queue secret/own"}]}`)
	for route, want := range alone {
		if got := ask(route); got != want {
			t.Errorf("%s gave\n%s\nand with another tenant\n%s", route, want, got)
		}
	}
}

func TestATenantCannotTellAnothersVhostOrUserFromAMissingOne(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	_, team := newTeam(t, b)
	other := &tenant{Broker: b, t: t, name: "secret"}
	other.reset()
	rename := strings.NewReplacer("secret", "absent")
	for _, route := range management.RoutePatterns() {
		if !strings.Contains(route, "{vhost}") && !strings.Contains(route, "{user}") {
			continue
		}
		method, target, body := other.request(route)
		status, reply := team.Call(method, target, body)
		statusIfAbsent, replyIfAbsent := team.Call(method, rename.Replace(target), rename.Replace(body))
		if status != http.StatusUnauthorized || statusIfAbsent != status || replyIfAbsent != rename.Replace(reply) {
			t.Errorf("%s gave %d %s for another's, and %d %s for a missing one", route, status, reply, statusIfAbsent, replyIfAbsent)
		}
	}
}

func TestNothingThatATenantSendsChangesAnythingOutsideItsVhost(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	own, team := newTeam(t, b)
	other := &tenant{Broker: b, t: t, name: "secret"}
	other.reset()
	// The other vhost has objects with the tenant's names too, which a request that strayed there would find.
	b.API().Do(http.MethodPost, "/definitions/secret", own.fill(`{"exchanges": [{"name": NAME}], "queues": [{"name": NAME}], "bindings": [`+bindingBody+`]}`))
	b.API().Do(http.MethodPut, "/warren/marks/own", `{"objects": [{"kind": "queue", "vhost": "secret", "name": "secret", "managed_by": "Queue secret/secret"}]}`)
	outside := func() (state string) {
		for _, target := range []string{
			"/definitions/secret", "/definitions/%2F", "/global-parameters", "/cluster-name", "/users", "/permissions", "/topic-permissions", "/vhost-limits",
			"/vhosts?columns=name,metadata", "/queues/secret?columns=name,messages,consumers,managed_by", "/vhosts/secret/connections?columns=name",
		} {
			state += b.API().Do(http.MethodGet, target, "") + "\n"
		}
		return state
	}
	before := outside()
	for _, route := range management.RoutePatterns() {
		if strings.HasPrefix(route, http.MethodGet) {
			continue
		}
		// The path names the tenant's vhost or the other, and the first object in the body, or each, may name the other.
		for _, c := range []struct {
			in      *tenant
			field   string
			objects int
		}{{in: other}, {in: own}, {own, "vhost", 1}, {own, "vhost", -1}, {own, "source_vhost", 1}, {own, "source_vhost", -1}} {
			method, target, body := c.in.request(route)
			body = strings.Replace(body, `{"`, `{"`+c.field+`": "secret", "`, c.objects)
			status, _ := team.Call(method, target, body)
			if after := outside(); after != before {
				t.Fatalf("%s %s %s gave %d, and changed\n%s\nto\n%s", method, target, body, status, before, after)
			}
			if status < http.StatusMultipleChoices {
				own.reset()
				before = outside()
			}
		}
	}
}

func TestAPolicymakerHasTheGlobalParametersOnlyWithAPermissionInTheDefaultVhost(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	_, team := newTeam(t, b)
	before, _ := team.Call(http.MethodPut, "/global-parameters/region", `{"value": "north"}`)
	b.API().Do(http.MethodPut, "/permissions/%2F/team", `{"configure": "", "write": "", "read": ""}`)
	after, _ := team.Call(http.MethodPut, "/global-parameters/region", `{"value": "north"}`)
	if before != http.StatusUnauthorized || after != http.StatusCreated {
		t.Errorf("got %d without the permission and %d with it", before, after)
	}
}
