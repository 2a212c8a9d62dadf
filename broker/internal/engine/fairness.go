package engine

import (
	"cmp"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/queue"
)

// As disk or memory runs low, the vhosts that use the most are blocked, long before the alarm that blocks everyone.
//
// A vhost's weight is what would be in use if no vhost held more than it does. Its fill is weight / (weight + free
// room). So the largest vhost is at 80% when 80% of all the room is used, and a small one only when next to nothing is
// left. A vhost is blocked at blockingFill, and unblocked at reopenFill.
const (
	blockingFill = 0.8
	reopenFill   = 0.7
	// smallBuffersFill is the fill of memory from which a vhost's consumers get small buffers.
	smallBuffersFill = 0.4
	// From overuseFill of the disk, the exporters that feed a vhost are blocked too, since blocking its own publishers
	// does not stop imports. The only alternative would be to drop confirmed messages.
	overuseFill, overuseEndFill = 0.9, 0.85
	// A vhost that holds less than minBlockedBytes is never blocked, and with less than minOveruseBytes blocks no exporter.
	minBlockedBytes, minOveruseBytes = 1 << 20, 16 << 20
	// leastRoom is the least free room that is assumed, as a fraction of what is in use. With none, every vhost would be blocked.
	leastRoom = 0.05
	// minBlockedTime keeps a vhost blocked across the ups and downs of a compaction or a garbage collection.
	minBlockedTime = time.Second
)

// Room is what is left before the broker's alarms, in bytes. It is negative during one.
type Room struct {
	Disk int64
	// Memory is as of the last garbage collection.
	Memory int64
}

// fairness is the state of ReviewFairness, which only one goroutine calls.
type fairness struct {
	due chan struct{}
	// measuredRoom is the last Room.Memory, and measuredUse what all vhosts held when that was new.
	measuredRoom, measuredUse int64
}

func (s *fairness) requestReview() {
	select {
	case s.due <- struct{}{}:
	default:
	}
}

// ReviewDue receives a value when a vhost has grown so fast that ReviewFairness should run at once.
func (e *Engine) ReviewDue() <-chan struct{} { return e.fairness.due }

// claim is one vhost's use of the disk or of the memory.
type claim struct {
	vhost *vhost
	bytes int64
	// weight and room are floats, since a disk of unknown size reports the highest integer as its room.
	weight, room float64
}

// weigh sorts the claims, and sets their weight and room. No weight is above inUse, since a body that many queues hold
// is stored once. A compaction may take passing bytes at any time, so the room counts for less as it nears that.
func weigh(claims []claim, room, passing, inUse int64) {
	slices.SortFunc(claims, func(a, b claim) int { return cmp.Compare(a.bytes, b.bytes) })
	var smaller float64
	for i := range claims {
		c := &claims[i]
		c.weight = min(smaller+float64(c.bytes)*float64(len(claims)-i), float64(inUse))
		smaller += float64(c.bytes)
	}
	counted := min(smaller, float64(inUse)) * leastRoom
	if room > 0 {
		counted = min(float64(room), max(counted, 4*float64(room-passing)))
	}
	for i := range claims {
		claims[i].room = counted
	}
}

// headroom is how many more bytes the vhost may take before it has both that fill and at least that many bytes.
func (c *claim) headroom(fill float64, least int64) int64 {
	return max(int64(min(fill*(c.room+c.weight)-c.weight, math.MaxInt64/4)), least-c.bytes)
}

// shouldBlock reports whether the vhost is to be blocked now, and keeps blockedSince up to date.
func (c *claim) shouldBlock(blockedSince *time.Time, now time.Time) bool {
	switch {
	case blockedSince.IsZero():
		if c.headroom(blockingFill, minBlockedBytes) < 0 {
			*blockedSince = now
		}
	case c.headroom(reopenFill, minBlockedBytes/2) >= 0 && now.Sub(*blockedSince) >= minBlockedTime:
		*blockedSince = time.Time{}
	}
	return !blockedSince.IsZero()
}

