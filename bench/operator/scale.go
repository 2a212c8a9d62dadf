package main

import (
	"fmt"
	"log"
	"time"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
)

const (
	// restTime covers two full listings of the broker.
	restTime = 25 * time.Second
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
	log.Printf("%d objects at once", count)
	var creates, wait float64
	used := r.during(func() {
		creates = timed(func() { r.createNext(count) })
		wait = timed(func() { r.awaitAll(v1beta1.ReasonReady) })
		r.pause(2 * time.Second) // Events are written in the background
	})
	note(fmt.Sprintf("%d clients create %d objects", clients, count), creates, " s")
	report("… the wait after the last create, until all are Ready", wait, 2*creates, " s")
	report("… the operator's API writes for each", (used.apiWrites-float64(count))/float64(count), 3, "")
	report("… the operator's CPU time", used.cpu, 4*float64(count)/1000, " s")
}

func (r *rig) measureLarge(total int) {
	if total <= r.objects {
		return
	}
	log.Printf("growing to %d objects", total)
	r.createNext(total - r.objects)
	r.awaitAll(v1beta1.ReasonReady)
	r.pause(2 * time.Second)
	atRest := r.during(func() { r.pause(restTime) })
	_, peak := r.operatorUsage()
	report(fmt.Sprintf("Peak RSS while growing to %d objects", total), peak, 200, " MiB")
	report("… writes at rest, to the API server and the broker", atRest.apiWrites+atRest.channels, 0, "")
	note("… CPU at rest", 100*atRest.cpu/restTime.Seconds(), "% of a core")
	r.measureQuietRestart()
	r.measureCatchingUp()
}

func (r *rig) measureQuietRestart() {
	log.Print("restarting")
	r.killOperator()
	used := r.during(func() {
		r.startOperator()
		r.pause(restTime)
	})
	_, peak := r.operatorUsage()
	report("A restart: writes to the API server", used.apiWrites, 0, "")
	report("… writes to the broker", used.channels-sessionChannels, 0, "")
	report("… peak RSS", peak, 200, " MiB")
	note("… CPU time", used.cpu, " s")
}

func (r *rig) measureCatchingUp() {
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
	report("… until all that changed meanwhile is repaired", took, 10, " s")
}
