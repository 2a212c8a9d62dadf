package brokerclient

import (
	"fmt"
	"strings"
	"testing"
)

func TestEndpointAsPeopleTypeItIsUnderstood(t *testing.T) {
	for _, management := range []string{"https://host/prefix", "https://host/prefix/", " https://host/prefix/api/\r\n", "https://host/prefix/#/queues"} {
		location, err := Endpoint{URI: "amqps://user:p%40ss@host\n", ManagementURI: management}.Parse()
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprintln(location.Management, location.AMQP.Port, location.managementUser); got != "https://host/prefix 5671 user:p%40ss\n" {
			t.Errorf("%q gave %s", management, got)
		}
	}
}

func FuzzEndpointErrorsNeverRepeatThePassword(f *testing.F) {
	for _, seed := range []string{"", "/", "#", "%", " ", "@", "?heartbeat=x", ":"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, tail string) {
		login := "user:hunter2" + tail + "@host"
		for _, endpoint := range []Endpoint{{URI: "amqp://" + login, ManagementURI: "http://host"}, {URI: "amqp://host", ManagementURI: "http://" + login}} {
			location, err := endpoint.Parse()
			if shown := fmt.Sprint(err, location.AMQP.Host, location.Management); strings.Contains(shown, "hunter2") && !strings.Contains(tail, "hunter2") {
				t.Errorf("%q shows as %s", login, shown)
			}
		}
	})
}
