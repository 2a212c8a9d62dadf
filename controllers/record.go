package controllers

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

// applied is the object that the resource made or adopted, or nil.
func (p *pass[R]) applied() brokerclient.Object {
	return recorded(p.kind.object, p.brokerName, p.status.Applied)
}

// pending is the object that the resource may have made, or nil.
func (p *pass[R]) pending() brokerclient.Object {
	return recorded(p.kind.object, p.brokerName, p.status.Pending)
}

// records gives the objects that are applied or pending.
func (p *pass[R]) records() []brokerclient.Object {
	return slices.DeleteFunc([]brokerclient.Object{p.applied(), p.pending()}, func(o brokerclient.Object) bool { return o == nil })
}

func (p *pass[R]) holds(key brokerclient.Key) bool { return p.isAbout(p.status.Applied, key) }

func (p *pass[R]) newRecord(object brokerclient.Object) (*v1beta1.Record, error) {
	text, err := brokerclient.Marshal(object)
	return &v1beta1.Record{
		Broker:     v1beta1.BrokerReference{Namespace: p.brokerName.Namespace, Name: p.brokerName.Name},
		Object:     runtime.RawExtension{Raw: text},
		Generation: p.resource.GetGeneration(),
		Since:      metav1.NowMicro(),
	}, err
}

// recordApplied notes that the resource holds an object, as the broker shows it. A record that says so already is left as it is.
func (p *pass[R]) recordApplied(found brokerclient.Object) error {
	p.status.Pending, p.status.Revoked = nil, false
	old, holds := p.status.Applied, p.holds(found.Key())
	if holds && old.Generation == p.resource.GetGeneration() && len(topology.Compare(found, p.applied())) == 0 {
		return nil
	}
	record, err := p.newRecord(found)
	if err != nil {
		return err
	}
	if holds {
		record.Since = old.Since
	}
	p.status.Applied = record
	return nil
}

// settle finds out what became of a write whose outcome was never learnt, and finishes it if it took effect.
func (p *pass[R]) settle(ctx context.Context) error {
	pending := p.pending()
	if pending == nil {
		return nil
	}
	made, err := p.wasMade(ctx, pending)
	if err != nil {
		return err
	}
	if made {
		if err := p.leaveOld(ctx, pending.Key()); err != nil {
			return err
		}
		p.status.Applied = p.status.Pending
	}
	p.status.Pending = nil
	return nil
}

func (p *pass[R]) wasMade(ctx context.Context, pending brokerclient.Object) (bool, error) {
	p.view.Invalidate(pending.Key())
	found, err := p.view.Find(ctx, pending.Key())
	if found == nil {
		return false, err
	}
	if !p.kind.private {
		return len(topology.Compare(found, pending)) == 0, nil
	}
	// A private object is made in several calls, so it may be half made. It may also be another's by now.
	rivals, err := p.rivals(ctx, pending.Key())
	return len(rivals) == 0 || !rivals[0].holds, err
}
