package brokerclient

import (
	"context"
	"encoding/json"
	"net/http"
)

// The kinds of a Policy.
const (
	KindPolicy         Kind = "policy"
	KindOperatorPolicy Kind = "operatorpolicy"
)

func init() {
	registerCollection[Policy](KindPolicy, "policies", "")
	readers[KindOperatorPolicy] = reader{
		read: func(ctx context.Context, c *Client, key Key) ([]Object, error) {
			return asOperatorPolicies(readOne[Policy](ctx, c, path("operator-policies", key.Vhost, key.Name)))
		},
		list: func(ctx context.Context, c *Client) ([]Object, error) {
			return asOperatorPolicies(readAll[Policy](ctx, c, path("operator-policies")))
		},
		unmarshal: func(text []byte) (Object, error) {
			policy := Policy{Operator: true}
			err := json.Unmarshal(text, &policy)
			return policy, err
		},
	}
}

// Policy is a policy or an operator policy on a broker.
type Policy struct {
	// Operator marks an operator policy, which a broker tells apart only by its route.
	Operator   bool   `json:"-"`
	Vhost      string `json:"vhost"`
	Name       string `json:"name"`
	Pattern    string `json:"pattern"`
	ApplyTo    string `json:"apply-to"`
	Priority   int64  `json:"priority"`
	Definition Table  `json:"definition"`
}

// Key implements Object.
func (p Policy) Key() Key {
	if p.Operator {
		return OperatorPolicyKey(p.Vhost, p.Name)
	}
	return PolicyKey(p.Vhost, p.Name)
}

// PolicyKey identifies a policy.
func PolicyKey(vhost, name string) Key { return Key{Kind: KindPolicy, Vhost: vhost, Name: name} }

// OperatorPolicyKey identifies an operator policy.
func OperatorPolicyKey(vhost, name string) Key {
	return Key{Kind: KindOperatorPolicy, Vhost: vhost, Name: name}
}

func (p Policy) path() string {
	if p.Operator {
		return path("operator-policies", p.Vhost, p.Name)
	}
	return path("policies", p.Vhost, p.Name)
}

func (p Policy) create(ctx context.Context, c *Client) error {
	return c.send(ctx, http.MethodPut, p.path(), p)
}

func (p Policy) remove(ctx context.Context, c *Client) error {
	return c.send(ctx, http.MethodDelete, p.path(), nil)
}

func asOperatorPolicies(policies []Object, err error) ([]Object, error) {
	for i, object := range policies {
		policy := object.(Policy)
		policy.Operator = true
		policies[i] = policy
	}
	return policies, err
}
