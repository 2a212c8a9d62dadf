package engine

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/internal/store"
)

// recover rebuilds what the store holds, and reports whether an engine has used it before.
func (e *Engine) recover() (seeded bool, err error) {
	records := map[string][][]byte{}
	catalog := maps.Collect(e.store.Catalog())
	for _, key := range slices.Sorted(maps.Keys(catalog)) {
		kind, _, _ := strings.Cut(key, " ")
		records[kind] = append(records[kind], catalog[key])
	}
	// Each kind comes after those that it refers to.
	steps := []struct {
		kind    string
		restore func([]byte) error
	}{
		{kindSeeded, func([]byte) error { seeded = true; return nil }},
		{kindParameter, decoded(func(p Parameter) error { e.parameters[p.Name] = p; return nil })},
		{kindVhost, decoded(func(spec Vhost) error { e.addVhost(spec); return nil })},
		{kindUser, decoded(func(user User) error { e.setUser(user); return nil })},
		{kindPermission, inVhost(e, func(p Permission) string { return p.Vhost }, (*vhost).grantPermission)},
		{kindTopicPermission, inVhost(e, func(p TopicPermission) string { return p.Vhost }, (*vhost).grantTopics)},
		{kindPolicy, inVhost(e, func(p Policy) string { return p.Vhost }, (*vhost).addPolicy)},
		{kindExchange, inVhost(e, func(r exchangeRecord) string { return r.Vhost }, (*vhost).restoreExchange)},
		{kindRetained, inVhost(e, func(r retainedRecord) string { return r.Vhost }, (*vhost).restoreRetained)},
		{kindBinding, inVhost(e, func(r bindingRecord) string { return r.Vhost }, (*vhost).restoreBinding)},
		{kindImport, decoded(e.restoreImport)},
	}
	var journals []committedJournal
	for _, step := range steps {
		if step.kind == kindBinding {
			if journals, err = e.restoreQueues(); err != nil {
				return false, err
			}
		}
		for _, record := range records[step.kind] {
			if err := step.restore(record); err != nil {
				return false, fmt.Errorf("a stored %s: %w", step.kind, err)
			}
		}
		delete(records, step.kind)
	}
	if len(records) > 0 {
		return false, fmt.Errorf("it has records of kind %q, which a newer release wrote", slices.Sorted(maps.Keys(records)))
	}
	e.start()
	return seeded, e.finishJournals(journals)
}

// start configures the restored objects. No queue may advance before all are, or its dead letters
// would meet targets without settings. Imports lead those into other vhosts, so all start in one hold.
func (e *Engine) start() {
	all := e.allVhosts()
	if len(all) == 0 {
		return
	}
	all[0].lock(all...)
	defer all[0].unlock()
	for _, v := range all {
		v.applyLimits()
		for node := range v.router.Exchanges() {
			node.Value.configure()
		}
		for node := range v.router.Queues() {
			node.Value.configure()
		}
	}
}

func decoded[R any](restore func(R) error) func([]byte) error {
	return func(encoded []byte) error {
		var record R
		if err := json.Unmarshal(encoded, &record); err != nil {
			return err
		}
		return restore(record)
	}
}

func inVhost[R any](e *Engine, vhostOf func(R) string, restore func(*vhost, R) error) func([]byte) error {
	return decoded(func(record R) error { return restore(e.restoredVhost(vhostOf(record)), record) })
}

// restoredVhost gives a record's vhost. Only a repaired folder has one whose vhost is gone; the
// vhost is then made again, so that what was saved can be reached.
func (e *Engine) restoredVhost(name string) *vhost {
	if e.vhosts[name] == nil {
		e.config.Logger.Warn("a stored object's vhost is missing, and is made again", "vhost", name)
		e.addVhost(Vhost{Name: name})
	}
	return e.vhosts[name]
}

func (e *Engine) restoreQueues() (journals []committedJournal, err error) {
	byID := map[int64]*queue{}
	for _, stored := range e.store.Queues() {
		restore := decoded(func(r queueRecord) error {
			if r.Journal != "" {
				j := journalIn(stored)
				j.importers, journals = byID, append(journals, committedJournal{j, r.Journal, r.Vhost})
			} else {
				byID[int64(stored.ID())] = e.restoredVhost(r.Vhost).restoreQueue(r, stored)
			}
			return nil
		})
		if err := restore(stored.Definition()); err != nil {
			return nil, fmt.Errorf("stored queue %d: %w", stored.ID(), err)
		}
	}
	return journals, nil
}

func (v *vhost) restoreExchange(r exchangeRecord) error {
	v.addExchange(r.Exchange).edited = r.Edited
	return nil
}

func (v *vhost) restoreQueue(r queueRecord, stored *store.Queue) *queue {
	if v.router.Queue(r.Name) != nil {
		// A repair lost the record that deleted an earlier queue of this name. Keep both.
		r.Name = fmt.Sprintf("%.200s.recovered-%d", r.Name, stored.ID())
	}
	q := v.addQueue(r.Queue)
	q.edited, q.stored = r.Edited, stored
	for _, storedLane := range stored.SubQueues() {
		q.lane(storedLane.Priority()).restore(storedLane)
		q.changeEnvelopes(max(storedLane.MeanEnvelope()-plainEnvelope, 0) * storedLane.State().Totals.Messages)
	}
	v.parking.restore(q, r.Parked)
	q.importsDropped = r.ImportsDropped
	return q
}

func (v *vhost) restoreBinding(r bindingRecord) error {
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
		_, err := e.PutUser(internalUser, admin.Username, func(user *User, _ bool) error {
			user.SetPassword(admin.Password)
			if !user.HasTag(TagAdministrator) {
				user.Tags = append(slices.Clone(user.Tags), TagAdministrator)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if fresh {
		describe := func(spec *Vhost, _ bool) error { spec.Description = "Default virtual host"; return nil }
		if _, err := e.PutVhost(admin.Username, DefaultVhost, describe); err != nil {
			return err
		}
	}
	return e.administer(func() (CommitIndex, error) {
		if name := e.config.Admin.Username; name != "" {
			if err := e.admitEverywhere(name); err != nil {
				return 0, err
			}
		}
		if fresh {
			e.putParameter(internalUser, Parameter{ClusterID, encodeRecord(generateName("warren-cluster-id-"))})
		}
		tx := e.store.Begin()
		tx.Put(kindSeeded, []byte("{}"))
		return tx.End(), nil
	})
}

// admitEverywhere gives a user every permission in each vhost where it has none.
func (e *Engine) admitEverywhere(user string) error {
	for _, v := range e.vhosts {
		_, err := v.run(func() error {
			if v.admits(user) {
				return nil
			}
			return v.setPermission(internalUser, fullPermission(v.name, user))
		})
		if err != nil {
			return err
		}
	}
	return nil
}
