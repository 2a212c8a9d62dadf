package engine

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
	"github.com/warrenmq/warren/internal/arguments"
	"github.com/warrenmq/warren/internal/testenv"
)

// sighting is a delivery from the stream "log".
type sighting struct {
	offset, id, tag uint64
}

// follower is a consumer of that stream, on a session of its own.
type follower struct {
	*Session
	mu   sync.Mutex
	seen []sighting
}

func (f *follower) Cancelled(*Consumer) {}

func (f *follower) Deliver(_ *Consumer, d *Delivery) bool {
	offset, _ := d.Message.Decoded().Headers.Get(arguments.StreamOffset).Int()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.seen = append(f.seen, sighting{uint64(offset), uint64(binary.BigEndian.Uint32(d.Message.Body)), d.Tag})
	return true
}

func (f *follower) sightings() []sighting {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.seen
}

func (f *follower) await(t *testing.T, count int) []sighting {
	t.Helper()
	testenv.Eventually(t, fmt.Sprint(count, " deliveries"), func() bool { return len(f.sightings()) >= count })
	return f.sightings()
}

func (r *rig) follow(prefetch int, args fields) (f *follower, err error) {
	f = &follower{}
	if f.Session, err = r.connection.OpenSession(3, f); err != nil {
		return f, err
	}
	f.SetPrefetch(prefetch, false)
	table, _ := message.TableOf(args)
	return f, f.Consume(Subscription{Queue: "log", Arguments: table}, func(*Consumer) {})
}

func (r *rig) mustFollow(t *testing.T, prefetch int, args fields) *follower {
	t.Helper()
	f, err := r.follow(prefetch, args)
	must(t, err)
	return f
}

var (
	asStream  = fields{arguments.QueueType: arguments.Stream}
	fromFirst = fields{arguments.StreamOffset: "first"}
	named     = fields{arguments.StreamOffset: "first", arguments.StreamConsumerName: "n"}
)

func streamOf(maxBytes int64) fields {
	return fields{arguments.QueueType: arguments.Stream, arguments.MaxLengthBytes: maxBytes}
}

// streamLedger is what clients know of a stream on a broker that may lose power.
type streamLedger struct {
	last uint64
	// ids has the message that a reader has seen at each offset.
	ids       map[uint64]uint64
	confirmed map[uint64]bool
	// The named consumer has acknowledged the offsets below acked, and knows that those below synced are stored.
	acked, synced uint64
}

func (l *streamLedger) note(seen []sighting) error {
	for _, s := range seen {
		if id, known := l.ids[s.offset]; known && id != s.id {
			return fmt.Errorf("offset %d was message %d, and is now %d", s.offset, id, s.id)
		}
		l.ids[s.offset] = s.id
	}
	return nil
}

// step gives an error if the power is off.
func (l *streamLedger) step(random *rand.Rand, r *rig, consumer *follower) error {
	var batch []Publication
	for range 1 + random.IntN(12) {
		l.last++
		batch = append(batch, publication("", "log", message.Transient, append(binary.BigEndian.AppendUint32(nil, uint32(l.last)), make([]byte, random.IntN(600))...)))
	}
	if _, _, err := r.session.Publish(batch); err != nil {
		return err
	}
	if seen := consumer.sightings(); len(seen) > 0 && seen[len(seen)-1].offset >= l.acked {
		l.acked = seen[len(seen)-1].offset + 1
		if err := consumer.Settle(Settlement{Tag: seen[len(seen)-1].tag, Multiple: true}); err != nil {
			return err
		}
	}
	if err := r.connection.Sync(); err != nil {
		return err
	}
	for i := range batch {
		l.confirmed[l.last-uint64(i)] = true
	}
	l.synced = l.acked
	return nil
}

func (l *streamLedger) audit(t *testing.T, r *rig, trimmed bool) error {
	// What is to be trimmed must not go between the count and the reading.
	testenv.Eventually(t, "it is within its limit", func() bool { return !trimmed || r.queue("log").ReadyBytes <= 20_000 })
	state := r.queue("log")
	f := r.mustFollow(t, 1<<16, fromFirst)
	defer f.Close()
	seen, present := f.await(t, int(state.Ready)), map[uint64]bool{}
	for i, s := range seen {
		if present[s.id] = true; s.offset != state.Stream.FirstOffset+uint64(i) || i > 0 && s.id <= seen[i-1].id {
			return fmt.Errorf("delivery %d is %+v, of a stream that is %+v", i, s, state.Stream)
		}
	}
	for id := range l.confirmed {
		if !present[id] && (!trimmed || state.ReadyBytes < 19_000 || id > seen[0].id) {
			return fmt.Errorf("message %d was confirmed, and is lost", id)
		}
	}
	if _, wasSeen := l.ids[state.Stream.NextOffset]; wasSeen {
		return fmt.Errorf("offset %d was delivered, and is free again", state.Stream.NextOffset)
	}
	at := state.Stream.Consumers[0].Offset
	if at < l.synced || at > max(l.acked, state.Stream.FirstOffset) {
		return fmt.Errorf("the consumer resumes at %d, and had acknowledged those below %d to %d", at, l.synced, l.acked)
	}
	l.acked = at
	return l.note(seen)
}