// ReviewFairness blocks and unblocks the publishers of single vhosts. Call it several times a second, and at ReviewDue.
// It waits for a vhost's lock only to drop the transactions of one that is blocked.
func (e *Engine) ReviewFairness(room Room) {
	vhosts, now := e.allVhosts(), time.Now()
	e.reviewDisk(vhosts, room.Disk, now)
	e.reviewMemory(vhosts, room.Memory, now)
	for _, v := range vhosts {
		v.reviewStaging(now)
	}
}

func (e *Engine) reviewDisk(vhosts []*vhost, room int64, now time.Time) {
	claims := make([]claim, len(vhosts))
	for i, v := range vhosts {
		claims[i] = claim{vhost: v, bytes: v.usage.disk.bytes.Load()}
	}
	inUse, passing := e.store.DiskUse()
	weigh(claims, room, passing, inUse)
	for _, c := range claims {
		v, next := c.vhost, c.headroom(blockingFill, minBlockedBytes)
		was := !v.blocked.forDisk.IsZero()
		if is := c.shouldBlock(&v.blocked.forDisk, now); is != was {
			v.changeAlarm(func(a *Alarm) { a.Disk = is })
		}
		untilOveruse := c.headroom(overuseFill, minOveruseBytes)
		overuses := untilOveruse < 0 || v.overusesDisk.Load() && c.headroom(overuseEndFill, minOveruseBytes/2) < 0
		if v.overusesDisk.Store(overuses); overuses {
			next = math.MaxInt64 / 4
		} else if !v.blocked.forDisk.IsZero() {
			next = untilOveruse
		}
		v.usage.disk.reviewAbove.Store(c.bytes + max(next, minReviewStep))
	}
	for _, v := range vhosts {
		v.reviewImporter()
	}
}

// waitForImporter blocks the publishers of an exporter that has just added to a vhost which overuses the disk.
func (v *vhost) waitForImporter(importer *vhost) {
	if v.slowImporter.Load() == nil {
		v.changeAlarm(func(a *Alarm) {
			a.Importer = importer.name
			v.slowImporter.Store(importer)
		})
	}
}

// reviewImporter unblocks the exporter once that vhost has drained, or no longer imports from it.
func (v *vhost) reviewImporter() {
	importer := v.slowImporter.Load()
	if importer == nil {
		return
	}
	feeds := func(b *binding) bool { return exporterOf(b) == v && importerOf(b) == importer }
	if !importer.overusesDisk.Load() || !slices.ContainsFunc(v.engine.imports.withEndIn(importer), feeds) {
		v.changeAlarm(func(a *Alarm) {
			a.Importer = ""
			v.slowImporter.Store(nil)
		})
	}
}

// minReviewStep keeps a vhost that stays just short of a threshold from asking for a review with each message.
const minReviewStep = 256 << 10

func (e *Engine) reviewMemory(vhosts []*vhost, room int64, now time.Time) {
	claims, use := make([]claim, len(vhosts)), int64(0)
	for i, v := range vhosts {
		claims[i] = claim{vhost: v, bytes: v.usage.memory.bytes.Load()}
		use += claims[i].bytes
	}
	// The room is measured only by a garbage collection. Until the next one it is estimated from what the vhosts hold.
	if s := &e.fairness; room != s.measuredRoom {
		s.measuredRoom, s.measuredUse = room, use
	}
	weigh(claims, room-(use-e.fairness.measuredUse), 0, use)
	for _, c := range claims {
		v, next := c.vhost, c.headroom(blockingFill, minBlockedBytes)
		was := !v.blocked.forMemory.IsZero()
		is := c.shouldBlock(&v.blocked.forMemory, now)
		if is != was {
			v.changeAlarm(func(a *Alarm) { a.Memory = is })
		}
		if is {
			next = math.MaxInt64 / 4
		}
		v.usage.muchMemory.Store(c.bytes + c.headroom(smallBuffersFill, minBlockedBytes))
		v.usage.memory.reviewAbove.Store(c.bytes + max(next, minReviewStep))
	}
}

