package main

import (
	"context"
	"errors"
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
	// restartVictims is how many bindings are removed while the operator is down, to see when it has compared them all.
	restartVictims = 30
)

func pause(ctx context.Context, span time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(span):
		return nil
	}
}

func (r *rig) measureBulk(ctx context.Context, count int) error {
	log.Printf("%d objects at once", count)
	var creates, wait float64
	used, err := r.during(func() (err error) {
		if creates, err = timed(func() error { return r.create(ctx, count) }); err != nil {
			return err
		}
		if wait, err = timed(r.awaitAll(ctx, v1beta1.ReasonReady)); err != nil {
			return err
		}
		return pause(ctx, 2*time.Second) // Events are written in the background
	})
	if err != nil {
		return err
	}
	note(fmt.Sprintf("%d clients create %d objects", clients, count), creates, " s")
	report("… the wait after the last create, until all are Ready", wait, 2*creates, " s")
	report("… the operator's API writes for each", (used.apiWrites-float64(count))/float64(count), 3, "")
	report("… the operator's CPU time", used.cpu, 4*float64(count)/1000, " s")
	return nil
}

func (r *rig) measureLarge(ctx context.Context, total int) error {
	if total <= r.objects {
		return nil
	}
	log.Printf("growing to %d objects", total)
	if _, err := timed(func() error { return r.create(ctx, total-r.objects) }, r.awaitAll(ctx, v1beta1.ReasonReady), func() error { return pause(ctx, 2*time.Second) }); err != nil {
		return err
	}
	atRest, err := r.during(func() error { return pause(ctx, restTime) })
	_, peak, other := r.operator.usage()
	if err := errors.Join(err, other); err != nil {
		return err
	}
	report(fmt.Sprintf("Peak RSS while growing to %d objects", total), peak, 200, " MiB")
	report("… writes at rest, to the API server and the broker", atRest.apiWrites+atRest.channels, 0, "")
	note("… CPU at rest", 100*atRest.cpu/restTime.Seconds(), "% of a core")
	return errors.Join(r.measureQuietRestart(ctx), r.measureCatchingUp(ctx))
}

func (r *rig) measureQuietRestart(ctx context.Context) error {
	log.Print("restarting")
	r.operator.kill()
	used, err := r.during(func() error { return errors.Join(r.operator.start(), pause(ctx, restTime)) })
	if err != nil {
		return err
	}
	_, peak, err := r.operator.usage()
	report("A restart: writes to the API server", used.apiWrites, 0, "")
	report("… writes to the broker", used.channels-sessionChannels, 0, "")
	report("… peak RSS", peak, 200, " MiB")
	note("… CPU time", used.cpu, " s")
	return err
}

func (r *rig) measureCatchingUp(ctx context.Context) error {
	r.operator.kill()
	hand, err := r.byHand(ctx)
	if err != nil {
		return err
	}
	defer hand.Close()
	var victims []brokerclient.Object
	for i := range restartVictims {
		victim, err := object(i*(r.objects/3-1)/(restartVictims-1)*3 + 2)
		if err == nil {
			err = hand.Delete(ctx, victim)
		}
		if err != nil {
			return err
		}
		victims = append(victims, victim)
	}
	steps := []func() error{r.operator.start}
	for _, victim := range victims {
		steps = append(steps, func() error { return awaitObject(ctx, hand, victim) })
	}
	took, err := timed(steps...)
	if err == nil {
		report("… until all that changed meanwhile is repaired", took, 10, " s")
	}
	return err
}
