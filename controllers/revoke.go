package controllers

import (
	"context"
	"slices"

	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/tenancy"
)

func (p *pass[R]) hasRevocable() bool {
	return slices.ContainsFunc(p.records(), func(o brokerclient.Object) bool { return tenancy.IsRevocable(o.Key()) })
}

// revoke removes what the resource has made, if the namespace may no longer have it. Suspending does not hold that off.
func (p *pass[R]) revoke(ctx context.Context) error {
	due := false
	for _, object := range p.records() {
		revokes, err := p.revokes(ctx, object.Key())
		if err != nil {
			return err
		}
		due = due || revokes
	}
	if !due {
		return nil
	}
	defer p.locks.lock(p.lockNames(nil))()
	if err := p.settle(ctx); err != nil || p.applied() == nil {
		return err
	}
	key := p.applied().Key()
	if revokes, err := p.revokes(ctx, key); !revokes {
		return err
	}
	removed, err := p.withdraw(ctx, key)
	if err != nil {
		return err
	}
	if removed {
		p.events.warning(p.resource, eventRevoked, "removed %s, because the namespace lost its access", key)
	}
	p.status.Applied, p.status.Revoked = nil, true
	return nil
}

// withdraw removes an object that the namespace may no longer have, unless a namespace that may have it holds it too.
func (s *scope) withdraw(ctx context.Context, key brokerclient.Key) (removed bool, err error) {
	holders, err := s.holdersOf(ctx, key)
	if err != nil {
		return false, err
	}
	for _, holder := range holders {
		theirs, err := s.as(ctx, holder)
		if err != nil {
			return false, err
		}
		if revokes, err := theirs.revokes(ctx, key); !revokes {
			return false, err
		}
	}
	s.view.Invalidate(key)
	found, err := s.view.Find(ctx, key)
	if found == nil || s.isOwnAccount(key) {
		return false, err
	}
	if err := s.view.Delete(ctx, found); err != nil {
		return false, err
	}
	s.view.Changed(key)
	if key.Kind == brokerclient.KindPermission {
		return true, s.view.Disconnect(ctx, key.Name)
	}
	return true, nil
}
