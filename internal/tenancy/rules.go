package tenancy

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

var (
	// reportingExchanges carry news of every vhost.
	reportingExchanges = []string{brokerclient.EventExchange, "amq.rabbitmq.log"}
	// privilegedTags see every vhost, or act as any user.
	privilegedTags = []string{"administrator", "monitoring", "impersonator"}
)

// Facts are what the rules need to know of an object's surroundings.
type Facts struct {
	// Vhost is about the vhost that the object is in, or that it is.
	Vhost Vhost
	// User is about the user that the object is, or gives rights to.
	User User
	// Exports are, for an import, the Exchanges that hold its source and whose namespaces have access to it.
	Exports []*v1beta1.Exchange
	// SourceVhost is, for an import, about its source's vhost.
	SourceVhost Vhost
	// SourceHolders and DestinationHolders are, for another binding, the namespaces whose resources hold its ends. Only Revokes uses them.
	SourceHolders, DestinationHolders []string
	// Retained are, for a vhost, the others that the namespace owns without a Vhost.
	Retained []string
}

// Vhost is what is known of a vhost.
type Vhost struct {
	// Owner is the Vhost that holds it, if one does.
	Owner *v1beta1.Vhost
	// Exists says that the broker has it. One that has no owner and does not exist is only waited for.
	Exists bool
	// RetainedBy is the namespace whose Vhost last held it.
	RetainedBy string
	// UsedBy are the namespaces that have resources in it.
	UsedBy []string
}

// User is what is known of a username.
type User struct {
	// Owner is the User that holds it, if one does.
	Owner *v1beta1.User
	// LeftBy is the namespace whose User last held it, and left it on the broker.
	LeftBy string
	// PrefixIsNamespace says that what stands before the name's first dot is a namespace.
	PrefixIsNamespace bool
	// Exists says that the broker has it. That is looked up only for a user who is to have no password.
	Exists bool
}

// Check says why the namespace may not make or change an object. Its errors, like Admit's, are of type *NotAllowedError.
func (t Tenant) Check(object brokerclient.Object, facts Facts) error {
	key := object.Key()
	if err := t.Admit(key, facts); err != nil {
		return err
	}
	switch o := object.(type) {
	case brokerclient.Vhost:
		return cmp.Or(t.checkOwning(o.Name, facts.Vhost), t.checkFurtherVhost(o.Name, facts))
	case brokerclient.User:
		return t.checkUser(o, facts.User)
	case brokerclient.Permission, brokerclient.TopicPermission:
		if owner := facts.User.Owner; owner != nil && owner.Namespace != t.Namespace {
			return t.reserved(fmt.Sprintf("set the rights of user %q, which belongs to User %s/%s", key.Name, owner.Namespace, owner.Name))
		}
		if left := facts.User.LeftBy; left != "" && left != t.Namespace {
			return t.reserved(fmt.Sprintf("set the rights of user %q, which belongs to namespace %s", key.Name, left))
		}
	case brokerclient.Policy:
		return t.checkPolicy(o)
	case brokerclient.Shovel:
		return t.checkShovel(o)
	case brokerclient.Binding:
		for _, end := range key.Dependencies() {
			if end.Kind == brokerclient.KindExchange && slices.Contains(reportingExchanges, end.Name) {
				return t.reserved(fmt.Sprintf("bind to %s, which reports on every vhost", end.Name))
			}
		}
	}
	return nil
}

