// Package topology turns a resource's spec into the object on the broker, checks that object, and
// says how two of them differ. It fills in the defaults itself, so it also serves manifests that no
// API server has seen. Which vhost a resource is in, package tenancy says.
package topology

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/arguments"
	"github.com/warrenmq/warren/internal/brokerclient"
)

// Exchange gives the exchange that a resource asks for. With an error, it still has its key.
func Exchange(resource *v1beta1.Exchange, vhost string) (brokerclient.Exchange, error) {
	spec := resource.Spec
	args, err := table("arguments", spec.Arguments)
	return brokerclient.Exchange{
		Vhost:      vhost,
		Name:       cmp.Or(string(spec.Name), resource.Name),
		Type:       cmp.Or(spec.Type, arguments.Direct),
		Durable:    spec.Durable == nil || *spec.Durable,
		AutoDelete: spec.AutoDelete,
		Internal:   spec.Internal,
		Arguments:  args,
	}, err
}

// Queue gives the queue that a resource asks for. With an error, it still has its key.
func Queue(resource *v1beta1.Queue, vhost string) (brokerclient.Queue, error) {
	spec := resource.Spec
	args, err := table("arguments", spec.Arguments)
	queue := brokerclient.Queue{
		Vhost:      vhost,
		Name:       cmp.Or(string(spec.Name), resource.Name),
		Type:       string(spec.Type),
		Durable:    spec.Durable == nil || *spec.Durable,
		AutoDelete: spec.AutoDelete,
		Arguments:  args,
	}
	if named, ok := args[arguments.QueueType].(string); ok {
		if queue.Type = cmp.Or(queue.Type, named); queue.Type != named {
			err = fmt.Errorf("type is %s but the argument %s is %q: remove the argument", spec.Type, arguments.QueueType, named)
		}
	}
	err = cmp.Or(err, addSettings(&queue, spec.QueueSettings))
	return queue, err
}

// Binding gives the binding that a resource asks for. With a sourceRef it has no source until Import gives it one.
func Binding(resource *v1beta1.Binding, vhost string) (brokerclient.Binding, error) {
	spec := resource.Spec
	args, err := table("arguments", spec.Arguments)
	return brokerclient.Binding{
		Vhost:           vhost,
		Source:          spec.Source,
		Destination:     string(spec.Destination),
		DestinationType: cmp.Or(brokerclient.Kind(spec.DestinationType), brokerclient.KindQueue),
		RoutingKey:      spec.RoutingKey,
		Arguments:       args,
	}, err
}

// Import leads a binding from the exchange that its sourceRef stands for.
func Import(binding brokerclient.Binding, source brokerclient.Key) brokerclient.Binding {
	binding.SourceVhost, binding.Source = source.Vhost, source.Name
	return binding
}

// DeleteConditions gives what a Queue's queue must be for it to be deleted.
func DeleteConditions(resource *v1beta1.Queue) brokerclient.DeleteConditions {
	return brokerclient.DeleteConditions{Empty: ptr.Deref(resource.Spec.DeleteIfEmpty, true), Unused: ptr.Deref(resource.Spec.DeleteIfUnused, true)}
}

// Policy gives the policy that a resource asks for. With an error, it still has its key.
func Policy(resource *v1beta1.Policy, vhost string) (brokerclient.Policy, error) {
	spec := resource.Spec
	definition, err := table("definition", &spec.Definition)
	return brokerclient.Policy{
		Vhost:      vhost,
		Name:       cmp.Or(string(spec.Name), resource.Name),
		Pattern:    spec.Pattern,
		ApplyTo:    cmp.Or(spec.ApplyTo, arguments.ApplyToAll),
		Priority:   int64(spec.Priority),
		Definition: definition,
	}, err
}

// OperatorPolicy gives the operator policy that a resource asks for. With an error, it still has its key.
func OperatorPolicy(resource *v1beta1.OperatorPolicy, vhost string) (brokerclient.Policy, error) {
	policy, err := Policy(&v1beta1.Policy{ObjectMeta: resource.ObjectMeta, Spec: v1beta1.PolicySpec(resource.Spec)}, vhost)
	policy.Operator, policy.ApplyTo = true, cmp.Or(resource.Spec.ApplyTo, arguments.ApplyToQueues)
	return policy, err
}

