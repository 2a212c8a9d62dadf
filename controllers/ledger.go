package controllers

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/workload"
	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/tenancy"
	"github.com/warrenmq/warren/internal/topology"
)

const (
	// ledgerLabel marks a ledger, and has the namespace that it is about.
	ledgerLabel = "warrenmq.io/tenant"
	// Beside these two, a ledger's keys are those of its entries.
	ledgerBrokerKey   = "broker"
	ledgerMigratedKey = "migrated"
)

// ledger is a ConfigMap beside a Broker that lists the vhosts and the revocable objects that one namespace has made there.
// A resource can be retained, suspended or stripped of its finalizer and then deleted, but its team cannot edit the
// ledger. Like the Broker's volumes, it outlives the Broker.
type ledger struct{ *corev1.ConfigMap }

func ledgerName(broker types.NamespacedName, namespace string) client.ObjectKey {
	return client.ObjectKey{Namespace: broker.Namespace, Name: "warren-tenant-" + namespace + "-" + digest(broker.Name)[:10]}
}

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text)))[:32] }

func entryName(key admin.Key) string { return string(key.Kind) + "-" + digest(key.String()) }

func (l ledger) namespace() string { return l.Labels[ledgerLabel] }

func (l ledger) broker() types.NamespacedName {
	return types.NamespacedName{Namespace: l.Namespace, Name: l.Data[ledgerBrokerKey]}
}

func (l ledger) has(key admin.Key) bool { return l.Data[entryName(key)] != "" }

func (l ledger) entries() (keys []admin.Key) {
	for name, text := range l.Data {
		var key admin.Key
		if json.Unmarshal([]byte(text), &key) == nil && name == entryName(key) && belongsInLedger(key) {
			keys = append(keys, key)
		}
	}
	return keys
}

func belongsInLedger(key admin.Key) bool {
	return key.Kind == admin.KindVhost && !topology.BuiltIn(key) || tenancy.IsRevocable(key)
}

func ledgerTopics(object client.Object) []string {
	l := ledger{object.(*corev1.ConfigMap)}
	topics := []string{brokerTopic(l.broker()), namespaceTopic(l.namespace())}
	for _, key := range l.entries() {
		topics = append(topics, keyTopics(l.broker(), key)...)
	}
	return topics
}

// ledgersWith gives those with a topic, by namespace. They are the cache's own, and must not be changed.
func (o *operator) ledgersWith(ctx context.Context, topic string) ([]ledger, error) {
	list := &corev1.ConfigMapList{}
	err := o.cached.List(ctx, list, client.MatchingFields{topicIndex: topic}, client.UnsafeDisableDeepCopy)
	ledgers := make([]ledger, len(list.Items))
	for i := range list.Items {
		ledgers[i] = ledger{&list.Items[i]}
	}
	slices.SortFunc(ledgers, func(a, b ledger) int { return strings.Compare(a.namespace(), b.namespace()) })
	return ledgers, err
}

// enterInLedger comes before the object is made, so that none is ever missing.
func (s *scope) enterInLedger(ctx context.Context, key admin.Key) error {
	if !belongsInLedger(key) || key.Kind == admin.KindPolicy && key.Vhost == tenancy.NamespaceVhost(s.namespace) {
		return nil
	}
	text, err := json.Marshal(key)
	if err != nil {
		return err
	}
	return s.writeLedger(ctx, s.brokerName, s.namespace, entryName(key), string(text))
}

// writeLedger sets one key of a ledger, or with an empty value removes it. It writes only if that is a change.
func (o *operator) writeLedger(ctx context.Context, broker types.NamespacedName, namespace, key, value string) error {
	name, current := ledgerName(broker, namespace), &corev1.ConfigMap{}
	err := o.cached.Get(ctx, name, current, client.UnsafeDisableDeepCopy)
	if client.IgnoreNotFound(err) != nil || current.Data[key] == value {
		return client.IgnoreNotFound(err)
	}
	wanted := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: name.Namespace, Name: name.Name,
			Labels: map[string]string{workload.ManagedByLabel: workload.ManagedBy, ledgerLabel: namespace},
		},
		Data: map[string]string{ledgerBrokerKey: broker.Name, key: value},
	}
	if current.UID == "" {
		err = o.cached.Create(ctx, wanted.DeepCopy())
	}
	if current.UID != "" || apierrors.IsAlreadyExists(err) {
		// The patch has this key alone, so that the namespace's resources can write side by side.
		before := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}}
		if value == "" {
			before.Data = map[string]string{key: current.Data[key]}
			delete(wanted.Data, key)
		}
		err = o.cached.Patch(ctx, wanted, client.MergeFrom(before))
	}
	if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) {
		return notReady(v1beta1.ReasonRejected, "the API server refused the ConfigMap %s, which lists what namespace %s has on the Broker: %s", name, namespace, err).retried()
	}
	return err
}
