package queue_test

import (
	"cmp"
	"flag"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
	"github.com/warrenmq/warren/internal/arguments"
	"github.com/warrenmq/warren/internal/testenv"
)

var seeds = flag.Int("seeds", 8, "how many random histories to compare with the model of a queue")

// The queue's settings, in milliseconds. Clients act only at multiples of tick.
const (
	tick                  = 20
	firstWait, lastWait   = 100, 300
	timeout, window, days = 3000, 20_000, 24 * 3600 * 1000
	deliveryLimit         = 3
)

type modelMessage struct {
	number, order, returns int
	id                     string
	transient, sent        bool
	// due is when it leaves the delayed or the taken messages.
	due int64
	tag uint64
}

// model is a queue with delays, retries, a consumer timeout and deduplication, written as simply as can be, beside the
// real one. The clock is simulated, so the two must agree to the millisecond.
type model struct {
	t      *testing.T
	random *rand.Rand
	// crashed says that messages may be flagged as redelivered without having been sent.
	quorum, crashed bool

	fs         *simfs.FS
	store      *store.Store
	engine     *engine.Engine
	connection *engine.Connection
	session    *engine.Session

	published, arrivals, parked int
	ready, delayed, taken       []modelMessage
	timedOut                    []uint64
	// seen has when each id was taken: for persistent messages, and for transient ones.
	seen map[bool]map[string]int64
}

func TestAQueueFollowsItsModelThroughTimeRestartsAndCrashes(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := &model{t: t, random: rand.New(rand.NewPCG(seed, 0)), quorum: seed%3 == 0, fs: simfs.New(seed), seen: map[bool]map[string]int64{false: {}, true: {}}}
				m.open()
				defer func() { m.close() }()
				m.declare()
				for range 400 {
					m.step()
					m.compare()
				}
				m.restart(31 * days)
				m.compare()
				m.take(len(m.ready))
			})
		})
	}
}

func now() int64 { return time.Now().UnixMilli() }

func (m *model) must(err error) {
	m.t.Helper()
	testenv.Must(m.t, err)
}

func (m *model) open() {
	var err error
	quiet := slog.New(slog.NewTextHandler(m.t.Output(), &slog.HandlerOptions{Level: slog.LevelError}))
	m.store, err = store.Open("data", store.Options{FS: m.fs, Logger: slog.New(slog.DiscardHandler)})
	m.must(err)
	m.engine, err = engine.Open(m.store, engine.Config{Logger: quiet, MaxMessageBytes: 1 << 20, CacheBytes: 1 << 20, TrackedBytes: 64 << 20, IDBytes: 64 << 20})
	m.must(err)
	guest, err := m.engine.Login(engine.Credentials{Username: "guest", Password: "guest"}, netip.IPv6Loopback())
	m.must(err)
	m.connection, err = m.engine.ConnectForRequest(guest, "/")
	m.must(err)
	m.session, err = m.connection.OpenSession(1, nil)
	m.must(err)
}

func (m *model) close() {
	m.engine.Stop()
	m.session.Close()
	m.engine.Close()
	_ = m.store.Close() // fails after a crash
}

func (m *model) declare() {
	args, err := message.TableOf(map[string]any{
		arguments.QueueType: map[bool]string{true: arguments.Quorum, false: arguments.Classic}[m.quorum],
		arguments.RetryType: arguments.RetryAll, arguments.RetryBackoff: arguments.Exponential, arguments.RetryMin: firstWait, arguments.RetryMax: lastWait,
		arguments.DeliveryLimit: deliveryLimit, arguments.ConsumerTimeout: timeout, arguments.DeduplicationWindow: window,
	})
	m.must(err)
	_, err = m.connection.DeclareQueue(catalog.Queue{Name: "q", Durable: true, Arguments: args})
	m.must(err)
}