// Vhost gives the vhost that a resource asks for.
func Vhost(resource *v1beta1.Vhost) brokerclient.Vhost {
	spec := resource.Spec
	return brokerclient.Vhost{Name: resource.GetVhost(), DefaultQueueType: string(spec.DefaultQueueType), Tags: tags(spec.Tags), Limits: VhostLimits(spec.Limits),
		Tracing: spec.Tracing}
}

// VhostLimits gives the limits that are in force, by the broker's names.
func VhostLimits(given *v1beta1.VhostLimits) brokerclient.Limits {
	if given == nil {
		return nil
	}
	set := limits(map[string]*int32{brokerclient.MaxConnections: given.Connections, brokerclient.MaxQueues: given.Queues})
	// A larger number would not come back whole from JSON, and no disk holds it.
	if bytes := given.Bytes; bytes != nil && bytes.Sign() >= 0 && bytes.AsApproximateFloat64() < 1<<53 {
		set[brokerclient.MaxBytes] = bytes.Value()
	}
	return set
}

// User gives the user that a resource asks for, with the credentials from its Secret.
// An empty username becomes NAMESPACE.NAME.
func User(resource *v1beta1.User, username, password string) brokerclient.User {
	spec := resource.Spec
	user := brokerclient.User{Name: cmp.Or(username, resource.Namespace+"."+resource.Name), Password: password, Tags: tags(spec.Tags)}
	if spec.Limits != nil {
		user.Limits = limits(map[string]*int32{brokerclient.MaxConnections: spec.Limits.Connections, brokerclient.MaxChannels: spec.Limits.Channels})
	}
	return user
}

// SecretText reads a Secret's value as one line. It drops what echo or an editor puts around it: a final line break, or a byte-order mark.
func SecretText(value string) string {
	return strings.TrimRight(strings.TrimPrefix(value, "\ufeff"), "\r\n")
}

// Permission gives the permission that a resource asks for. The username is that of the User
// that it refers to, if it names no user itself.
func Permission(resource *v1beta1.Permission, vhost, username string) brokerclient.Permission {
	spec := resource.Spec
	return brokerclient.Permission{
		Vhost:     vhost,
		User:      cmp.Or(string(spec.User), username),
		Configure: spec.Permissions.Configure,
		Write:     spec.Permissions.Write,
		Read:      spec.Permissions.Read,
	}
}

// TopicPermission is Permission for a topic permission.
func TopicPermission(resource *v1beta1.TopicPermission, vhost, username string) brokerclient.TopicPermission {
	spec := resource.Spec
	return brokerclient.TopicPermission{
		Vhost:    vhost,
		User:     cmp.Or(string(spec.User), username),
		Exchange: string(spec.Permissions.Exchange),
		Write:    spec.Permissions.Write,
		Read:     spec.Permissions.Read,
	}
}

func tags(given []v1beta1.Tag) []string {
	var names []string
	for _, tag := range given {
		names = append(names, string(tag))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func limits(given map[string]*int32) brokerclient.Limits {
	set := brokerclient.Limits{}
	for name, value := range given {
		if value != nil && *value >= 0 {
			set[name] = int64(*value)
		}
	}
	return set
}

func table(field string, raw *runtime.RawExtension) (brokerclient.Table, error) {
	if raw == nil || len(raw.Raw) == 0 {
		return nil, nil
	}
	if len(raw.Raw) > maxTableSize {
		return nil, fmt.Errorf("%s take %d bytes as JSON, and the limit is %d", field, len(raw.Raw), maxTableSize)
	}
	var parsed brokerclient.Table
	if err := json.Unmarshal(raw.Raw, &parsed); err != nil {
		return nil, fmt.Errorf("%s: %w", field, err)
	}
	if err := checkValue(field, map[string]any(parsed), 1); err != nil {
		return nil, err
	}
	return parsed, nil
}