func TestAStreamsOffsetsAndPlacesHoldThroughPowerCuts(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*powerCutSeeds / 3) {
		random, fs, trimmed := rand.New(rand.NewPCG(seed, 0)), simfs.New(seed), seed%2 == 1
		l := &streamLedger{ids: map[uint64]uint64{}, confirmed: map[uint64]bool{}}
		var untilCut atomic.Int64
		fs.Intercept(func(op simfs.Op) error {
			if op.Kind == simfs.Sync {
				time.Sleep(50 * time.Microsecond) // a reader must have the time to be shown too much
			}
			if untilCut.Add(-1) == 0 {
				fs.CutPower()
			}
			return nil
		})
		for cut := range 8 {
			untilCut.Store(-1)
			r := simulated(t, fs)
			if cut == 0 && trimmed {
				r.declare(t, "log", streamOf(20_000))
			} else if cut == 0 {
				r.declare(t, "log", asStream)
			} else if err := l.audit(t, r, trimmed); err != nil {
				t.Fatalf("seed %d, after %d cuts: %v", seed, cut, err)
			}
			consumer, tail := r.mustFollow(t, 40, named), r.mustFollow(t, 1<<16, nil)
			untilCut.Store(1 + random.Int64N(300))
			for l.step(random, r, consumer) == nil {
				continue
			}
			_ = r.close()
			must(t, errors.Join(l.note(consumer.sightings()), l.note(tail.sightings())))
		}
	}
}

func TestAReaderIsNotShownWhatIsNotCommitted(t *testing.T) {
	fs := simfs.New(1)
	r := simulated(t, fs)
	defer r.close()
	r.declare(t, "log", asStream)
	fill(t, r.session, "", "log", message.Persistent, 1, 8)
	syncing := make(chan struct{})
	fs.Intercept(func(op simfs.Op) error {
		if op.Kind == simfs.Sync {
			<-syncing
		}
		return nil
	})
	_, _, err := r.session.Publish([]Publication{publication("", "log", message.Persistent, make([]byte, 8))})
	must(t, err)
	f := r.mustFollow(t, 10, fromFirst)
	found, _, err := r.connection.Browse("log", Selection{}, 10)
	if seen := f.await(t, 1); len(seen) != 1 || len(found) != 1 || err != nil {
		t.Errorf("before the sync, a consumer got %d messages and a browse %d (%v)", len(seen), len(found), err)
	}
	close(syncing)
	f.await(t, 2)
}

func TestASlowReadOfAStreamHoldsUpNoOtherQueue(t *testing.T) {
	fs := simfs.New(1)
	r := simulated(t, fs)
	defer r.close()
	r.declare(t, "log", asStream)
	r.declare(t, "live", nil)
	fill(t, r.session, "", "log", message.Persistent, 3, 8)
	stalled, resume := stallNextRead(t, fs)
	f := r.mustFollow(t, 10, fromFirst)
	<-stalled
	fill(t, r.session, "", "live", message.Persistent, 3, 8)
	r.drainsInOrder(t, "live", 3)
	resume()
	f.await(t, 3)
}

func TestReadersKeepTheirOrderWhileAStreamIsTrimmedAndCompacted(t *testing.T) {
	t.Parallel()
	r := simulated(t, simfs.New(1))
	defer r.close()
	r.declare(t, "log", streamOf(100_000))
	var followers []*follower
	const rounds, perRound = 40, 100
	for round := range rounds {
		if round%4 == 0 {
			followers = append(followers, r.mustFollow(t, 30+round*10, fromFirst))
		}
		fill(t, r.session, "", "log", message.Persistent, perRound, 500)
		for _, f := range followers {
			must(t, f.Settle(Settlement{Multiple: true}))
		}
	}
	r.awaitReady(t, "log", 200)
	for _, f := range followers {
		testenv.Eventually(t, "it comes to the end", func() bool {
			seen := f.sightings()
			must(t, f.Settle(Settlement{Multiple: true}))
			return len(seen) > 0 && seen[len(seen)-1].offset == rounds*perRound-1
		})
		for i, s := range f.sightings() {
			if s.id != s.offset%perRound || i > 0 && s.offset <= f.sightings()[i-1].offset {
				t.Fatalf("delivery %d is %+v", i, s)
			}
		}
		f.Close()
	}
	if state, free := r.queue("log"), r.engine.cache.Free.Load(); state.ReadyBytes != 100_000 || state.Unacked != 0 || free != r.engine.config.CacheBytes {
		t.Errorf("it ends with %+v, and %d bytes of the cache free", state.Depth, free)
	}
}

