package controllers

import (
	"context"
	"regexp"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/topology"
)

var policies = &kind[*v1beta1.Policy]{
	object:      admin.KindPolicy,
	newResource: func() *v1beta1.Policy { return &v1beta1.Policy{} },
	newList:     func() client.ObjectList { return &v1beta1.PolicyList{} },
	fromSpec:    func(p *v1beta1.Policy) (admin.Object, error) { return topology.Policy(p) },
	allow:       allowPolicy,
}

// allowPolicy keeps a tenant from getting, as an alternate exchange, what it may not bind to.
func allowPolicy(_ context.Context, s *scope, _ *v1beta1.Policy, wanted admin.Object) error {
	policy := wanted.(admin.Policy)
	if policy.Vhost != v1beta1.DefaultVhost || !topology.SetsAlternateExchange(policy) {
		return nil
	}
	// A pattern that only the broker can read may match anything.
	pattern, unreadable := regexp.Compile(policy.Pattern)
	if unreadable != nil || slices.ContainsFunc(reportingExchanges, pattern.MatchString) {
		return s.reserved("set an alternate exchange with a pattern that may match " + admin.EventExchange)
	}
	return nil
}
