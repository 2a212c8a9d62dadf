package engine

import (
	"cmp"
	"maps"
	"slices"

	"github.com/warrenmq/warren/broker/internal/catalog"
)

// The engine only stores shovels. The package shovel runs them, as clients.

const (
	// shovelFormat is the first storage format that has shovels.
	shovelFormat = 2
	// maxVhostShovels limits the shovels of one vhost.
	maxVhostShovels = 1000
)

// PutShovel stores a shovel, whose definition the caller has checked.
func (e *Engine) PutShovel(by string, s catalog.Shovel) (created bool, err error) {
	err = e.update(func() error {
		_, exists := e.shovels[s.Vhost][s.Name]
		created = !exists
		return e.putShovel(by, s)
	})
	return created, err
}

// checkShovel needs the engine's lock. added counts the other shovels that come to its vhost with it.
func (e *Engine) checkShovel(s catalog.Shovel, added int) error {
	if _, exists := e.shovels[s.Vhost][s.Name]; !exists && len(e.shovels[s.Vhost])+added >= maxVhostShovels {
		return refuse(Precondition, "vhost '%s' has reached the limit of %d shovels", s.Vhost, maxVhostShovels)
	}
	return cmp.Or(invalid(catalog.CheckRequiredName("shovel name", s.Name)), e.needFormat(shovelFormat, "a shovel"))
}

func (e *Engine) putShovel(by string, s catalog.Shovel) error {
	_, missing := e.vhostLocked(s.Vhost)
	if err := cmp.Or(missing, e.checkShovel(s, 0)); err != nil {
		return err
	}
	if e.accounts[s.User] == nil {
		s.User = ""
	}
	e.setShovel(s)
	e.put(s)
	e.emitShovel("parameter.set", by, s)
	return nil
}

func (e *Engine) setShovel(s catalog.Shovel) {
	if e.shovels[s.Vhost] == nil {
		e.shovels[s.Vhost] = map[string]catalog.Shovel{}
	}
	e.shovels[s.Vhost][s.Name] = s
	e.noteShovelsChanged()
}

func (e *Engine) restoreShovel(s catalog.Shovel) error {
	e.restoredVhost(s.Vhost)
	e.setShovel(s)
	return nil
}

// emitShovel leaves out the definition, which may hold passwords.
func (e *Engine) emitShovel(key, by string, s catalog.Shovel) {
	e.events.emit(key, by, func() fields { return fields{"component": "shovel", "vhost": s.Vhost, "name": s.Name} })
}

// DeleteShovel removes a shovel, if it is one that chosen accepts.
func (e *Engine) DeleteShovel(by, vhostName, name string, chosen func(catalog.Shovel) bool) error {
	return e.update(func() error {
		s, exists := e.shovels[vhostName][name]
		if !exists || !chosen(s) {
			return refuse(NotFound, "shovel '%s' not found in vhost '%s'", name, vhostName)
		}
		e.forgetShovel(by, s)
		e.remove(s)
		return nil
	})
}

func (e *Engine) forgetShovel(by string, s catalog.Shovel) {
	if delete(e.shovels[s.Vhost], s.Name); len(e.shovels[s.Vhost]) == 0 {
		delete(e.shovels, s.Vhost)
	}
	e.emitShovel("parameter.cleared", by, s)
	e.noteShovelsChanged()
}

// deleteShovels needs the engine's lock too.
func (v *vhost) deleteShovels(by string) {
	for _, s := range v.engine.shovels[v.name] {
		v.engine.forgetShovel(by, s)
		v.topologyTx().Delete(s.Key())
	}
}

// disownShovels keeps a deleted user's shovels from running with the rights of a later user of that name.
func (e *Engine) disownShovels(user string) {
	for _, shovels := range e.shovels {
		for _, s := range shovels {
			if s.User == user {
				s.User = ""
				e.setShovel(s)
				e.put(s)
			}
		}
	}
}

// Shovels gives those of every vhost, sorted by vhost and name.
func (e *Engine) Shovels() (all []catalog.Shovel) {
	e.mu.RLock()
	defer e.mu.RUnlock()
	for _, vhost := range slices.Sorted(maps.Keys(e.shovels)) {
		for _, name := range slices.Sorted(maps.Keys(e.shovels[vhost])) {
			all = append(all, e.shovels[vhost][name])
		}
	}
	return all
}

// ShovelsChanged yields after Shovels has changed. It is for one receiver.
func (e *Engine) ShovelsChanged() <-chan struct{} { return e.shovelsChanged }

// ShovelChanges counts the changes to Shovels. It takes no lock.
func (e *Engine) ShovelChanges() uint64 { return e.shovelChanges.Load() }

func (e *Engine) noteShovelsChanged() {
	e.shovelChanges.Add(1)
	select {
	case e.shovelsChanged <- struct{}{}:
	default:
	}
}

// IdentityOf gives the user whose rights a shovel has.
func (e *Engine) IdentityOf(s catalog.Shovel) (Identity, error) {
	e.mu.RLock()
	defer e.mu.RUnlock()
	if known := e.accounts[s.User]; known != nil && e.shovels[s.Vhost][s.Name].User == s.User {
		return Identity{known}, nil
	}
	return Identity{}, refuse(AccessRefused, "the user who made the shovel has been deleted; put the shovel again")
}