func TestStalledReadersKeepWithinTheCache(t *testing.T) {
	r := startRig(t, caching(256<<10))
	r.declare(t, "log", asStream)
	fill(t, r.session, "", "log", message.Persistent, 400, 20_000)
	var followers []*follower
	for i := range 200 {
		followers = append(followers, r.mustFollow(t, 1, fields{arguments.StreamOffset: int64(2 * i)}))
	}
	for _, f := range followers {
		f.await(t, 1)
	}
	testenv.Eventually(t, "half of the cache is free", func() bool { return r.engine.cache.Free.Load() >= 128<<10 })
	for i, f := range followers {
		if must(t, f.Settle(Settlement{Tag: 1})); f.await(t, 2)[1].id != uint64(2*i+1) {
			t.Fatalf("reader %d got %+v", i, f.sightings())
		}
	}
}

func TestARestoredStreamHasItsOffsetsTimesAndPlaces(t *testing.T) {
	r := simulated(t, simfs.New(1))
	r.declare(t, "log", streamOf(5000))
	r.declare(t, "spent", fields{arguments.QueueType: arguments.Stream, arguments.MaxLengthBytes: int64(0)})
	fill(t, r.session, "", "log", message.Persistent, 100, 100)
	r.awaitReady(t, "log", 50)
	f := r.mustFollow(t, 10, named)
	must(t, f.Settle(Settlement{Tag: f.await(t, 10)[6].tag, Multiple: true}))
	before, _, err := r.connection.Browse("log", Selection{}, 1)
	must(t, err)

	// The second backup is of a restored stream, and goes into one that the operator has made again.
	for _, declared := range []bool{false, true} {
		data, fs := r.backUp(t), simfs.New(2)
		must(t, r.close())
		if r = simulated(t, fs); declared {
			r.declare(t, "log", streamOf(5000))
			r.mustFollow(t, 1, named)
			r.mustFollow(t, 1, fields{arguments.StreamConsumerName: "other"})
		}
		must(t, errors.Join(r.restore(data), r.close()))
		r = simulated(t, fs)
		after, _, err := r.connection.Browse("log", Selection{}, 1)
		must(t, err)
		got, first := fmt.Sprint(r.queue("log").Stream), r.mustFollow(t, 1, named).await(t, 1)[0]
		if got != "&{50 100 [{n {57 43} 0}]}" || first.offset != 57 || first.id != 57 || after[0].ID != "50" || after[0].ArrivedAt != before[0].ArrivedAt {
			t.Fatalf("the stream is %s, begins with %+v, and resumes with %+v", got, after[0], first)
		}
	}
	must(t, r.close())
}

func TestAStreamKeepsThePlacesOfOnlySoManyNames(t *testing.T) {
	r, err := openRig("data", store.Options{FS: simfs.New(1)})
	must(t, err)
	defer r.close()
	_, err = r.connection.DeclareQueue(catalog.Queue{Name: "log", Durable: true, Arguments: tableOf(t, asStream)})
	must(t, err)
	var f *follower
	for i := range maxNamedReaders {
		f = r.mustFollow(t, 1, fields{arguments.StreamConsumerName: fmt.Sprint(i)})
	}
	_, overLimit := r.follow(1, named)
	if running := r.connection.ForgetStreamConsumer("log", "999"); KindOf(overLimit) != Precondition || KindOf(running) != Precondition {
		t.Fatalf("one more name gives %v, and forgetting one that runs %v", overLimit, running)
	}
	f.Close()
	must(t, r.connection.ForgetStreamConsumer("log", "999"))
	r.mustFollow(t, 1, named)
}

// timedOutFollower gives a consumer of that name whose first delivery has just timed out.
func (r *rig) timedOutFollower(t *testing.T, name string, timeout time.Duration) *follower {
	t.Helper()
	f := r.mustFollow(t, 1, fields{arguments.StreamOffset: "first", arguments.StreamConsumerName: name, arguments.ConsumerTimeout: timeout.Milliseconds()})
	f.await(t, 1)
	must(t, r.connection.run(func(*vhost) error {
		if f.unacked.Len() > 0 {
			f.unacked.At(0).sentAt = 0
		}
		return nil
	}))
	f.takeBackOverdue()
	return f
}

