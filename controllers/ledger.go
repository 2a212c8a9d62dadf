package controllers

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/workload"
	"github.com/warrenmq/warren/internal/brokerclient"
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

// ledger is a ConfigMap beside a Broker that lists the vhosts, users and revocable objects that one namespace has made there.
// A resource can be retained, suspended or stripped of its finalizer and then deleted, but its team cannot edit the
// ledger. Like the Broker's volumes, it outlives the Broker.
type ledger struct{ *corev1.ConfigMap }

func ledgerName(broker types.NamespacedName, namespace string) client.ObjectKey {
	return client.ObjectKey{Namespace: broker.Namespace, Name: "warren-tenant-" + namespace + "-" + digest(broker.Name)[:10]}
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

func entryName(key brokerclient.Key) string { return string(key.Kind) + "-" + digest(key.String()) }

func (l ledger) namespace() string { return l.Labels[ledgerLabel] }

func (l ledger) broker() types.NamespacedName {
	return types.NamespacedName{Namespace: l.Namespace, Name: l.Data[ledgerBrokerKey]}
}

func (l ledger) has(key brokerclient.Key) bool { return l.Data[entryName(key)] != "" }

// entry is what a ledger's line says. Its key has no Kind if the line is no entry.
type entry struct {
	key    brokerclient.Key
	topics []string
}

// readEntries spares reading a whole ledger again for each line that is added to it.
var readEntries = lru.New(1 << 15)

func (l ledger) entry(name string) entry {
	type line struct {
		broker types.NamespacedName
		name   string
	}
	id := line{l.broker(), name}
	if known, ok := readEntries.Get(id); ok {
		return known.(entry)
	}
	var key brokerclient.Key
	if json.Unmarshal([]byte(l.Data[name]), &key) != nil || name != entryName(key) || !belongsInLedger(key) {
		return entry{}
	}
	read := entry{key, keyTopics(id.broker, key)}
	readEntries.Add(id, read)
	return read
}

func (l ledger) entries() (keys []brokerclient.Key) {
	for name := range l.Data {
		if key := l.entry(name).key; key.Kind != "" {
			keys = append(keys, key)
		}
	}
	return keys
}

func belongsInLedger(key brokerclient.Key) bool {
	return key.Kind == brokerclient.KindVhost && !topology.BuiltIn(key) || key.Kind == brokerclient.KindUser || tenancy.IsRevocable(key)
}

func ledgerTopics(object client.Object) []string {
	l := ledger{object.(*corev1.ConfigMap)}
	topics := sets.New(brokerTopic(l.broker()), namespaceTopic(l.namespace()))
	for name := range l.Data {
		topics.Insert(l.entry(name).topics...)
	}
	return topics.UnsortedList()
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

// enteredBy gives a namespace whose ledger has an object, or nothing.
func (s *scope) enteredBy(ctx context.Context, key brokerclient.Key) (string, error) {
	ledgers, err := s.ledgersWith(ctx, objectTopic(s.brokerName, key))
	if i := slices.IndexFunc(ledgers, func(l ledger) bool { return l.has(key) }); i >= 0 {
		return ledgers[i].namespace(), err
	}
	return "", err
}

// enterRecords fills in what was made before there were ledgers, or before this one was deleted.
func (p *pass[R]) enterRecords(ctx context.Context) error {
	for _, object := range p.records() {
		if err := p.enterInLedger(ctx, object.Key()); err != nil {
			return err
		}
	}
	return nil
}

// enterInLedger comes before the object is made, so that none is ever missing.
func (s *scope) enterInLedger(ctx context.Context, key brokerclient.Key) error {
	if !belongsInLedger(key) || key.Kind == brokerclient.KindPolicy && key.Vhost == tenancy.NamespaceVhost(s.namespace) {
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
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil // the Broker goes too
	}
	if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) {
		return notReady(v1beta1.ReasonRejected, "the API server refused the ConfigMap %s, which lists what namespace %s has on the Broker: %s", name, namespace, err).retried()
	}
	return err
}
