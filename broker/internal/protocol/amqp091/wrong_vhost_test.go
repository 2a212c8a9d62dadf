package amqp091_test

import (
	"net/http"
	"testing"
)

func TestAClientInTheWrongVhostIsToldItsOwn(t *testing.T) {
	b := start(t)
	for _, vhost := range []string{"a", "b", "c", "d", "e", "theirs"} {
		b.API().Do(http.MethodPut, "/vhosts/"+vhost, "")
	}
	for user, c := range map[string]struct {
		vhosts []string
		told   string
	}{
		"none": {nil, "it has no permission in any vhost"},
		"one":  {[]string{"a"}, "its vhost is 'a'"},
		"two":  {[]string{"b", "a"}, "its vhosts are 'a', 'b'"},
		"five": {[]string{"a", "b", "c", "d", "e"}, "its vhosts are 'a', 'b', 'c' and 2 more"},
	} {
		b.API().AddUser(user, "", c.vhosts...)
		for _, wanted := range []string{"/", "theirs", "missing"} {
			dial(t, b).login(everyCapability, "PLAIN", []byte("\x00"+user+"\x00"+user)).open(tuning{}, wanted).
				expectClose(connectionClose, 530, "NOT_ALLOWED - access to vhost '"+wanted+"' refused for user '"+user+"': "+c.told)
		}
	}
}
