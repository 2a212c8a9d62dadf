package migrate

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/warrenmq/warren/internal/arguments"
	"github.com/warrenmq/warren/internal/brokerclient"
)

const (
	// shovelPrefix starts the name of each shovel that a run makes, by which the next run knows it.
	shovelPrefix = "warren-migrate."
	pollInterval = 50 * time.Millisecond
	// countInterval is the least time between two counts of the old broker. A slow one is repeated less often.
	countInterval, countRestFactor = 500 * time.Millisecond, 5

	// How long a shovel may move nothing while both brokers answer: if it is refused or its destination is full, if it has
	// not connected in this run, or for any other reason. The last is longer than a shovel's backoff and its wait for a lost consumer.
	refusedTime, unreachableTime, stalledTime = 2 * time.Second, 10 * time.Second, 45 * time.Second
	// overtime is how long a shovel goes on after it has moved all that was counted, if its queue is never empty.
	overtime = 5 * time.Second
	// cleanupTime is how long an interrupted run tries to delete its shovels.
	cleanupTime = 20 * time.Second
)

const overLimit = "and the limit is"

// refusals are the words of a shovel's reason that waiting will not change.
var refusals = []string{"ACCESS_REFUSED", "NOT_ALLOWED", "NOT_FOUND", "refused for user", "not found", overLimit, "are the same", "certificate", "is full"}

// mover runs a shovel for each queue, a few at a time.
type mover struct {
	*migration
	queues queues
	jobs   []*job
	// connected says that a shovel of this run has reached the old broker.
	connected bool
	// counts are those of the old broker at countedAt, and nextCount is when it may be asked again.
	counts               contents
	countedAt, nextCount time.Time
}

// job is a queue's shovel.
type job struct {
	*queue
	shovel brokerclient.Shovel
	// expected is how many messages were ready, and forwarded how many it has moved since.
	expected, forwarded int64
	// lastCount is the shovel's own count at the last look.
	lastCount int64
	// outages is that of the migration at the last look.
	outages int
	// movedAt is when it last moved a message or a broker came back, and reachedAt when it had moved all that was expected.
	movedAt, reachedAt time.Time
}

func shovelFor(queue brokerclient.Key) brokerclient.Shovel {
	name := shovelPrefix + queue.Name
	if len(name) > 255 {
		name = fmt.Sprintf("%s%x", shovelPrefix, sha256.Sum256([]byte(queue.Name)))
	}
	return brokerclient.Shovel{Vhost: queue.Vhost, Name: name}
}

func (mv *mover) define(q *queue) brokerclient.Shovel {
	s := shovelFor(q.Key())
	s.Definition = brokerclient.Table{
		brokerclient.ShovelSrcQueue: q.Name, "src-predeclared": true, "reconnect-delay": 0.25,
		brokerclient.ShovelDestURI: "amqp:///" + escape(q.Vhost), brokerclient.ShovelDestQueue: q.Name, "dest-predeclared": true, "dest-verbatim": true,
	}
	if q.dropsAfterFewReturns() {
		s.Definition["src-prefetch-count"] = int64(1)
	}
	var uris []string
	for _, address := range mv.FromAMQP {
		in := *address
		in.Path, in.RawPath = "/"+q.Vhost, "/"+escape(q.Vhost)
		if uris = append(uris, in.String()); in.Scheme == "amqps" && mv.FromCA != "" {
			s.Definition["src-cacert"] = mv.FromCA
		}
	}
	return s.WithURIs(brokerclient.ShovelSrcURI, uris...)
}

func escape(vhost string) string { return strings.ReplaceAll(url.QueryEscape(vhost), "+", "%20") }

// readShovels gives those that a run has made, in the vhosts of this one.
func (mv *mover) readShovels(ctx context.Context) (map[brokerclient.Key]brokerclient.ShovelProgress, error) {
	var all []brokerclient.ShovelProgress
	err := mv.ask(ctx, mv.To, func() (err error) { all, err = mv.To.ShovelProgress(ctx); return err })
	own := map[brokerclient.Key]brokerclient.ShovelProgress{}
	for _, s := range all {
		if strings.HasPrefix(s.Name, shovelPrefix) && mv.covers(s.Vhost) {
			own[brokerclient.ShovelKey(s.Vhost, s.Name)] = s
		}
	}
	return own, err
}