// Admit says why the namespace has no access to where an object is: the Broker, the vhost, and an import's source.
func (t Tenant) Admit(key brokerclient.Key, facts Facts) error {
	refusals := []error{t.admitToBroker()}
	if key.Kind == brokerclient.KindOperatorPolicy {
		// Only one applies to a queue, so a team's own would displace the administrator's, who in turn must reach every vhost.
		refusals = append(refusals, t.reserved("set an operator policy: use a Policy"))
	} else if key.Vhost != "" {
		refusals = append(refusals, t.admitToVhost(key.Vhost, facts.Vhost))
	}
	if namespace, reserved := NamespaceOf(key.Name); key.Kind == brokerclient.KindVhost && reserved && namespace != t.Namespace {
		refusals = append(refusals, refuse("the prefix %s is reserved: with it, a Vhost here can only be named %s", namespacePrefix, NamespaceVhost(t.Namespace)))
	}
	// An exchange of its own that a namespace has retained needs no Exchange.
	ownSource := len(facts.Exports) == 0 && t.owns(key.SourceVhost, facts.SourceVhost)
	if key.IsImport() && !ownSource && !slices.ContainsFunc(facts.Exports, t.MayImport) {
		refusals = append(refusals, refuse("no Exchange exports %s to namespace %s: its spec.exportTo must name it", key.Source(), t.Namespace))
	}
	// A sure refusal holds whatever an invalid selector was meant to say.
	return cmp.Or(cmp.Or(slices.DeleteFunc(slices.Clone(refusals), IsInvalidSelector)...), cmp.Or(refusals...))
}

// Revokes reports whether an object that the namespace has made must now be removed. Those are the ones that
// give access or act on other teams' messages, and never one that holds data.
func (t Tenant) Revokes(key brokerclient.Key, facts Facts) bool {
	isOther := func(namespace string) bool { return namespace != t.Namespace }
	switch {
	case key.IsPermission(), key.IsImport(), key.Kind == brokerclient.KindShovel:
	case t.owns(key.Vhost, facts.Vhost), !IsRevocable(key) && key.Kind != brokerclient.KindBinding:
		return false
	case key.Kind == brokerclient.KindBinding:
		// One from its own exchange takes nothing from the others, and one to another's queue is not for it.
		if slices.Equal(facts.SourceHolders, []string{t.Namespace}) || slices.ContainsFunc(facts.DestinationHolders, isOther) {
			return false
		}
	}
	return t.hasLost(key, facts)
}

// RevokesLeftover is Revokes for an object whose resource is gone. Then a user goes too, as nothing else would ever delete it.
func (t Tenant) RevokesLeftover(key brokerclient.Key, facts Facts) bool {
	return t.Revokes(key, facts) || key.Kind == brokerclient.KindUser && t.hasLost(key, facts)
}

func (t Tenant) hasLost(key brokerclient.Key, facts Facts) bool {
	err := t.Admit(key, facts)
	return err != nil && !IsInvalidSelector(err)
}

// IsRevocable reports whether an object must not outlast its namespace's access, even without a resource. So that a
// new kind is safe, that is true of all but those named here: today of imports, shovels, and both kinds of permission and of policy.
func IsRevocable(key brokerclient.Key) bool {
	switch key.Kind {
	case brokerclient.KindVhost, brokerclient.KindUser, brokerclient.KindExchange, brokerclient.KindQueue, brokerclient.KindBinding:
		return key.IsImport()
	}
	return true
}

// MayImport reports whether an Exchange lets the namespace bind to it.
func (t Tenant) MayImport(exchange *v1beta1.Exchange) bool {
	to := exchange.Spec.ExportTo
	return exchange.Namespace == t.Namespace || slices.Contains(to, v1beta1.AllNamespaces) || slices.Contains(to, v1beta1.NamespaceName(t.Namespace))
}

// CheckImport says why a Binding may not have a sourceRef. The exchange is nil or empty if there is no such resource,
// which another namespace's Binding is not told.
func (t Tenant) CheckImport(ref v1beta1.ExchangeReference, exchange *v1beta1.Exchange) error {
	if cmp.Or(ref.Namespace, t.Namespace) == t.Namespace || exchange != nil && t.MayImport(exchange) {
		return nil
	}
	return refuse("Exchange %s/%s is not exported to namespace %s: it must exist, and its spec.exportTo must name it", ref.Namespace, ref.Name, t.Namespace)
}

