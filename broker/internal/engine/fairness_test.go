package engine

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/broker/internal/store"
)

func (r *rig) tryLimit(bytes int64) error {
	_, err := r.engine.PutVhost(guest, r.connection.vhost.name, func(spec *catalog.Vhost, _ bool) error {
		spec.Limits = catalog.Limits{catalog.LimitBytes: bytes}
		return nil
	})
	return err
}

func (r *rig) vhostBytes(t *testing.T) int64 {
	t.Helper()
	state, err := r.engine.Vhost(r.connection.vhost.name)
	must(t, err)
	return state.Bytes
}

func TestOnlyTheVhostsThatAreTheCauseAreOverTheirShare(t *testing.T) {
	const mib = 1 << 20
	for name, c := range map[string]struct {
		room, passing int64
		holds         []int64
		// inUse is their sum, unless they share bodies.
		inUse int64
		want  string
	}{
		"a lone vhost within four fifths":    {room: 210, holds: []int64{790}, want: "[]"},
		"a lone vhost past them":             {room: 190, holds: []int64{810}, want: "[810]"},
		"a flood among small backlogs":       {room: 190, holds: []int64{0, 10, 100, 700}, want: "[700]"},
		"a second flood":                     {room: 60, holds: []int64{10, 130, 800}, want: "[130 800]"},
		"many of one size":                   {room: 190, holds: []int64{10, 200, 200, 200, 200}, want: "[200 200 200 200]"},
		"a fanout, whose bodies count once":  {room: 500, holds: []int64{50_000}, inUse: 500, want: "[]"},
		"a flood beside a fanout":            {room: 100, holds: []int64{800, 50_000}, inUse: 900, want: "[800 50000]"},
		"the broker's alarm":                 {room: -5, holds: []int64{0, 10, 900}, want: "[900]"},
		"a disk that something else filled":  {room: -5, holds: []int64{0, 1}, want: "[]"},
		"a room that a compaction will take": {room: 60, passing: 64, holds: []int64{2, 100}, want: "[100]"},
		"a disk of unknown size":             {room: math.MaxInt64 / mib, holds: []int64{1 << 30}, want: "[]"},
	} {
		claims, sum, over := make([]claim, len(c.holds)), int64(0), []int64{}
		for i, held := range c.holds {
			claims[i].bytes, sum = held*mib, sum+held
		}
		if c.inUse != 0 {
			sum = c.inUse
		}
		weigh(claims, c.room*mib, c.passing*mib, sum*mib)
		for _, each := range claims {
			if each.headroom(blockingFill, minBlockedBytes) < 0 {
				over = append(over, each.bytes/mib)
			}
		}
		if fmt.Sprint(over) != c.want {
			t.Errorf("%s: %v are over, want %s", name, over, c.want)
		}
	}
}

func TestABlockedVhostStaysSoUntilItIsWellWithinItsShare(t *testing.T) {
	var since time.Time
	start := time.Now()
	for _, step := range []struct {
		after   time.Duration
		percent int64
		blocked bool
	}{
		{0, 79, false}, {0, 81, true}, {time.Millisecond, 10, true}, {time.Minute, 79, true}, {time.Minute, 71, true},
		{time.Minute, 69, false}, {time.Minute, 79, false},
	} {
		c := claim{bytes: step.percent << 20, weight: float64(step.percent << 20), room: float64((100 - step.percent) << 20)}
		if blocked := c.shouldBlock(&since, start.Add(step.after)); blocked != step.blocked {
			t.Fatalf("at %d%% after %v, it is blocked: %v", step.percent, step.after, blocked)
		}
	}
}

func TestLargeHeadersCountAsAVhostsBytesAlsoAfterARestart(t *testing.T) {
	const count, size = 20, 10_000
	r := startRigOn(t, store.Options{})
	r.declare(t, "q", nil)
	var properties message.Properties
	properties.SetHeaders(tableOf(t, fields{"padding": strings.Repeat("x", size)}))
	for range count {
		_, _, err := r.session.Publish([]Publication{{Confirmed: true, Message: message.Message{RoutingKey: []byte("q"), Properties: properties.Encode()}}})
		must(t, err)
	}
	expect := func(messages int64) {
		t.Helper()
		if got := r.vhostBytes(t); got > messages*size || got < messages*(size-queue.FreeMetadataBytes) {
			t.Fatalf("%d messages count as %d bytes", messages, got)
		}
	}
	expect(count)
	r.restart()
	expect(count)
	_, err := r.session.Get("q", true, func(*Delivery, int64) {})
	must(t, err)
	expect(count - 1)
	_, err = r.connection.PurgeQueue("q")
	must(t, err)
	expect(0)
}

func TestATransactionThatItsOwnBytesBlockIsDropped(t *testing.T) {
	r := startRig(t)
	r.declare(t, "q", nil)
	must(t, r.tryLimit(2<<20))
	must(t, r.session.UseTransactions())
	plenty := Room{Disk: 1 << 40, Memory: 1 << 40}
	r.engine.ReviewFairness(plenty)
	fill(t, r.session, "", "q", message.Persistent, 20, 128<<10)
	if r.engine.ReviewFairness(plenty); r.connection.Alarm() == nil {
		t.Fatal("its vhost is not blocked")
	}
	r.connection.vhost.blocked.withStaging = time.Now().Add(-2 * stagingTimeout)
	r.engine.ReviewFairness(plenty)
	if err := r.session.Commit(nil); err == nil || !strings.Contains(err.Error(), catalog.LimitBytes) || r.connection.Alarm() != nil {
		t.Errorf("the commit gives %v, and the alarm is %v", err, r.connection.Alarm())
	}
}

func TestAVhostThatHoldsNothingMoreIsChargedNothing(t *testing.T) {
	r := startRig(t, cramped)
	importer := r.in(t, "importer")
	importer.importing(t, "q", r, nil)
	r.declare(t, "q", nil)
	must(t, r.connection.Bind(catalog.Binding{Source: "amq.fanout", Destination: "q"}))
	fill(t, r.session, "amq.fanout", "", message.Transient, 100, 200)
	r.consumeAll(t, r.session, "q", 100)
	must(t, r.session.Settle(Settlement{Multiple: true}))
	if usage := &importer.connection.vhost.usage; usage.disk.bytes.Load() < 100*200 || usage.memory.bytes.Load() == 0 {
		t.Errorf("the importer is charged %d bytes of disk and %d of memory", usage.disk.bytes.Load(), usage.memory.bytes.Load())
	}
	_, _, err := importer.connection.DeleteQueue("q", DeleteIf{})
	must(t, err)
	for _, v := range r.engine.allVhosts() {
		if disk, memory := v.usage.disk.bytes.Load(), v.usage.memory.bytes.Load(); disk != 0 || memory != 0 {
			t.Errorf("%s is charged %d bytes of disk and %d of memory", v.name, disk, memory)
		}
	}
}