func (m *model) step() {
	switch roll := m.random.IntN(200); {
	case roll < 60:
		m.publish(1+m.random.IntN(20), 0, []int64{0, 50, 5000, 30 * days}[m.random.IntN(4)])
	case roll < 62: // more than a bucket may index, close together
		m.publish(5000, []int64{600, 9000, days}[m.random.IntN(3)], []int64{1, 40, 900}[m.random.IntN(3)])
	case roll < 100:
		m.take(min(len(m.ready), m.random.IntN(30)))
	case roll < 104:
		m.take(len(m.ready))
		m.settle(len(m.taken)-1, true, engine.Accept)
	case roll < 140 && len(m.taken) > 0:
		m.settle(m.random.IntN(len(m.taken)), m.random.IntN(3) == 0, []engine.Disposition{engine.Accept, engine.Requeue, engine.Fail}[m.random.IntN(3)])
	case roll < 145 && len(m.timedOut) > 0:
		m.must(m.session.Settle(engine.Settlement{Tag: m.timedOut[m.random.IntN(len(m.timedOut))], Disposition: engine.Disposition(m.random.IntN(3))}))
	case roll < 190:
		time.Sleep(time.Duration(tick*(1+m.random.IntN(1<<m.random.IntN(9)))) * time.Millisecond)
	case roll == 190:
		m.releaseAll()
	case roll == 191:
		purged, err := m.connection.PurgeDelayed("q")
		m.expect("purged", int(purged), len(m.delayed), err)
		m.delayed = nil
	case roll < 195:
		m.compareDelayed()
	default:
		m.restart([]int64{0, 2000, days}[m.random.IntN(3)])
	}
}

// publish delays each message by least, and by up to spread more.
func (m *model) publish(count int, least, spread int64) {
	batch := make([]engine.Publication, count)
	for i := range batch {
		m.published++
		sent := modelMessage{number: m.published, id: strconv.Itoa(m.published), transient: m.random.IntN(5) == 0, due: now() + least + m.random.Int64N(spread+1)}
		if m.random.IntN(5) == 0 {
			sent.id = strconv.Itoa(m.published - m.random.IntN(1<<m.random.IntN(12)))
		}
		properties := message.Properties{Present: message.MessageID | message.DeliveryMode, MessageID: []byte(sent.id), DeliveryMode: message.Persistent}
		if sent.transient {
			properties.DeliveryMode = message.Transient
		}
		properties.SetHeaders(message.Table{}.Append(arguments.DeliveryTimeHeader, message.Int(sent.due)))
		batch[i].Message = message.Message{RoutingKey: []byte("q"), Properties: properties.Encode(), Body: []byte(strconv.Itoa(sent.number))}
		sent.transient = sent.transient && !m.quorum
		m.arrive(sent)
	}
	_, _, err := m.session.Publish(batch)
	m.must(err)
}

func (m *model) arrive(sent modelMessage) {
	within := func(transient bool) bool { return now()-m.seen[transient][sent.id] <= window }
	if within(false) || within(sent.transient) {
		return
	}
	if m.seen[sent.transient][sent.id] = now(); sent.due > now() {
		m.delayed = append(m.delayed, sent)
	} else {
		m.makeReady(sent)
	}
}

func (m *model) makeReady(waiting ...modelMessage) {
	for _, each := range waiting {
		m.arrivals++
		each.order = m.arrivals
		m.ready = append(m.ready, each)
	}
}

func (m *model) take(count int) {
	for _, want := range m.ready[:count] {
		var got [2]int
		_, err := m.session.Get("q", false, func(d *engine.Delivery, _ int64) {
			if d.Redelivered != want.sent && (want.sent || !m.crashed) {
				m.t.Errorf("message %d has the flag %t", want.number, d.Redelivered)
			}
			want.sent = true
			got[0], _ = strconv.Atoi(string(d.Message.Body))
			got[1], want.tag, want.due = int(d.DeliveryCount), d.Tag, now()+timeout+1
		})
		m.expect("the next message and its returns", got, [2]int{want.number, want.returns}, err)
		m.taken = append(m.taken, want)
	}
	m.ready = m.ready[count:]
}

