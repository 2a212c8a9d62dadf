package brokerclient

import (
	"net/url"
	"strings"
	"testing"
)

func TestOnlyAURIThatNamesNothingButAVhostIsLocal(t *testing.T) {
	for uri, want := range map[string]string{
		"amqp://": "/", "amqp:///%2f": "/", "amqp:///ns.a": "ns.a", "amqp:///%252F": "%2F",
		"amqp:///": "", "amqp:////": "", "amqp:///a/b": "", "amqp:///a?heartbeat=5": "", "amqp:///a#b": "", "amqp:///a\n": "", "amqp:///a+b": "",
		"amqp://localhost/a": "", "amqp://u@/a": "", "amqp://:5672/a": "", "amqps:///a": "", "amqp:///%2": "", "": "",
	} {
		if vhost, local := LocalVhost(uri); vhost != want || local != (want != "") {
			t.Errorf("%q gives %q, %v, want %q", uri, vhost, local, want)
		}
	}
}

func FuzzALocalURILeadsToItsVhost(f *testing.F) {
	for _, vhost := range []string{"/", "ns.a", "..", "a b+c", "%2F", "a?b#c@d", "é"} {
		f.Add(vhost)
	}
	f.Fuzz(func(t *testing.T, vhost string) {
		uri := LocalURI(vhost)
		if got, local := LocalVhost(uri); vhost != "" && (!local || got != vhost || CheckURI(uri) != nil || RedactURI(uri) != uri) {
			t.Errorf("%q gives %q, which leads to %q", vhost, uri, got)
		}
	})
}

func FuzzAShovelShowsNoPassword(f *testing.F) {
	for _, odd := range []string{"", "/", "?", "#", "@", ":", "%", "%41", " ", "@h/"} {
		f.Add("12", odd)
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		const secret = "s3cr3t"
		password := before + after + secret + after
		for _, uri := range []string{
			"amqp://u:" + password + "@host/v", "amqp://u:" + url.QueryEscape(password) + "@host/v", "amqps://host/v?password=" + url.QueryEscape(password),
		} {
			shovel := Shovel{}.WithURIs(ShovelSrcURI, "amqp://", uri)
			record, err := Marshal(shovel)
			if shown := string(record) + shovel.withoutSecrets("cannot reach "+uri); err != nil || strings.Contains(shown, secret) {
				t.Errorf("%q is shown as %s (%v)", uri, shown, err)
			}
		}
	})
}
