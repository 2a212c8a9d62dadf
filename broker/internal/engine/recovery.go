package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/internal/arguments"
)

// recover rebuilds what the store holds, and reports whether an engine has used it before.
// Each kind of record is read after those that it refers to.
func (e *Engine) recover() (seeded bool, err error) {
	r, in := catalog.NewReader(e.store), e.restoredVhost
	if err := e.readHandover(handoverRecords, func(m *message.Message) { r.Add(string(m.RoutingKey), m.Body) }); err != nil {
		return false, err
	}
	catalog.Read(r, catalog.KindSeeded, func(catalog.Seeded) error { seeded = true; return nil })
	e.readRecords(r)
	var journals []committedJournal
	var parts []func() error // buckets and ids wait for all queues, since one may be younger than its parts
	byID := map[int64]*liveQueue{}
	unclaimed := r.ReadQueues(e.store, func(q catalog.QueueRecord, stored *store.Queue) error {
		switch {
		case q.Bucket != nil:
			parts = append(parts, func() error { in(q.Vhost).restoreBucket(q, stored); return nil })
		case q.IDsOf != "":
			parts = append(parts, func() error { return in(q.Vhost).restoreIDs(q, stored) })
		case q.Journal != "":
			j := journalIn(stored)
			j.importers, journals = byID, append(journals, committedJournal{j, q.Journal, q.Vhost})
		default:
			restored := in(q.Vhost).restoreQueue(q, stored)
			if byID[int64(stored.ID())] = restored; q.Alias != 0 {
				restored.alias, byID[q.Alias] = q.Alias, restored
			}
		}
		return nil
	})
	for _, restore := range parts {
		if err := restore(); err != nil {
			return false, err
		}
	}
	e.readBindings(r)
	e.readPositions(r)
	catalog.Read(r, catalog.KindImport, e.restoreImport)
	if err := r.Finish(); err != nil {
		return false, err
	}
	if err := e.start(func(cs *section) error { return e.takeOver(cs, byID, unclaimed) }); err != nil {
		return false, err
	}
	return seeded, e.finishJournals(journals)
}

// readRecords adds what refers to no queue. It stores nothing.
func (e *Engine) readRecords(r *catalog.Reader) {
	in := e.restoredVhost
	catalog.Read(r, catalog.KindParameter, func(p catalog.Parameter) error { e.parameters[p.Name] = p; return nil })
	catalog.Read(r, catalog.KindVhost, func(spec catalog.Vhost) error { e.addVhost(spec); return nil })
	catalog.Read(r, catalog.KindUser, func(user auth.User) error { e.setUser(user); return nil })
	catalog.Read(r, catalog.KindPermission, func(p auth.Permission) error { return in(p.Vhost).acl.Set(p) })
	catalog.Read(r, catalog.KindTopicPermission, func(p auth.TopicPermission) error { return in(p.Vhost).acl.SetTopic(p) })
	catalog.Read(r, catalog.KindPolicy, func(p catalog.Policy) error { return in(p.Vhost).addPolicy(p) })
	catalog.Read(r, catalog.KindExchange, func(x catalog.ExchangeRecord) error { return in(x.Vhost).restoreExchange(x) })
	catalog.Read(r, catalog.KindRetained, func(m catalog.Retained) error { return in(m.Vhost).restoreRetained(m) })
	catalog.Read(r, catalog.KindMQTTSession, func(s catalog.MQTTSession) error { return in(s.Vhost).restoreMQTTSession(s) })
	catalog.Read(r, catalog.KindShovel, e.restoreShovel)
}

func (e *Engine) readBindings(r *catalog.Reader) {
	catalog.Read(r, catalog.KindBinding, func(b catalog.BindingRecord) error { return e.restoredVhost(b.Vhost).restoreBinding(b) })
}

// start configures the restored objects. No queue may dispatch before all are configured, or its dead letters would
// meet targets without settings. Imports lead dead letters into other vhosts, so all vhosts start in one critical
// section.
func (e *Engine) start(first func(*section) error) error {
	all := e.allVhosts()
	return e.inOneSection(all, func(cs *section) error {
		if err := first(cs); err != nil {
			return err
		}
		for _, v := range all {
			v.configureAll()
		}
		return nil
	})
}

