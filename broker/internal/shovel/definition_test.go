package shovel

import (
	"encoding/json"
	"maps"
	"net/url"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// with gives a valid definition with some keys changed. null removes one.
func with(t interface{ Fatal(...any) }, changes string) []byte {
	values := map[string]any{"src-uri": "amqp://", "src-queue": "a", "dest-uri": "amqp://", "dest-queue": "b"}
	if err := json.Unmarshal([]byte("{"+changes+"}"), &values); err != nil {
		t.Fatal(err)
	}
	maps.DeleteFunc(values, func(_ string, value any) bool { return value == nil })
	text, _ := json.Marshal(values)
	return text
}

var invalidDefinitions = map[string]string{
	`"bogus": 1`:                                       "'bogus' is not a key",
	`"src-uri": null`:                                  "'src-uri' is missing",
	`"src-uri": []`:                                    "'src-uri' must be a URI",
	`"src-uri": "http://h"`:                            "must start with amqp://",
	`"src-uri": "amqp://u:hunter2"`:                    "check its port",
	`"src-uri": "amqp://u:1/hunter2@h"`:                "%2F",
	`"src-uri": "amqp://u:hunter2%@h"`:                 "escape",
	`"src-uri": "amqp://h:70000"`:                      "port",
	`"src-uri": "amqp://h/a/b"`:                        "%2F",
	`"src-uri": "amqp://h?password=hunter2"`:           `"password" is not supported`,
	`"src-uri": "amqp://h?cacertfile=f"`:               "needs amqps://",
	`"src-uri": "amqp://h?heartbeat=0"`:                "from 1 to 600",
	`"src-uri": "amqps://h?certfile=f"`:                "need each other",
	`"src-queue": null`:                                "'src-exchange' or 'src-queue'",
	`"src-exchange": "x"`:                              "both 'src-exchange' and 'src-queue'",
	`"dest-exchange": "x"`:                             "both 'dest-exchange' and 'dest-queue'",
	`"ack-mode": "never"`:                              "'ack-mode' must be one of",
	`"src-protocol": "amqp10"`:                         "AMQP 1.0",
	`"dest-address": "x"`:                              "'dest-address' is for AMQP 1.0",
	`"src-prefetch-count": "5"`:                        "'src-prefetch-count' must be a whole number",
	`"src-prefetch-count": 65536`:                      "from 0 to 65535",
	`"reconnect-delay": -1`:                            "'reconnect-delay' must be",
	`"delete-after": {}`:                               `'delete-after' must be "never"`,
	`"dest-publish-properties": {"foo": 1}`:            "'foo' is not a property",
	`"dest-queue-args": {"x-max-length": -1}`:          "x-max-length",
	`"src-consumer-args": {"x-priority": ""}`:          "x-priority",
	`"dest-cacert": "x"`:                               "PEM",
	`"dest-uri": "amqp://h", "dest-verbatim": true`:    "'dest-verbatim' needs",
	`"dest-uri": "amqp://h", "dest-protocol": "local"`: "can have no host",
	`"prefetch-count": 1, "src-prefetch-count": 1`:     "give only one",

	`"dest-queue": "a", "dest-uri": "amqp:///%2F"`: "the same",
	`"dest-queue": null`:                           "the same",
	`"dest-queue": "a", "src-uri": "amqp://H", "dest-uri": ["amqp://g", "amqp://u@h:5672/"]`: "the same",
	`"dest-queue": null, "dest-exchange": "", "dest-exchange-key": "a"`:                      "the same",
	`"src-queue": null, "src-exchange": "x", "dest-queue": null, "dest-exchange": "x"`:       "the same",
}

func TestAnInvalidDefinitionIsRefusedByNameAndWithoutItsPassword(t *testing.T) {
	for changes, want := range invalidDefinitions {
		if _, err := Parse(with(t, changes)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v, want %q", changes, err, want)
		}
	}
}

func TestAPasswordIsNeverShownHoweverItIsWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		odd := rapid.StringOf(rapid.RuneFrom([]rune(`/?#@:%&=[] 12`)))
		password := odd.Draw(t, "before") + "hunter" + odd.Draw(t, "after")
		for _, userinfo := range []string{"u:" + password, url.UserPassword("u", password).String()} {
			text := with(t, `"src-uri": "amqp://`+userinfo+`@h/v"`)
			d, err := Parse(text)
			if err != nil && (userinfo != "u:"+password || strings.Contains(err.Error(), "hunter")) {
				t.Fatalf("%s gave %v", userinfo, err)
			} else if err == nil && (d.Source.Addresses[0].String() != "amqp://h:5672/v" || strings.Contains(string(Redact(text)), "hunter")) {
				t.Fatalf("%s is shown as %s", userinfo, Redact(text))
			}
		}
	})
}

func FuzzParse(f *testing.F) {
	for changes := range invalidDefinitions {
		f.Add(with(f, changes))
	}
	f.Add(with(f, `"src-uri": ["amqps://u:p@[::1]:1/v?verify=verify_none"], "dest-publish-properties": {"type": "t"}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		d, err := Parse(text)
		if err != nil {
			return
		}
		for _, a := range append(d.Source.Addresses, d.Destination.Addresses...) {
			if shown, err := parseAddress(a.String()); err == nil && !shown.isSamePlace(a) {
				t.Fatalf("%s leads elsewhere than %+v", a, a.login.Vhost)
			}
		}
		Redact(text)
	})
}
