package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/warrenmq/warren/cmd/warren/internal/importer"
	"github.com/warrenmq/warren/cmd/warren/internal/manifests"
	"github.com/warrenmq/warren/cmd/warren/internal/plan"
	"github.com/warrenmq/warren/cmd/warren/internal/text"
	"github.com/warrenmq/warren/internal/arguments"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

// importChunk is how many objects are sent to Warren at a time.
const importChunk = 500

// importOrder has each kind after those that it refers to, and the policies before any queue can be without them.
var importOrder = []brokerclient.Kind{
	brokerclient.KindVhost, brokerclient.KindUser, brokerclient.KindTopicPermission, brokerclient.KindPermission,
	brokerclient.KindOperatorPolicy, brokerclient.KindPolicy, brokerclient.KindExchange, brokerclient.KindQueue, brokerclient.KindBinding,
	brokerclient.KindShovel,
}

type objects map[brokerclient.Key]brokerclient.Object

// copier makes on Warren what it lacks.
type copier struct {
	*migration
	old, present objects
	// queues has those of the old broker, with their consumers.
	queues contents
	// unusable has the objects that nothing may be attached to, and why.
	unusable map[brokerclient.Key]string
}

// copyTopology gives the old broker's definitions.
func (m *migration) copyTopology(ctx context.Context) (objects, error) {
	c := &copier{migration: m, unusable: map[brokerclient.Key]string{}}
	var others []importer.Remark
	var err error
	if c.old, others, err = m.readDefinitions(ctx, m.From); err != nil {
		return nil, err
	}
	if m.Vhost != "" && c.old[brokerclient.VhostKey(m.Vhost)] == nil {
		return nil, fmt.Errorf("%s has no vhost %s", m.nameOf(m.From), text.Name(m.Vhost))
	}
	if c.present, _, err = m.readDefinitions(ctx, m.To); err != nil {
		return nil, err
	}
	if c.queues, err = m.readContents(ctx, m.From); err != nil {
		return nil, err
	}
	c.reportOthers(others)
	chosen := c.choose()
	for _, kind := range importOrder {
		if err := c.copyKind(ctx, chosen[kind]); err != nil {
			return nil, err
		}
	}
	m.Notify("Made %s on Warren, which had %d already.", text.Count(m.report.Created, "object"), m.report.Present+len(m.report.Kept))
	return c.old, nil
}

func (m *migration) readDefinitions(ctx context.Context, broker *brokerclient.Client) (objects, []importer.Remark, error) {
	var export []byte
	err := m.ask(ctx, broker, func() (err error) { export, err = broker.Definitions(ctx); return err })
	if err != nil {
		return nil, nil, fmt.Errorf("reading the definitions of %s, which takes an administrator: %w", m.nameOf(broker), err)
	}
	documents, faults := manifests.Parse("the export of "+m.nameOf(broker), export)
	if len(faults) > 0 || len(documents) != 1 {
		return nil, nil, fmt.Errorf("the definitions of %s cannot be read", m.nameOf(broker))
	}
	definitions, err := importer.ReadDefinitions(documents[0], "")
	all := objects{}
	for _, object := range definitions.Objects {
		all[object.Key()] = object
	}
	return all, definitions.Others, err
}

// reportOthers lists what is no object. The importer's advice is about manifests, and so is not passed on.
func (c *copier) reportOthers(others []importer.Remark) {
	for _, r := range others {
		switch {
		case strings.HasPrefix(r.What, "the password of "): // see refusalOf
		case c.Vhost != "" && !strings.HasSuffix(r.What, fmt.Sprintf("vhost %q", c.Vhost)):
		default:
			c.report.LeftOut = append(c.report.LeftOut, Remark{r.What, strings.Replace(r.Why, "has no resource for it", "does not take it over", 1)})
		}
	}
}