func (m *model) settle(last int, multiple bool, disposition engine.Disposition) {
	if last < 0 {
		return
	}
	first := last
	if multiple {
		first = 0
	}
	m.must(m.session.Settle(engine.Settlement{Tag: m.taken[last].tag, Multiple: multiple, Disposition: disposition}))
	for i := first; i <= last && disposition != engine.Accept; i++ {
		m.giveBack(m.taken[i], now())
	}
	m.taken = slices.Delete(m.taken, first, last+1)
}

func (m *model) giveBack(returned modelMessage, at int64) {
	if returned.returns++; returned.returns > deliveryLimit {
		m.parked++
		return
	}
	returned.due = at + min(int64(firstWait)<<(returned.returns-1), lastWait) + 1
	m.delayed = append(m.delayed, returned)
}

func (m *model) sortDelayed() {
	slices.SortStableFunc(m.delayed, func(a, b modelMessage) int { return cmp.Compare(a.due, b.due) })
}

func (m *model) releaseAll() {
	var released int64
	for selection, more := (engine.Selection{}), true; more; more = selection.Cursor != "" {
		step, err := m.connection.ReleaseDelayed("q", selection, math.MaxInt64)
		m.must(err)
		released, selection.Cursor = released+step.Sent, step.Next
	}
	m.expect("released", int(released), len(m.delayed), nil)
	m.sortDelayed()
	m.makeReady(m.delayed...)
	m.delayed = nil
}

// restart costs no attempt, and neither does a crash.
func (m *model) restart(downtime int64) {
	crashes := m.random.IntN(2) == 0
	if m.must(m.engine.Sync()); crashes {
		m.crashed = true
		m.fs.CutPower()
	}
	m.close()
	time.Sleep(time.Duration(downtime) * time.Millisecond)
	m.open()
	isLost := func(waiting modelMessage) bool { return waiting.transient && crashes }
	m.ready, m.delayed = slices.DeleteFunc(slices.Concat(m.taken, m.ready), isLost), slices.DeleteFunc(m.delayed, isLost)
	slices.SortFunc(m.ready, func(a, b modelMessage) int { return cmp.Compare(a.order, b.order) })
	m.taken, m.timedOut, m.seen[true] = nil, nil, map[string]int64{}
}

// compare lets the model catch up with the clock first.
func (m *model) compare() {
	m.t.Helper()
	for ; len(m.taken) > 0 && m.taken[0].due <= now(); m.taken = m.taken[1:] {
		m.timedOut = append(m.timedOut, m.taken[0].tag)
		m.giveBack(m.taken[0], m.taken[0].due)
	}
	for m.sortDelayed(); len(m.delayed) > 0 && m.delayed[0].due <= now(); m.delayed = m.delayed[1:] {
		m.makeReady(m.delayed[0])
	}
	synctest.Wait()
	q, _, err := m.engine.Queue("/", "q")
	m.expect("ready, delayed, unacknowledged and parked", [4]int{int(q.Ready), int(q.Delayed), int(q.Unacked), int(q.Parked)},
		[4]int{len(m.ready), len(m.delayed), len(m.taken), m.parked}, err)
}

func (m *model) compareDelayed() {
	dueAt := map[string]int64{}
	for selection, more := (engine.Selection{Delayed: true}), true; more; more = selection.Cursor != "" {
		found, progress, err := m.connection.Browse("q", selection, 1+m.random.IntN(1000))
		m.must(err)
		for _, each := range found {
			dueAt[string(each.Message.Body)] += each.DueAt
		}
		selection.Cursor = progress.Next
	}
	m.expect("delayed messages shown", len(dueAt), len(m.delayed), nil)
	for _, want := range m.delayed {
		m.expect("a due time", dueAt[strconv.Itoa(want.number)], want.due, nil)
	}
}

func (m *model) expect(what string, got, want any, err error) {
	m.t.Helper()
	if m.must(err); got != want {
		m.t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
