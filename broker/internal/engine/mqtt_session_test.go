package engine

import (
	"fmt"
	"testing"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
	"github.com/warrenmq/warren/internal/testenv"
)

func withMQTTSessions(c *Config) { c.MQTTSessionBytes = 100 << 10 }

// clientWithWill leaves its will in the queue "wills", a millisecond after its connection ends.
func clientWithWill(id string) MQTTClient {
	m := publication("", "wills", message.Persistent, []byte(id)).Message
	return MQTTClient{ID: id, Expiry: 1, Will: &catalog.Will{Delay: 1, RoutingKey: m.RoutingKey, Properties: m.Properties, Body: m.Body}}
}

func TestEachDelayedWillIsPublishedOnceThroughPowerCuts(t *testing.T) {
	const clients = 20
	for seed := range uint64(10) {
		fs := simfs.New(seed)
		open := func() *rig {
			r, err := openRig("data", store.Options{FS: fs}, withMQTTSessions, cramped)
			must(t, err)
			return r
		}
		r := open()
		r.declare(t, "wills", nil)
		var sessions []*MQTTSession
		for i := range clients {
			s, _, err := r.connection.OpenMQTTSession(clientWithWill(fmt.Sprint(i)))
			must(t, err)
			sessions = append(sessions, s)
		}
		must(t, r.connection.Sync())
		for _, s := range sessions[:seed] {
			s.Close(r.connection, 1, true)
		}
		for range 3 {
			fs.CutPower()
			_ = r.close() // its disk is gone
			r = open()
		}
		testenv.Eventually(t, "the sessions have ended", func() bool { return r.engine.Totals().MQTT.Sessions == 0 })
		if wills := r.queue("wills").Ready; wills != clients {
			t.Errorf("seed %d: %d wills, want %d", seed, wills, clients)
		}
		must(t, r.close())
	}
}

func TestAVhostWithManyMQTTSessionsLeavesRoomForOthersAndKeepsItsOwn(t *testing.T) {
	r := startRig(t, withMQTTSessions)
	var err error
	for i := 0; err == nil && i < 1000; i++ {
		_, _, err = r.connection.OpenMQTTSession(clientWithWill(fmt.Sprint(i)))
	}
	if used := r.engine.Totals().MQTT.SessionBytes; KindOf(err) != NotAllowed || used > 75<<10 {
		t.Fatalf("got %v at %d bytes", err, used)
	}
	for _, client := range []MQTTClient{clientWithWill("0"), {ID: "ends with its connection"}} {
		_, _, err = r.connection.OpenMQTTSession(client)
		must(t, err)
	}
	_, _, err = r.in(t, "other").connection.OpenMQTTSession(clientWithWill("0"))
	must(t, err)
}
