package brokerclient

import (
	"context"
	"reflect"
	"time"
)

const (
	// shovelPollInterval is how soon a shovel's change of state is noticed. No event that both brokers send tells of one.
	shovelPollInterval = time.Second
	// rateWindow is the least time over which a rate is worked out, for a broker that gives only a count.
	rateWindow = 3 * time.Second
)

// shovelMeter is a shovel's count at one time, and its rate up to then.
type shovelMeter struct {
	forwarded int64
	at        time.Time
	rate      *float64
}

func (m shovelMeter) next(forwarded int64, now time.Time) shovelMeter {
	switch span := now.Sub(m.at); {
	case m.at.IsZero(), forwarded < m.forwarded: // it has started again
		return shovelMeter{forwarded: forwarded, at: now}
	case span < rateWindow:
		return m
	default:
		return shovelMeter{forwarded, now, new(float64(forwarded-m.forwarded) / span.Seconds())}
	}
}

// addRates takes the status of every shovel on the broker.
func (c *Client) addRates(statuses map[Key]ShovelStatus) {
	c.mu.Lock()
	defer c.mu.Unlock()
	meters := map[Key]shovelMeter{}
	for key, status := range statuses {
		if status.Rate == nil && status.Forwarded != nil {
			meters[key] = c.shovelMeters[key].next(*status.Forwarded, time.Now())
			status.Rate = meters[key].rate
			statuses[key] = status
		}
	}
	c.shovelMeters = meters
}

// watchShovels tells the observer when a shovel that the view has stops, starts, changes or goes. Counts wait for a listing.
func (v *View) watchShovels(ctx context.Context) error {
	for pause := shovelPollInterval; sleep(ctx, pause); {
		remembered := v.shovels()
		if len(remembered) == 0 {
			continue
		}
		began := time.Now()
		shovels, err := v.Shovels(ctx)
		if pause = max(shovelPollInterval, min(listingRest*time.Since(began), defaultResync)); err != nil {
			continue // whether the broker is lost, the probe and the listings decide
		}
		for _, shovel := range shovels {
			if reflect.DeepEqual(withoutCounts(shovel), withoutCounts(remembered[shovel.Key()])) {
				delete(remembered, shovel.Key())
			}
		}
		for key := range remembered {
			v.Changed(key)
		}
	}
	return ctx.Err()
}

func (v *View) shovels() map[Key]Object {
	v.mu.Lock()
	defer v.mu.Unlock()
	shovels := map[Key]Object{}
	for key, remembered := range v.kinds[KindShovel].groups {
		shovels[key] = remembered.objects[0]
	}
	return shovels
}
