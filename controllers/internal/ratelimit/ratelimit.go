// Package ratelimit has both of the operator's ways to slow down: token buckets for what succeeds too often, and
// backoff for what fails.
package ratelimit

import (
	"time"

	"golang.org/x/time/rate"
	"k8s.io/utils/lru"
)

// Limit lets Burst things happen at once, and then one each Interval. With no Burst, each waits a whole Interval.
type Limit struct {
	Burst    int
	Interval time.Duration
}

// Every limit of the operator.
var (
	// StatusRefreshes are the writes that only update a count or a list of what is missing, over all Brokers.
	StatusRefreshes = &Limit{200, time.Second / 10}
	// OutageReports are the status writes for one outage of one Broker.
	OutageReports = &Limit{300, time.Second / 50}
	// DependencyReports wait a moment, since what a resource needs is often applied together with it.
	DependencyReports = &Limit{0, 300 * time.Millisecond}
	// LagReports are the writes of one Broker's status that only update its members' lag.
	LagReports = &Limit{1, 30 * time.Second}
	// NormalEvents are counted for the resources of one Broker.
	NormalEvents = &Limit{120, time.Second / 2}
	// WarningEvents are counted for the resources of one Broker.
	WarningEvents = &Limit{300, time.Second / 10}
	// Repairs are counted for one resource.
	Repairs = &Limit{20, time.Second}
	// AutoDeleteRepairs are the Repairs of an object that removes itself.
	AutoDeleteRepairs = &Limit{3, 10 * time.Second}
	// ShovelRecoveries are the reports that one Shovel runs again. A failure is reported at once, and lasts until one of these.
	ShovelRecoveries = &Limit{2, 30 * time.Second}
	// RabbitMQVhostRepairs wait for RabbitMQ to finish deleting the vhost. One made again sooner can be left broken.
	RabbitMQVhostRepairs = &Limit{0, 2 * time.Second}
)

// maxBuckets is how many buckets are remembered. One that is forgotten starts again full.
const maxBuckets = 1 << 16

// Limiter has a token bucket for each Limit and subject. A subject is any comparable value, such as a Broker's name.
type Limiter struct{ buckets *lru.Cache }

type bucketKey struct {
	limit   *Limit
	subject any
}

// New gives a Limiter whose buckets are all full.
func New() Limiter { return Limiter{lru.New(maxBuckets)} }

func (l Limiter) bucket(key bucketKey) *rate.Limiter {
	bucket, known := l.buckets.Get(key)
	if !known {
		bucket = rate.NewLimiter(rate.Every(key.limit.Interval), key.limit.Burst)
		l.buckets.Add(key, bucket)
	}
	return bucket.(*rate.Limiter)
}

// Allow takes a token, if there is one.
func (l Limiter) Allow(limit *Limit, subject any) bool {
	return l.bucket(bucketKey{limit, subject}).Allow()
}

// Reservations has the time at which each token that one resource waits for is due.
type Reservations map[bucketKey]time.Time

// Delay takes a token and gives zero, or reserves one and gives how long it is until that is due.
// Asking again with the same Reservations keeps the place in line.
func (l Limiter) Delay(limit *Limit, subject any, reserved Reservations) time.Duration {
	key := bucketKey{limit, subject}
	if _, waiting := reserved[key]; !waiting {
		delay := limit.Interval
		if limit.Burst > 0 {
			delay = l.bucket(key).Reserve().Delay()
		}
		reserved[key] = time.Now().Add(delay)
	}
	if delay := time.Until(reserved[key]); delay > 0 {
		return delay
	}
	delete(reserved, key)
	return 0
}