// OwnerOf gives the namespace that a vhost belongs to, or nothing if it has no owner.
func (t Tenant) OwnerOf(name string, vhost Vhost) string {
	switch namespace, reserved := NamespaceOf(name); {
	case reserved:
		return namespace
	case name == v1beta1.DefaultVhost:
		return t.Broker.Namespace
	case vhost.Owner != nil:
		return vhost.Owner.Namespace
	default:
		return vhost.RetainedBy
	}
}

func (t Tenant) owns(name string, vhost Vhost) bool { return t.OwnerOf(name, vhost) == t.Namespace }

func (t Tenant) admitToBroker() error {
	if t.Deleted {
		return refuse("namespace %s does not exist", t.Namespace)
	}
	if t.IsBrokersOwn() {
		return nil
	}
	if admitted, err := t.isSelected(t.brokerName(), "allowedNamespaces", t.Broker.Spec.AllowedNamespaces); admitted || err != nil {
		return err
	}
	return refuse("%s does not admit namespace %s: its spec.allowedNamespaces must select it", t.brokerName(), t.Namespace)
}

func (t Tenant) admitToVhost(name string, vhost Vhost) error {
	owner := t.OwnerOf(name, vhost)
	_, reserved := NamespaceOf(name)
	if vhost.Owner != nil && vhost.Owner.Namespace != owner {
		vhost.Owner = nil // the name decides
	}
	switch {
	case owner == t.Namespace:
		return nil
	case name == v1beta1.DefaultVhost:
		if err := t.admitAsSharer(`the vhost "/"`); err != nil || vhost.Owner == nil {
			return err
		}
		return t.admitAsGuest(name, vhost.Owner)
	case vhost.Owner != nil:
		return t.admitAsGuest(name, vhost.Owner)
	case reserved, owner != "" && vhost.Exists && !t.IsBrokersOwn():
		return refuse("vhost %q belongs to namespace %s, which shares it with nobody: a Vhost there must select namespace %s in its spec.allowedNamespaces",
			name, owner, t.Namespace)
	case vhost.Exists:
		return t.admitAsSharer(fmt.Sprintf("vhost %q, which has no owner", name))
	default:
		return nil
	}
}

func (t Tenant) admitAsSharer(what string) error {
	if shares, err := t.Shares(); shares || err != nil {
		return err
	}
	return refuse("namespace %s may not use %s: leave out spec.vhost to get the vhost %s, or have the spec.sharedVhostNamespaces of %s select it",
		t.Namespace, what, NamespaceVhost(t.Namespace), t.brokerName())
}

func (t Tenant) admitAsGuest(name string, owner *v1beta1.Vhost) error {
	resource := "Vhost " + owner.Namespace + "/" + owner.Name
	if admitted, err := t.isSelected(resource, "allowedNamespaces", owner.Spec.AllowedNamespaces); admitted || err != nil {
		return err
	}
	return refuse("vhost %q belongs to %s, which does not admit namespace %s: its spec.allowedNamespaces must select it", name, resource, t.Namespace)
}

// reserved refuses something to every namespace but the Broker's own.
func (t Tenant) reserved(what string) error {
	if t.IsBrokersOwn() {
		return nil
	}
	return refuse("only the Broker's own namespace, %s, may %s", t.Broker.Namespace, what)
}

// checkOwning passes a vhost that another Vhost holds: which of two resources wins is a question of conflict, not of access.
func (t Tenant) checkOwning(name string, vhost Vhost) error {
	switch owner := t.OwnerOf(name, vhost); {
	case name == v1beta1.DefaultVhost:
		return t.reserved(`own the vhost "/"`)
	case owner == t.Namespace, vhost.Owner != nil, !vhost.Exists:
		return nil
	case owner != "":
		return t.reserved(fmt.Sprintf("take over vhost %q, which namespace %s has retained: choose another name", name, owner))
	}
	for _, user := range vhost.UsedBy {
		if user != t.Namespace {
			return t.reserved(fmt.Sprintf("take over vhost %q, which namespace %s is using: choose another name", name, user))
		}
	}
	return t.admitAsSharer(fmt.Sprintf("vhost %q, which exists and has no owner", name))
}

