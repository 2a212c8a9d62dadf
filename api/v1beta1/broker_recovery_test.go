package v1beta1

import (
	"strings"
	"testing"
)

func FuzzParseRecovery(f *testing.F) {
	for _, seed := range []string{"a.b-1:5", "a.b-1:0", "axb-1:5", "a.b-1:5\n", "a.b-$(X):5", "a.b:5", "a.b-1:99999999999999999999"} {
		f.Add(seed)
	}
	broker := &Broker{}
	broker.Name = "a.b"
	f.Fuzz(func(t *testing.T, text string) {
		r, err := ParseRecovery(broker, text)
		if err == nil && text != "" && (r.String() != text || r.Number == 0 || !strings.HasPrefix(r.Survivor, "a.b-") || len(r.Survivor) != len("a.b-0")) {
			t.Errorf("%q gives %+v", text, r)
		}
	})
}