// chooseWork gives a job for each queue that may have messages to move. It takes over the shovels of a run that was killed.
func (mv *mover) chooseWork(ctx context.Context, definitions objects) (work []*job, err error) {
	onWarren, err := mv.readContents(ctx, mv.To)
	if err != nil {
		return nil, err
	}
	left, err := mv.readShovels(ctx)
	if err != nil {
		return nil, err
	}
	for _, q := range mv.queues.sorted() {
		earlier, running := left[shovelFor(q.Key()).Key()]
		if q.keepsShovel {
			delete(left, shovelFor(q.Key()).Key())
		}
		if !q.listed || q.obstacle != "" || !running && (q.isEmpty() || q.Outage != "" || q.idle && q.ready() <= 0) {
			continue
		}
		to, exists := onWarren[q.Key()]
		if q.obstacle = mv.obstacleTo(q, to, exists); q.obstacle == "" {
			q.obstacle = mv.missingPermission(q, definitions)
		}
		if q.obstacle != "" {
			continue
		}
		if !q.tried {
			q.onWarrenBefore = ptr.Deref(to.Messages, 0)
			mv.noteRisks(q, to, running)
		}
		j := &job{queue: q, shovel: mv.define(q), expected: q.ready(), lastCount: ptr.Deref(earlier.Forwarded, 0)}
		if q.tried, q.inexact = true, q.inexact || running; running {
			work = slices.Insert(work, 0, j)
			delete(left, j.shovel.Key())
		} else {
			work = append(work, j)
		}
	}
	for key := range left {
		if err := mv.deleteShovel(ctx, brokerclient.Shovel{Vhost: key.Vhost, Name: key.Name}); err != nil {
			return nil, err
		}
	}
	return work, nil
}

// missingPermission knows only of the old broker's own users, and not of those from a directory.
func (mv *mover) missingPermission(q *queue, definitions objects) string {
	user := mv.FromAMQP[0].User.Username()
	if definitions[brokerclient.UserKey(user)] == nil || definitions[brokerclient.Permission{Vhost: q.Vhost, User: user}.Key()] != nil {
		return ""
	}
	return fmt.Sprintf("user %q has no permission in its vhost on %s. Let it read the vhost's queues, and run this again", user, mv.nameOf(mv.From))
}

// move returns when every job has ended. However it ends, it tries to leave no shovel behind.
func (mv *mover) move(ctx context.Context, work []*job) (err error) {
	defer func() { err = errors.Join(err, mv.abandon(ctx)) }()
	for all := len(work); len(work)+len(mv.jobs) > 0; {
		for ; len(work) > 0 && len(mv.jobs) < mv.Parallel; work = work[1:] {
			if err := mv.start(ctx, work[0]); err != nil {
				return err
			}
		}
		pause(ctx, pollInterval)
		if err := mv.poll(ctx); err != nil {
			return err
		}
		progress := Progress{QueuesDone: all - len(work) - len(mv.jobs), Queues: all}
		for _, q := range mv.queues {
			if q.tried {
				progress.Moved, progress.Messages = progress.Moved+q.moved, progress.Messages+max(q.found, q.moved)
			}
		}
		mv.Progress(progress)
	}
	return nil
}

func (mv *mover) start(ctx context.Context, j *job) error {
	mv.jobs = append(mv.jobs, j)
	err := mv.ask(ctx, mv.To, func() error {
		if err := mv.allowSelf(ctx, j.Vhost); err != nil {
			return err
		}
		return mv.To.Create(ctx, j.shovel)
	})
	j.movedAt, j.outages = time.Now(), mv.outages
	if refusal, refused := errors.AsType[*brokerclient.RefusedError](err); refused {
		return mv.finish(ctx, j, "Warren refuses its shovel: "+refusal.Reason)
	}
	return err
}

// allowSelf gives Warren's administrator a permission in a vhost where it has none, since a shovel has its maker's rights.
func (mv *mover) allowSelf(ctx context.Context, vhost string) error {
	all := brokerclient.Permission{Vhost: vhost, User: mv.To.Account().Username(), Configure: ".*", Write: ".*", Read: ".*"}
	if found, err := mv.To.Read(ctx, all.Key()); err != nil || len(found) > 0 {
		return err
	}
	return mv.To.Create(ctx, all)
}