// reviewStaging frees what a blocked vhost's open transactions hold. Their clients are blocked before
// they can commit, so a block that they have caused would otherwise never end.
func (v *vhost) reviewStaging(now time.Time) {
	switch alarm := v.alarm.current.Load(); {
	case alarm == nil || !alarm.Disk && !alarm.Limit || !v.usage.stages.Load():
		v.blocked.withStaging = now
	case now.Sub(v.blocked.withStaging) > stagingTimeout:
		v.dropStaged(refuse(Precondition, "the transaction was dropped, as %s; send it again, or commit more often", alarm.Cause()))
	}
}

// blockedSince says since when a vhost has been blocked, or is zero. Only ReviewFairness uses it.
type blockedSince struct{ forDisk, forMemory, withStaging time.Time }

// usage is what a vhost takes of the disk and the memory. It is read without the vhost's lock.
type usage struct {
	disk gauge
	// memory has what queues and connections hold for messages.
	memory gauge
	// muchMemory is the amount from which its connections use small buffers.
	muchMemory atomic.Int64
	// stages says that open transactions are part of disk.
	stages atomic.Bool
}

// gauge is an amount, and the level above which it calls for ReviewFairness.
type gauge struct{ bytes, reviewAbove atomic.Int64 }

func (g *gauge) add(e *Engine, bytes int64) {
	if bytes != 0 && g.bytes.Add(bytes) > g.reviewAbove.Load() && bytes > 0 {
		e.fairness.requestReview()
	}
}

// localUsage is the part of usage that the vhost's lock guards.
type localUsage struct {
	// reportedDisk and reportedMemory are what the gauges have been told.
	reportedDisk, reportedMemory int64
	// maxBytes is its limit, or negative, and atLimit says that this blocks its publishers.
	maxBytes int64
	atLimit  bool
}

func (v *vhost) stagedBytes() (bytes int64) {
	for t := range v.staging {
		bytes += int64(t.bytes)
	}
	return bytes
}

// heldBytes is what the limit max-bytes is on.
func (v *vhost) heldBytes() int64 { return v.queues.Bytes() + v.stagedBytes() }

// reportUsage is called as each critical section ends.
func (v *vhost) reportUsage() {
	e, held := v.engine, v.queues.Bytes()
	if stages := len(v.staging) > 0; stages || v.usage.stages.Load() {
		held += v.stagedBytes()
		v.usage.stages.Store(stages)
	}
	disk := held + (v.queues.Depth.Messages())*queue.MessageOverhead
	// A retained message is in the store's catalog too, and so is an MQTT session.
	memory := v.queues.CachedBytes + v.tracked*trackedBytes + 2*int64(v.retainedBytes+v.mqttSessions.bytes) + v.idBytes
	v.usage.disk.add(e, disk-v.reportedDisk)
	v.usage.memory.add(e, memory-v.reportedMemory)
	v.reportedDisk, v.reportedMemory = disk, memory
	if atLimit := v.maxBytes >= 0 && (held >= v.maxBytes || v.atLimit && held > v.maxBytes-v.maxBytes/reopenDivisor); atLimit != v.atLimit {
		v.setAtLimit(atLimit)
	}
}

// reopenDivisor makes a vhost drain a fifth of its limit before its publishers go on.
const reopenDivisor = 5

// applyLimits is called under the lock when the vhost is made or changed.
func (v *vhost) applyLimits() {
	limit, set := v.spec.Limits[catalog.LimitBytes]
	if !set {
		limit = -1
	}
	if limit != v.maxBytes {
		v.maxBytes = limit
		v.setAtLimit(limit >= 0 && v.heldBytes() >= limit)
	}
}

func (v *vhost) setAtLimit(atLimit bool) {
	v.atLimit = atLimit
	v.changeAlarm(func(a *Alarm) { a.Limit, a.MaxBytes = atLimit, v.maxBytes })
}

// ChargeMemory counts memory that the connection keeps for messages on their way in or out. A negative size
// gives it back. Any goroutine may call it, also after Close.
func (c *Connection) ChargeMemory(size int64) { c.vhost.usage.memory.add(c.vhost.engine, size) }

// HoldsMuchMemory reports whether the connection's vhost is on its way to being blocked for memory. Any goroutine may call it.
func (c *Connection) HoldsMuchMemory() bool {
	u := &c.vhost.usage
	return u.memory.bytes.Load() > max(u.muchMemory.Load(), minBlockedBytes)
}
