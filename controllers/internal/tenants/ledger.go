package tenants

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
	"github.com/warrenmq/warren/controllers/internal/conditions"
	"github.com/warrenmq/warren/controllers/internal/index"
	"github.com/warrenmq/warren/controllers/internal/operator"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/tenancy"
	"github.com/warrenmq/warren/internal/topology"
)

const (
	// LedgerLabel marks a ledger, and has the namespace that it is about.
	LedgerLabel = "warrenmq.io/tenant"
	// Beside these two, a ledger's keys are those of its entries.
	ledgerBrokerKey   = "broker"
	ledgerMigratedKey = "migrated"
)

// ledger is a ConfigMap beside a Broker that lists the vhosts, users and revocable objects that one namespace has made there.
// A resource can be retained, suspended or stripped of its finalizer and then deleted, but its team cannot edit the
// ledger. Like the Broker's volumes, it outlives the Broker.
type ledger struct{ *corev1.ConfigMap }

func (t *Tenant) ledgerName() client.ObjectKey {
	return client.ObjectKey{Namespace: t.BrokerName.Namespace, Name: "warren-tenant-" + t.Rules.Namespace + "-" + digest(t.BrokerName.Name)[:10]}
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

func entryName(key brokerclient.Key) string { return string(key.Kind) + "-" + digest(key.String()) }

func belongsInLedger(key brokerclient.Key) bool {
	return key.Kind == brokerclient.KindVhost && !topology.BuiltIn(key) || key.Kind == brokerclient.KindUser || tenancy.IsRevocable(key)
}

func (l ledger) namespace() string { return l.Labels[LedgerLabel] }

func (l ledger) broker() types.NamespacedName {
	return types.NamespacedName{Namespace: l.Namespace, Name: l.Data[ledgerBrokerKey]}
}

// entry is one parsed line of a ledger. Its key has no Kind if the line is no entry.
type entry struct {
	key       brokerclient.Key
	indexKeys []string
}

// parsedEntries spares parsing a whole ledger again for each line that is added to it.
var parsedEntries = lru.New(1 << 15)

func (l ledger) entry(name string) entry {
	type line struct {
		broker types.NamespacedName
		name   string
	}
	id := line{l.broker(), name}
	if known, ok := parsedEntries.Get(id); ok {
		return known.(entry)
	}
	var key brokerclient.Key
	if json.Unmarshal([]byte(l.Data[name]), &key) != nil || name != entryName(key) || !belongsInLedger(key) {
		return entry{}
	}
	parsed := entry{key, index.ObjectAndDependencies(id.broker, key)}
	parsedEntries.Add(id, parsed)
	return parsed
}

func (l ledger) entries() (keys []brokerclient.Key) {
	for name := range l.Data {
		if key := l.entry(name).key; key.Kind != "" {
			keys = append(keys, key)
		}
	}
	return keys
}

func ledgerIndexKeys(object client.Object) []string {
	l := ledger{object.(*corev1.ConfigMap)}
	keys := sets.New(index.OnBroker(l.broker()), index.Namespace(l.namespace()))
	for name := range l.Data {
		keys.Insert(l.entry(name).indexKeys...)
	}
	return keys.UnsortedList()
}

// listLedgers gives those with an index key, by namespace. They are the cache's own, and must not be changed.
func listLedgers(ctx context.Context, o *operator.Operator, indexKey string) (ledgers []ledger, err error) {
	configMaps, err := index.Current[*corev1.ConfigMap](ctx, o.Ledgers, indexKey)
	for _, configMap := range configMaps {
		ledgers = append(ledgers, ledger{configMap})
	}
	slices.SortFunc(ledgers, func(a, b ledger) int { return strings.Compare(a.namespace(), b.namespace()) })
	return ledgers, err
}

// creatorOf gives a namespace whose ledger has an object, or nothing.
func (t *Tenant) creatorOf(ctx context.Context, key brokerclient.Key) (string, error) {
	ledgers, err := listLedgers(ctx, t.Operator, index.Object(t.BrokerName, key))
	if i := slices.IndexFunc(ledgers, func(l ledger) bool { return l.Data[entryName(key)] != "" }); i >= 0 {
		return ledgers[i].namespace(), err
	}
	return "", err
}

// Importers gives, in order, the namespaces that import an exchange. The ledgers also have imports that were retained.
func (t *Tenant) Importers(ctx context.Context, exchange brokerclient.Key) (namespaces []string, err error) {
	ledgers, err := listLedgers(ctx, t.Operator, index.Export(t.BrokerName, exchange))
	for _, l := range ledgers {
		for _, key := range l.entries() {
			if !key.IsImport() || key.Source() != exchange {
				continue
			}
			if binding, err := t.View.Find(ctx, key); err != nil {
				return nil, err
			} else if binding != nil {
				namespaces = append(namespaces, l.namespace())
				break
			}
		}
	}
	return namespaces, err
}

// AddToLedger lists those of the objects that belong there. It comes before an object is made, so that none is ever missing.
func (t *Tenant) AddToLedger(ctx context.Context, keys ...brokerclient.Key) error {
	for _, key := range keys {
		if !belongsInLedger(key) || key.Kind == brokerclient.KindPolicy && key.Vhost == t.OwnVhost().Name {
			continue
		}
		text, err := json.Marshal(key)
		if err == nil {
			err = t.writeLedger(ctx, entryName(key), string(text))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *Tenant) removeFromLedger(ctx context.Context, key brokerclient.Key) error {
	return t.writeLedger(ctx, entryName(key), "")
}

// writeLedger sets one key of the ledger, or with an empty value removes it. It writes only if that is a change.
func (t *Tenant) writeLedger(ctx context.Context, key, value string) error {
	name, current := t.ledgerName(), &corev1.ConfigMap{}
	err := t.Client.Get(ctx, name, current, client.UnsafeDisableDeepCopy)
	if client.IgnoreNotFound(err) != nil || current.Data[key] == value {
		return client.IgnoreNotFound(err)
	}
	wanted := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: name.Namespace, Name: name.Name,
			Labels: map[string]string{operator.ManagedByLabel: operator.Name, LedgerLabel: t.Rules.Namespace},
		},
		Data: map[string]string{ledgerBrokerKey: t.BrokerName.Name, key: value},
	}
	if current.UID == "" {
		err = t.Client.Create(ctx, wanted.DeepCopy())
	}
	if current.UID != "" || apierrors.IsAlreadyExists(err) {
		// The patch has this key alone, so that the namespace's resources can write side by side.
		before := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}}
		if value == "" {
			before.Data = map[string]string{key: current.Data[key]}
			delete(wanted.Data, key)
		}
		err = t.Client.Patch(ctx, wanted, client.MergeFrom(before))
	}
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil // the Broker goes too
	}
	if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) {
		return conditions.NotReady(v1beta1.ReasonRejected, "the API server refused the ConfigMap %s, which lists what namespace %s has on the Broker: %s", name, t.Rules.Namespace, err).WithRetry()
	}
	return err
}