// choose gives the objects that the options cover, by kind. Policies come by falling priority, so that none ever
// governs a queue that another is to have.
func (c *copier) choose() map[brokerclient.Kind][]brokerclient.Object {
	chosen := map[brokerclient.Kind][]brokerclient.Object{}
	for key, object := range c.old {
		vhost := key.Vhost
		switch {
		case c.NoUsers && (key.Kind == brokerclient.KindUser || key.IsPermission()):
			continue
		case key.Kind == brokerclient.KindVhost:
			vhost = key.Name
		case key.Kind == brokerclient.KindUser && c.old[brokerclient.Permission{Vhost: c.Vhost, User: key.Name}.Key()] != nil:
			vhost = c.Vhost
		case topology.BuiltIn(key):
			continue
		}
		if c.covers(vhost) {
			chosen[key.Kind] = append(chosen[key.Kind], object)
		}
	}
	priority := func(o brokerclient.Object) int64 { policy, _ := o.(brokerclient.Policy); return policy.Priority }
	for _, all := range chosen {
		slices.SortFunc(all, func(a, b brokerclient.Object) int {
			return cmp.Or(cmp.Compare(priority(b), priority(a)), cmp.Compare(a.Key().String(), b.Key().String()))
		})
	}
	return chosen
}

func (c *copier) copyKind(ctx context.Context, all []brokerclient.Object) error {
	var missing []brokerclient.Object
	for _, object := range all {
		if object, wanted := c.prepare(object); wanted {
			missing = append(missing, object)
		}
	}
	for chunk := range slices.Chunk(missing, importChunk) {
		if err := c.create(ctx, chunk); err != nil {
			return err
		}
	}
	return nil
}

// prepare gives an object as Warren is to get it, or reports why it is not to.
func (c *copier) prepare(object brokerclient.Object) (_ brokerclient.Object, wanted bool) {
	key := object.Key()
	if key.IsPermission() && c.unusable[brokerclient.UserKey(key.Name)] != "" {
		return nil, false // the remark on its user says so
	}
	if policy, isPolicy := object.(brokerclient.Policy); isPolicy {
		if kept, dropped := plan.Supported(policy); len(dropped) > 0 && len(kept.Definition) > 0 {
			object = kept
			c.report.LeftOut = append(c.report.LeftOut, Remark{text.Names(dropped) + " in " + key.String(), "Warren has no such setting. The policy still governs what it did"})
		}
	}
	if key.Kind == brokerclient.KindUser && c.builtInAccount(key.Name) != "" {
		c.leaveOut(key, c.builtInAccount(key.Name))
		return nil, false
	}
	if found := c.present[key]; found != nil {
		c.compare(found, object)
		return nil, false
	}
	if why := c.refusalOf(object); why != "" {
		c.leaveOut(key, why)
		return nil, false
	}
	c.noteSurprises(object)
	return object, true
}

func (c *copier) builtInAccount(name string) string {
	switch name {
	case c.To.Account().Username(), "warren-admin":
		return "it is Warren's own administrator"
	case "guest":
		return "it is the default account"
	default:
		return ""
	}
}

func (c *copier) compare(found, wanted brokerclient.Object) {
	key, differences := wanted.Key(), topology.Compare(found, wanted)
	if len(differences) == 0 {
		c.report.Present++
		return
	}
	why := "on Warren, " + differences.String()
	if key.Kind == brokerclient.KindUser {
		// It may be somebody else, who must neither gain rights nor lose any.
		c.unusable[key], why = "is another user on Warren", why+". Its permissions are not copied"
	}
	c.report.Kept = append(c.report.Kept, Remark{key.String(), why})
}

func (c *copier) leaveOut(key brokerclient.Key, why string) {
	what := key.String()
	if c.unusable[key] = "is left out"; key.Kind == brokerclient.KindUser {
		what += " and its permissions"
	}
	c.report.LeftOut = append(c.report.LeftOut, Remark{what, why})
}