// poll looks at each job once, and ends those that are done or stuck.
func (mv *mover) poll(ctx context.Context) error {
	// The old broker is asked only while a shovel stands still. That is also how its absence is noticed.
	if slices.ContainsFunc(mv.jobs, func(j *job) bool { return time.Since(j.movedAt) > 2*pollInterval }) && time.Now().After(mv.nextCount) {
		asked, outages := time.Now(), mv.outages
		counts, err := mv.readContents(ctx, mv.From)
		if err != nil {
			return err
		}
		mv.counts, mv.countedAt, mv.nextCount = counts, asked, time.Now().Add(countInterval)
		if mv.outages == outages {
			mv.nextCount = time.Now().Add(max(countInterval, countRestFactor*time.Since(asked)))
		}
	}
	shovels, err := mv.readShovels(ctx)
	if err != nil {
		return err
	}
	for _, j := range slices.Clone(mv.jobs) {
		if j.outages != mv.outages {
			j.movedAt, j.inexact, j.outages = time.Now(), true, mv.outages
		}
		s, exists := shovels[j.shovel.Key()]
		if !exists {
			err = mv.finish(ctx, j, "its shovel was deleted by somebody else")
		} else {
			err = mv.review(ctx, j, s)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (j *job) count(s brokerclient.ShovelProgress) (added int64) {
	count := ptr.Deref(s.Forwarded, 0)
	if count < j.lastCount {
		j.lastCount, j.inexact = 0, true
	}
	added, j.lastCount = count-j.lastCount, count
	if j.forwarded, j.moved = j.forwarded+added, j.moved+added; added > 0 {
		j.movedAt = time.Now()
	}
	if j.reachedAt.IsZero() && j.forwarded >= j.expected {
		j.reachedAt = time.Now()
	}
	return added
}

// review may end a job early, since the count after the round finds what is left.
func (mv *mover) review(ctx context.Context, j *job, s brokerclient.ShovelProgress) error {
	added, running := j.count(s), s.State == brokerclient.ShovelRunning
	mv.connected = mv.connected || running || added > 0
	source, counted := mv.counts[j.Key()]
	// A count says that the shovel is stuck, or done, only if it is from after the shovel last moved.
	still := mv.countedAt.Sub(j.movedAt)
	drained := counted && still > 0 && source.Messages != nil && *source.Messages <= source.Unacknowledged
	// After an outage the count may include second copies, and so say nothing.
	reached := !j.inexact && j.forwarded >= max(j.expected, 1)
	switch {
	case running && added == 0 && s.Pending == 0 && (reached || drained):
		return mv.finish(ctx, j, "")
	case running && added > 0 && j.expected > 0 && j.forwarded > 2*j.expected && time.Since(j.reachedAt) > overtime:
		return mv.finish(ctx, j, "")
	case still > refusedTime && slices.ContainsFunc(refusals, func(words string) bool { return strings.Contains(s.Reason, words) }):
		return mv.giveUp(ctx, j, s)
	case still > unreachableTime && !mv.connected && mv.outages == 0 && s.State == brokerclient.ShovelTerminated:
		return fmt.Errorf("the shovels cannot connect: %s. Give --from-amqp an address that Warren itself can reach", s.Reason)
	case still > stalledTime && s.Reason != "":
		return mv.giveUp(ctx, j, s)
	case still > stalledTime:
		return mv.finish(ctx, j, "the shovel is sent nothing; another consumer may be its single active one")
	default:
		return nil
	}
}

// giveUp leaves a shovel that is stuck on a message in place, if its queue has a delivery limit. Each new try would count
// against that, and after enough runs the old broker would drop the messages.
func (mv *mover) giveUp(ctx context.Context, j *job, s brokerclient.ShovelProgress) error {
	if settingsOf(j.QueueContents).DeliveryLimit == arguments.Unset || s.Pending == 0 && !strings.Contains(s.Reason, overLimit) {
		return mv.finish(ctx, j, s.Reason)
	}
	j.obstacle, j.keepsShovel = fmt.Sprintf("%s. The shovel %q stays, since each new try counts against the queue's delivery limit", s.Reason, j.shovel.Name), true
	mv.jobs = slices.DeleteFunc(mv.jobs, func(other *job) bool { return other == j })
	return nil
}

func (mv *mover) finish(ctx context.Context, j *job, obstacle string) error {
	j.obstacle, j.idle = obstacle, j.forwarded == 0
	if err := mv.deleteShovel(ctx, j.shovel); err != nil {
		return err
	}
	mv.jobs = slices.DeleteFunc(mv.jobs, func(other *job) bool { return other == j })
	return nil
}

func (mv *mover) deleteShovel(ctx context.Context, s brokerclient.Shovel) error {
	return mv.ask(ctx, mv.To, func() error { return mv.To.Delete(ctx, s) })
}

// abandon deletes the shovels that still run.
func (mv *mover) abandon(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTime)
	defer cancel()
	for _, j := range mv.jobs {
		if err := mv.To.Delete(ctx, j.shovel); err != nil {
			return fmt.Errorf("the shovels named %s* go on moving messages until the next run, since they could not be deleted: %w", shovelPrefix, err)
		}
	}
	return nil
}
