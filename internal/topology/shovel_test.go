package topology_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

func connect(secret map[string]string) (brokerclient.Shovel, error) {
	shovel := brokerclient.Shovel{Vhost: "v", Name: "s", Definition: brokerclient.Table{"src-queue": "a", "dest-queue": "b"}}
	return topology.ConnectShovel(shovel, func(key string) string { return secret[key] })
}

func TestASecretGivesAnEndSeveralURIs(t *testing.T) {
	shovel, err := connect(map[string]string{"srcUri": " amqp://u:a,b@one , amqps://two\namqp://three\n", "destUri": "amqp:///v"})
	if got, want := shovel.URIs(brokerclient.ShovelSrcURI), []string{"amqp://u:a,b@one", "amqps://two", "amqp://three"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q (%v), want %q", got, err, want)
	}
	if _, err := connect(map[string]string{"srcUri": strings.Repeat("amqp://one,", 16) + "amqp://one", "destUri": "amqp:///v"}); err == nil {
		t.Error("17 URIs are taken")
	}
}

func TestShovelsDifferInTheirSecretsButNotFromTheirRecords(t *testing.T) {
	secret := map[string]string{"srcUri": "amqps://u:old@far", "destUri": "amqp://", "srcCacert": "old"}
	before, _ := connect(secret)
	secret["srcUri"], secret["destUri"], secret["srcCacert"] = "amqps://u:new@far", "amqp:///%2f", "new"
	after, _ := connect(secret)
	if got := topology.Compare(before, after).String(); got != "srcUri differs; srcCacert differs" {
		t.Errorf("got %q", got)
	}
	text, _ := brokerclient.Marshal(before)
	record, _ := brokerclient.Unmarshal(brokerclient.KindShovel, text)
	if differences := topology.Compare(after, record); len(differences) > 0 || strings.Contains(string(text), "old") {
		t.Errorf("the record %s differs in %q", text, differences)
	}
}

func FuzzNeitherAShovelsErrorNorItsRecordHasItsPassword(f *testing.F) {
	for _, odd := range []string{"", ",", "/", "\n", "%", "#", "?", " ", "@"} {
		f.Add(odd)
	}
	f.Fuzz(func(t *testing.T, odd string) {
		if strings.Contains(odd, "://") {
			t.Skip("that starts another URI")
		}
		shovel, err := connect(map[string]string{"srcUri": "amqp://u:1" + odd + "s3cr3t@host", "destUri": "amqp:///v"})
		shown, _ := brokerclient.Marshal(shovel)
		if err != nil {
			shown = []byte(err.Error())
		}
		if strings.Contains(string(shown), "s3cr3t") {
			t.Errorf("%q shows %s", odd, shown)
		}
	})
}
