package cpushare

import "testing"

func TestALightClientCountsForASecond(t *testing.T) {
	const now = 1_800_000_000_000
	s := &Sharer{}
	if s.HasLightClients(now) {
		t.Error("there is one before any message")
	}
	s.NoteLightClient(now)
	for since, want := range map[int64]bool{0: true, 999: true, 1000: false, -60_000: false} {
		if s.HasLightClients(now+since) != want {
			t.Errorf("%d ms after its message, it is not %v", since, want)
		}
	}
}
