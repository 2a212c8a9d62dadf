package controllers

import (
	"cmp"
	"context"
	"slices"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/tenancy"
	"github.com/warrenmq/warren/internal/topology"
)

// provideVhost makes the namespace's own vhost when a resource first needs it, and again if it has been deleted.
func (p *pass[R]) provideVhost(ctx context.Context) error {
	if p.vhost != tenancy.NamespaceVhost(p.namespace) || p.kind.object == brokerclient.KindVhost || p.onlyWatches() {
		return nil
	}
	key := brokerclient.VhostKey(p.vhost)
	if found, err := p.view.Find(ctx, key); found != nil || err != nil {
		return cmp.Or(err, p.enterInLedger(ctx, key))
	}
	defer p.locks.lock([]string{objectTopic(p.brokerName, key)})()
	if found, err := p.view.Find(ctx, key); found != nil || err != nil {
		return err
	}
	// A Vhost may set the default type of queues, so it has to come before them.
	tuners, err := concerned[*v1beta1.Vhost](ctx, &p.scope, &v1beta1.VhostList{}, key)
	if err != nil || slices.ContainsFunc(tuners, func(v *v1beta1.Vhost) bool { return v.Namespace == p.namespace && contends(v) }) {
		return err
	}
	if p.applied() != nil {
		if err := p.awaitTeardown(key); err != nil {
			return err
		}
	}
	if err := p.enterInLedger(ctx, key); err != nil {
		return err
	}
	defer p.view.Changed(key)
	p.pacing.teardown = grace{}
	return p.view.Create(ctx, brokerclient.Vhost{Name: key.Name, Limits: p.limits(nil)})
}

// limits gives those of a vhost of the namespace that asks for these. The Broker's status reports one that its broker lacks.
func (s *scope) limits(asked brokerclient.Limits) brokerclient.Limits {
	limits := s.tenant.Limits(asked)
	if !s.view.Info.LimitsBytes() {
		delete(limits, brokerclient.MaxBytes)
	}
	return limits
}

// noByteLimit rejects a field that limits bytes, on a broker that cannot.
func noByteLimit(field string, limits *v1beta1.VhostLimits, broker brokerclient.Info) error {
	if _, set := topology.VhostLimits(limits)[brokerclient.MaxBytes]; set && !broker.LimitsBytes() {
		return notReady(v1beta1.ReasonRejected, "%s %s cannot limit the bytes of a vhost: remove %s.bytes", broker.Product, broker.Version, field)
	}
	return nil
}