func TestANamedConsumerThatHasTimedOutMakesWayForOneThatComesLater(t *testing.T) {
	r := startRig(t)
	r.declare(t, "log", asStream)
	fill(t, r.session, "", "log", message.Persistent, 1, 8)
	r.timedOutFollower(t, "n", time.Hour)
	r.mustFollow(t, 1, named).await(t, 1)
}

func TestOneNamesTimeoutDoesNotProlongTheProbationOfAnother(t *testing.T) {
	r := startRig(t)
	r.declare(t, "log", asStream)
	fill(t, r.session, "", "log", message.Persistent, 1, 8)
	quick := r.timedOutFollower(t, "quick", 100*time.Millisecond)
	r.timedOutFollower(t, "slow", time.Hour)
	quick.await(t, 2)
}

func TestAStreamIsReadAgainAfterAPanicInARead(t *testing.T) {
	t.Parallel()
	fs := simfs.New(1)
	r := simulated(t, fs)
	defer r.close()
	r.declare(t, "log", asStream)
	fill(t, r.session, "", "log", message.Persistent, 3, 8)
	var panicked atomic.Bool
	fs.Intercept(func(op simfs.Op) error {
		if op.Kind == simfs.Read && panicked.CompareAndSwap(false, true) {
			panic("a fault in a read")
		}
		return nil
	})
	r.mustFollow(t, 10, fromFirst).await(t, 3)
}

func TestARestoreDoesNotGiveOutTheOffsetOfADamagedLastMessageAgain(t *testing.T) {
	fs, last := simfs.New(1), []byte("the last message")
	r := simulated(t, fs)
	r.declare(t, "log", asStream)
	fill(t, r.session, "", "log", message.Persistent, 2, 8)
	_, _, err := r.session.Publish([]Publication{publication("", "log", message.Persistent, last)})
	must(t, err)
	f := r.mustFollow(t, 10, named)
	must(t, errors.Join(f.Settle(Settlement{Tag: f.await(t, 3)[2].tag, Multiple: true}), r.close()))
	files := fs.Files()
	for _, data := range files {
		if at := bytes.Index(data, last); at >= 0 {
			data[at] ^= 1
		}
	}
	r = simulated(t, simfs.Holding(files))
	data := r.backUp(t)
	must(t, r.close())

	r = simulated(t, simfs.New(2))
	defer r.close()
	must(t, r.restore(data))
	if state := r.queue("log"); state.Ready != 2 || state.Stream.NextOffset != 3 {
		t.Fatalf("the stream has %d messages, and is %+v", state.Ready, state.Stream)
	}
	fill(t, r.session, "", "log", message.Persistent, 1, 8)
	if got := r.mustFollow(t, 1, named).await(t, 1)[0]; got.offset != 3 {
		t.Errorf("the consumer resumes with %+v", got)
	}
}

func TestStreamsAndMQTT5AreRefusedWhileAClusterHasTheFirstFormat(t *testing.T) {
	r, raise := leadAtFirstFormat(t)
	try := func() []error {
		_, declared := r.connection.DeclareQueue(catalog.Queue{Name: "log", Durable: true, Arguments: tableOf(t, asStream)})
		_, byDefault := r.engine.PutVhost(guest, "logs", func(spec *catalog.Vhost, _ bool) error { spec.DefaultQueueType = arguments.Stream; return nil })
		return []error{declared, byDefault, r.engine.CheckMQTT5()}
	}
	for i, err := range try() {
		if !strings.Contains(fmt.Sprint(err), "needs format 2") {
			t.Errorf("try %d gives %v", i, err)
		}
	}
	raise()
	must(t, errors.Join(try()...))
}

func TestAStreamTakesImportsWithinItsRetention(t *testing.T) {
	exporter := startRig(t)
	importer := exporter.in(t, "importer")
	importer.importing(t, "log", exporter, streamOf(5000))
	fill(t, exporter.session, "amq.fanout", "", message.Transient, 100, 100)
	testenv.Eventually(t, "it is trimmed", func() bool {
		state, _, _ := exporter.engine.Queue("importer", "log")
		return state.Ready == 50
	})
	f := importer.mustFollow(t, 100, fromFirst)
	defer f.Close()
	if last := f.await(t, 50)[49]; last.offset != 99 || last.id != 99 {
		t.Errorf("the last is %+v", last)
	}
}