// checkFurtherVhost keeps a namespace from multiplying the Broker's limits by retaining one vhost after another,
// which no quota on Vhosts would count.
func (t Tenant) checkFurtherVhost(name string, facts Facts) error {
	if len(facts.Retained) == 0 || facts.Vhost.Exists || name == NamespaceVhost(t.Namespace) || len(t.Limits(nil)) == 0 {
		return nil
	}
	return refuse("under the Broker's namespaceLimits, namespace %s gets no further vhost while it has retained %q: apply a Vhost for that one first", t.Namespace, facts.Retained[0])
}

func (t Tenant) checkUser(user brokerclient.User, known User) error {
	for _, tag := range user.Tags {
		if slices.Contains(privilegedTags, strings.ToLower(tag)) {
			return t.reserved("give the tag " + tag)
		}
	}
	// To adopt a user, a namespace proves that it knows the password. Then it may set another, and use the user's rights everywhere.
	if user.Passwordless && known.Exists && known.Owner == nil && known.LeftBy != t.Namespace {
		return t.reserved(fmt.Sprintf("take over user %q, which exists, without its password: choose another name", user.Name))
	}
	// Whoever holds the name keeps it, also if a namespace of that name is made later.
	if prefix := UsernamePrefix(user.Name); known.PrefixIsNamespace && prefix != t.Namespace && known.Owner == nil && known.LeftBy != t.Namespace {
		return t.reserved(fmt.Sprintf("use the name %q, which is kept for the Users of namespace %s: choose another", user.Name, prefix))
	}
	return nil
}

// UsernamePrefix gives the namespace whose User would get this name by default, or nothing.
func UsernamePrefix(username string) string {
	if prefix, _, dotted := strings.Cut(username, "."); dotted {
		return prefix
	}
	return ""
}

// checkPolicy keeps a tenant from getting, as an alternate exchange, what it may not bind to.
func (t Tenant) checkPolicy(policy brokerclient.Policy) error {
	if policy.Vhost != v1beta1.DefaultVhost || !topology.SetsAlternateExchange(policy) {
		return nil
	}
	// A pattern that only the broker can read may match anything.
	pattern, unreadable := regexp.Compile(policy.Pattern)
	if unreadable != nil || slices.ContainsFunc(reportingExchanges, pattern.MatchString) {
		return t.reserved("set an alternate exchange with a pattern that may match " + brokerclient.EventExchange)
	}
	return nil
}

// checkShovel keeps a tenant's shovel in its vhost. A shovel acts with the rights of the operator, which is an administrator.
func (t Tenant) checkShovel(shovel brokerclient.Shovel) error {
	for _, key := range topology.ShovelURIKeys {
		for _, uri := range shovel.URIs(key) {
			if vhost, local := brokerclient.LocalVhost(uri); !local || vhost != shovel.Vhost {
				return t.reserved(fmt.Sprintf("give a %s other than %s, with no host, account or parameter: leave out uriSecret",
					topology.ShovelField(key), brokerclient.LocalURI(shovel.Vhost)))
			}
		}
	}
	// An end in AMQP 1.0 is always a network address, whatever its URI leaves out.
	if topology.SpeaksAMQP10(shovel) {
		return t.reserved("give a Shovel the protocol amqp10")
	}
	source, destination := topology.ShovelEnds(shovel)
	for _, end := range []brokerclient.Key{source, destination} {
		if end.Kind == brokerclient.KindExchange && slices.Contains(reportingExchanges, end.Name) {
			return t.reserved(fmt.Sprintf("use %s, which reports on every vhost", end.Name))
		}
	}
	if properties, _ := shovel.Definition["dest-publish-properties"].(map[string]any); properties["user_id"] != nil {
		return t.reserved("set a user_id in destPublishProperties, which consumers trust")
	}
	return nil
}
