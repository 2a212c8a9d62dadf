// Package tenancy decides which vhost a resource is in, and what a namespace may do on a Broker. It reads
// nothing itself, so the operator and the command go by the same rules.
package tenancy

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

const namespacePrefix = "ns."

// NamespaceVhost names the vhost that belongs to a namespace.
func NamespaceVhost(namespace string) string { return namespacePrefix + namespace }

// NamespaceOf gives the namespace that a vhost belongs to by its name, if it has the reserved prefix.
func NamespaceOf(vhost string) (namespace string, reserved bool) {
	return strings.CutPrefix(vhost, namespacePrefix)
}

// Tenant is one namespace on one Broker.
type Tenant struct {
	Broker    *v1beta1.Broker
	Namespace string
	// Labels are the namespace's. Nil says that the namespace is not known, so that only {} selects it.
	Labels map[string]string
	// Deleted says that the namespace is gone, and its access with it.
	Deleted bool
}

// NotAllowedError says what a namespace may not do, and what would allow it.
type NotAllowedError struct {
	Reason string
	// InvalidSelector says that a selector is invalid, so that the answer is not known. Nothing is given then, and nothing taken away.
	InvalidSelector bool
}

func (r *NotAllowedError) Error() string { return r.Reason }

func refuse(format string, args ...any) error {
	return &NotAllowedError{Reason: fmt.Sprintf(format, args...)}
}

// IsInvalidSelector reports whether err is a NotAllowedError that comes of an invalid selector.
func IsInvalidSelector(err error) bool {
	refusal, ok := errors.AsType[*NotAllowedError](err)
	return ok && refusal.InvalidSelector
}

// CheckSelector says why the selector in a field is invalid.
func CheckSelector(field string, selector *metav1.LabelSelector) error {
	if _, err := metav1.LabelSelectorAsSelector(selector); err != nil {
		return fmt.Errorf("%s is invalid, so access stays as it is until that is corrected: %w", field, err)
	}
	return nil
}

// IsBrokersOwn reports whether the namespace is the Broker's, which is trusted with all of it.
func (t Tenant) IsBrokersOwn() bool { return t.Namespace == t.Broker.Namespace }

func (t Tenant) brokerName() string { return "Broker " + t.Broker.Namespace + "/" + t.Broker.Name }

// isSelected reports whether the selector in a field of a resource takes in the namespace.
func (t Tenant) isSelected(resource, field string, given *metav1.LabelSelector) (bool, error) {
	selector, err := metav1.LabelSelectorAsSelector(given)
	if err != nil {
		return false, &NotAllowedError{fmt.Sprintf("the spec.%s of %s is invalid, so nothing changes until that is corrected", field, resource), true}
	}
	// A namespace that is not known seems to have no labels, which NotIn and DoesNotExist would select.
	return selector.Empty() || t.Labels != nil && selector.Matches(labels.Set(t.Labels)), nil
}

// Shares reports whether the namespace is one of those that share the vhost "/".
func (t Tenant) Shares() (bool, error) {
	selector, migration := t.Broker.Spec.SharedVhostNamespaces, t.Broker.Status.Migration
	switch {
	case t.IsBrokersOwn():
		return true, nil
	case selector != nil:
		return t.isSelected(t.brokerName(), "sharedVhostNamespaces", selector)
	default:
		return migration != nil && slices.Contains(migration.SharedVhostNamespaces, t.Namespace), nil
	}
}

// DefaultVhost gives the vhost of the namespace's new resources that name none.
func (t Tenant) DefaultVhost() (string, error) {
	switch shares, err := t.Shares(); {
	case err != nil:
		return "", err
	case shares:
		return v1beta1.DefaultVhost, nil
	default:
		return NamespaceVhost(t.Namespace), nil
	}
}

// VhostOf gives a resource's vhost. That of a Vhost is the one that it stands for.
func (t Tenant) VhostOf(resource v1beta1.Resource) (string, error) {
	if vhost := FixedVhost(resource); vhost != "" {
		return vhost, nil
	}
	return t.DefaultVhost()
}

// FixedVhost gives the vhost that a resource has on record or names, or nothing if it takes its namespace's default.
func FixedVhost(resource v1beta1.Resource) string {
	status := resource.GetObjectStatus()
	if status.Applied == nil && status.Pending == nil && !status.Revoked {
		return resource.GetVhost()
	}
	// What is pending may never have been made, so the spec can still correct it.
	// A User that was applied without a status.vhost is from when every default was "/".
	return cmp.Or(vhostIn(status.Applied), resource.GetVhost(), vhostIn(status.Pending), status.Vhost, v1beta1.DefaultVhost)
}

func vhostIn(record *v1beta1.Record) string {
	var object struct {
		Vhost string `json:"vhost"`
	}
	if record != nil {
		_ = json.Unmarshal(record.Object.Raw, &object) // an unreadable record names no vhost, like a user's
	}
	return object.Vhost
}

// Limits gives those of a vhost that belongs to the namespace and asks for these: of each, the lower of its own and the Broker's.
func (t Tenant) Limits(asked brokerclient.Limits) brokerclient.Limits {
	limits := brokerclient.Limits{}
	maps.Copy(limits, asked)
	if t.IsBrokersOwn() {
		return limits
	}
	for name, most := range topology.VhostLimits(t.Broker.Spec.NamespaceLimits) {
		if own, set := limits[name]; !set || own < 0 || own > most {
			limits[name] = most
		}
	}
	return limits
}