func (v *vhost) configureAll() {
	v.applyLimits()
	v.startDeadlines()
	for node := range v.router.Exchanges() {
		node.Value.configure()
	}
	for node := range v.router.Queues() {
		if node.Value.configure(); node.Value.Stored == nil {
			node.Value.save() // see restoreBucket
		}
	}
}

// restoredVhost gives a record's vhost. Only a repaired folder has one whose vhost is gone; the
// vhost is then made again, so that what was saved can be reached.
func (e *Engine) restoredVhost(name string) *vhost {
	if e.vhosts[name] == nil {
		e.config.Logger.Warn("a stored object's vhost is missing, and is made again", "vhost", name)
		e.addVhost(catalog.Vhost{Name: name})
	}
	return e.vhosts[name]
}

func (v *vhost) restoreExchange(r catalog.ExchangeRecord) error {
	v.addExchange(r.Exchange).edited = r.Edited
	return nil
}

func (v *vhost) restoreQueue(r catalog.QueueRecord, stored *store.Queue) *liveQueue {
	if v.router.Queue(r.Name) != nil {
		// A repair lost the record that deleted an earlier queue of this name. Keep both.
		r.Name = fmt.Sprintf("%.200s.recovered-%d", r.Name, stored.ID())
	}
	q := v.addQueue(r.Queue)
	q.edited, q.importsDropped = r.Edited, r.ImportsDropped
	kind, _ := q.Arguments.Get(arguments.QueueType).Text()
	q.Type = arguments.LookupQueueType(string(kind)) // the rest of its settings wait for the policies
	q.Restore(stored)
	q.openStream(r.StreamBase)
	v.parking.restore(q, r.Parked)
	return q
}

func (v *vhost) restoreBucket(r catalog.QueueRecord, stored *store.Queue) {
	q, err := v.queue(r.Name)
	if err != nil {
		v.engine.config.Logger.Warn("a repair has left delayed messages without their queue, which is made again", "vhost", v.name, "queue", r.Name)
		spec, _, _ := catalog.Queue{Name: r.Name, Durable: true}.Complete(arguments.Classic) // the name was valid before
		q = v.addQueue(spec)
	}
	q.RestoreBucket(*r.Bucket, stored, time.Now().UnixMilli())
}

func (v *vhost) restoreBinding(r catalog.BindingRecord) error {
	ends, err := v.resolveBinding(r.Binding)
	if err != nil {
		v.engine.config.Logger.Warn("a stored binding has lost an end, and is left out", "reason", err)
		return nil
	}
	b, _ := v.router.Bind(ends)
	v.engine.events.noteBound(b, r.By)
	return nil
}

// seed gives a new data folder its vhost and first user, and resets the configured administrator.
func (e *Engine) seed(fresh bool) error {
	admin := e.config.Admin
	if fresh && admin.Username == "" {
		admin = Credentials{guest, guest}
	}
	if admin.Username != "" {
		_, err := e.PutUser(internalUser, admin.Username, func(user *auth.User, _ bool) error {
			user.SetPassword(admin.Password)
			if !user.HasTag(auth.TagAdministrator) {
				user.Tags = append(slices.Clone(user.Tags), auth.TagAdministrator)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if fresh {
		describe := func(spec *catalog.Vhost, _ bool) error { spec.Description = defaultDescription; return nil }
		if _, err := e.PutVhost(admin.Username, DefaultVhost, describe); err != nil {
			return err
		}
	}
	return e.update(func() error {
		if err := e.admitAdministrator(); err != nil {
			return err
		}
		if fresh {
			e.putParameter(internalUser, catalog.Parameter{Name: catalog.ClusterID, Value: catalog.Encode(generateName("warren-cluster-id-"))})
		}
		e.put(catalog.Seeded{})
		return nil
	})
}

// admitAdministrator gives the configured one every permission in each vhost where it has none. It needs the engine's lock.
func (e *Engine) admitAdministrator() error {
	user := e.config.Admin.Username
	if e.accounts[user] == nil {
		return nil
	}
	for _, v := range e.vhosts {
		err := v.run(nil, func(*vhost) error {
			if v.acl.Admits(user) {
				return nil
			}
			return v.setPermission(internalUser, auth.FullPermission(v.name, user))
		})
		if err != nil {
			return err
		}
	}
	return nil
}