// refusalOf says why a missing object is not made, or gives "".
func (c *copier) refusalOf(object brokerclient.Object) string {
	for _, needed := range object.Key().Dependencies() {
		if why := c.unusable[needed]; why != "" {
			return fmt.Sprintf("its %s %q %s", needed.Kind, needed.Name, why)
		}
	}
	switch o := object.(type) {
	case brokerclient.Shovel:
		return "a second copy would compete with it; put it on Warren when you have deleted it there"
	case brokerclient.User:
		if o.LeavesPasswordOpen() {
			return "its password is not hashed with SHA-256 or SHA-512. Set the password again, and run this again"
		}
	case brokerclient.Queue:
		if consumers := c.queues[o.Key()].Consumers; strings.HasPrefix(o.Name, "amq.") || o.AutoDelete && consumers != nil && *consumers > 0 {
			return "it is temporary, so its application declares it"
		}
	case brokerclient.Policy:
		if queue := c.ownQueueUnder(o); queue != "" {
			return fmt.Sprintf("it would also govern Warren's own queue %q. Narrow its pattern, or put it on Warren yourself", queue)
		}
	}
	return ""
}

// ownQueueUnder gives a queue that only Warren has, and that the policy would take over.
func (c *copier) ownQueueUnder(policy brokerclient.Policy) string {
	var taken []string
	var rivals []brokerclient.Policy
	for _, object := range c.present {
		if rival, isPolicy := object.(brokerclient.Policy); isPolicy && rival.Vhost == policy.Vhost && rival.Operator == policy.Operator && rival.Priority > policy.Priority {
			rivals = append(rivals, rival)
		}
	}
	matches, outranked := matcherOf(true, policy), matcherOf(false, rivals...)
	for key, object := range c.present {
		if q, isQueue := object.(brokerclient.Queue); isQueue && q.Vhost == policy.Vhost && c.old[key] == nil && matches(q) && !outranked(q) {
			taken = append(taken, q.Name)
		}
	}
	if len(taken) == 0 {
		return ""
	}
	return slices.Min(taken)
}

// matcherOf reports whether any of the policies applies to a queue. inDoubt is for a pattern that only the broker can read.
func matcherOf(inDoubt bool, policies ...brokerclient.Policy) func(brokerclient.Queue) bool {
	patterns := make([]*regexp.Regexp, len(policies))
	for i, policy := range policies {
		patterns[i], _ = regexp.Compile(policy.Pattern)
	}
	return func(q brokerclient.Queue) bool {
		for i, policy := range policies {
			fits := arguments.PolicyFitsQueue(policy.ApplyTo, policy.Definition, q.Type) && (q.Name != arguments.ParkedQueue || policy.Pattern == arguments.ParkedPattern)
			if fits && (patterns[i] == nil && inDoubt || patterns[i] != nil && patterns[i].MatchString(q.Name)) {
				return true
			}
		}
		return false
	}
}

func (c *copier) noteSurprises(object brokerclient.Object) {
	binding, _ := object.(brokerclient.Binding)
	for _, name := range slices.Sorted(maps.Keys(binding.Arguments)) {
		if binding.Arguments[name] == "undefined" {
			c.note(object.Key(), `RabbitMQ also exports a header without a value as "undefined": if %q is to match any value, bind it again`, name)
		}
	}
}

// create halves what Warren refuses, until each refusal is of one object and has the broker's reason.
func (c *copier) create(ctx context.Context, chunk []brokerclient.Object) error {
	err := c.ask(ctx, c.To, func() error { return c.To.Import(ctx, chunk) })
	refusal, refused := errors.AsType[*brokerclient.RefusedError](err)
	switch {
	case err == nil:
		c.report.Created += len(chunk)
		return nil
	case !refused:
		return err
	case len(chunk) == 1:
		// Warren's words start with the name of the object, which the remark has already.
		why := strings.TrimPrefix(refusal.Reason, "nothing was imported: ")
		if _, rest, named := strings.Cut(why, "': "); named {
			why = rest
		}
		c.leaveOut(chunk[0].Key(), why)
		return nil
	}
	if err := c.create(ctx, chunk[:len(chunk)/2]); err != nil {
		return err
	}
	return c.create(ctx, chunk[len(chunk)/2:])
}
