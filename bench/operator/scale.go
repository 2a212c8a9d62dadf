package main

import (
	"fmt"
	"log"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/bench/internal/report"
	"github.com/warrenmq/warren/internal/brokerclient"
)

const (
	// restartTime covers a restart.
	restartTime = time.Minute
	// settleTime covers what follows a change: the marks, which may wait a minute, and two listings of the broker.
	settleTime = 3 * time.Minute
	// restTime covers the collection of garbage that Go makes every two minutes.
	restTime = 2 * time.Minute
	// growthStep is how many objects are created at once on the way to many.
	growthStep   = 10_000
	memoryTarget = 512 << 20
	// sessionChannels is how many channels a session opens that are not for writing.
	sessionChannels = 2
	// restartDeletions is how many bindings are removed while the operator is down, to see when it has compared them all.
	restartDeletions = 30
)

func (r *rig) pause(span time.Duration) {
	select {
	case <-r.ctx.Done():
		r.must(r.ctx.Err())
	case <-time.After(span):
	}
}

func (r *rig) measureBulk(count int) {
	resources := humanize.Comma(int64(count)) + " new resources: "
	for range r.runs {
		var creates, wait float64
		used := r.during(func() {
			creates = timed(func() { r.createNext(count) })
			wait = timed(func() { r.awaitAll(v1beta1.ReasonReady) })
			r.pause(2 * time.Second) // Events are written in the background
		})
		r.record(fmt.Sprintf("%s%d clients create them", resources, clients), creates, 0, report.Seconds)
		r.record(resources+"the further wait until all are Ready, against that time", wait/creates, 1, report.Factor)
		r.record(resources+"the operator's API writes for each", (used.apiWrites-float64(count))/float64(count), 3, report.Count)
		r.record(resources+"the operator's CPU time", used.cpu, 2.5*float64(count)/1000, report.Seconds)
	}
}

func (r *rig) measureLarge(total int) {
	if total <= r.objects {
		return
	}
	resources := humanize.Comma(int64(total)) + " resources: "
	for r.objects < total {
		log.Printf("growing from %d objects", r.objects)
		r.createNext(min(growthStep, total-r.objects))
		r.awaitAll(v1beta1.ReasonReady)
	}
	r.pause(settleTime)
	atRest := r.during(func() { r.pause(restTime) })
	r.requireNoWrites("at rest", atRest.apiWrites, atRest.channels)
	_, peak := r.operatorUsage()
	r.record(resources+"peak memory while they are made", peak, memoryTarget, report.Bytes)
	r.record(resources+"share of a core at rest", atRest.cpu/restTime.Seconds(), 0.02, report.Portion)
	r.measureQuietRestart(resources)
	for range r.runs {
		r.measureCatchingUp(resources)
	}
}

func (r *rig) measureQuietRestart(resources string) {
	r.killOperator()
	used := r.during(func() {
		r.startOperator()
		r.pause(restartTime)
	})
	r.requireNoWrites("in a restart", used.apiWrites, used.channels-sessionChannels)
	_, peak := r.operatorUsage()
	r.record(resources+"peak memory in a restart", peak, memoryTarget, report.Bytes)
	r.record(resources+"CPU time of a restart", used.cpu, 0, report.Seconds)
}

func (r *rig) measureCatchingUp(resources string) {
	r.killOperator()
	admin := r.connect()
	defer admin.Close()
	var deleted []brokerclient.Object
	for i := range restartDeletions {
		binding := r.object(i*(r.objects/3-1)/(restartDeletions-1)*3 + 2)
		r.must(admin.Delete(r.ctx, binding))
		deleted = append(deleted, binding)
	}
	took := timed(func() {
		r.startOperator()
		for _, binding := range deleted {
			r.awaitObject(admin, binding)
		}
	})
	r.record(resources+"from a restart until all that changed meanwhile is repaired", took, 30, report.Seconds)
}
