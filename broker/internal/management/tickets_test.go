package management_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker/internal/brokertest"
)

func getTicket(t *testing.T, api brokertest.API) string {
	t.Helper()
	var reply struct{ Authorization string }
	must(t, json.Unmarshal([]byte(api.Do(http.MethodPost, "/warren/ticket", "")), &reply))
	return reply.Authorization
}

func withTicket(t *testing.T, b *brokertest.Broker, ticket, method, target string) int {
	t.Helper()
	request := b.API().Request(method, target, "")
	request.Header.Set("Authorization", ticket)
	status, _ := brokertest.Send(t, request)
	return status
}

func TestWhatEndsATicket(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	const sameHash = `{"password_hash": "kI3GCqW5JLMJa4iX1lo7X4D6XbYqlLgxIs30+P6tENUV2POR", "tags": "management"}` // of test12
	for _, c := range []struct {
		what   string
		happen func(ticket string)
		want   int
	}{
		{"nothing", func(string) {}, http.StatusOK},
		{"another tab's logout", func(string) {
			withTicket(t, b, getTicket(t, b.APIAs("ann", "test12")), http.MethodDelete, "/warren/ticket")
		}, http.StatusOK},
		{"a further tag", func(string) {
			b.API().Do(http.MethodPut, "/users/ann", strings.Replace(sameHash, "management", "management,policymaker", 1))
		}, http.StatusOK},
		{"a logout", func(ticket string) { withTicket(t, b, ticket, http.MethodDelete, "/warren/ticket") }, http.StatusUnauthorized},
		{"a password that is changed and changed back", func(string) {
			b.API().Do(http.MethodPut, "/users/ann", `{"password": "other", "tags": "management"}`)
			b.API().Do(http.MethodPut, "/users/ann", `{"password": "test12", "tags": "management"}`)
		}, http.StatusUnauthorized},
		{"a user who is deleted and made again", func(string) {
			b.API().Do(http.MethodDelete, "/users/ann", "")
			b.API().Do(http.MethodPut, "/users/ann", sameHash)
		}, http.StatusUnauthorized},
		{"a restart", func(string) { b.RestartWithoutHandover() }, http.StatusUnauthorized},
	} {
		b.API().Do(http.MethodPut, "/users/ann", sameHash)
		ticket := getTicket(t, b.APIAs("ann", "test12"))
		c.happen(ticket)
		if got := withTicket(t, b, ticket, http.MethodGet, "/whoami"); got != c.want {
			t.Errorf("after %s the ticket gives %d, want %d", c.what, got, c.want)
		}
	}
}

func TestATicketHasOnlyItsUsersRightsAndGetsNoOtherTicket(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	b.API().AddUser("ann", "management")
	ticket := getTicket(t, b.APIAs("ann", "ann"))
	for _, c := range [][3]string{
		{ticket, http.MethodGet, "/users"}, {ticket, http.MethodPost, "/warren/ticket"}, {ticket + "A", http.MethodGet, "/whoami"}, {"Ticket ", http.MethodGet, "/whoami"},
	} {
		if got := withTicket(t, b, c[0], c[1], c[2]); got != http.StatusUnauthorized {
			t.Errorf("%q gave %d", c, got)
		}
	}
}
