package engine

import (
	"cmp"
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/routing"
	"github.com/warrenmq/warren/internal/arguments"
)

const (
	// maxImports limits the imports into one vhost, so that no importer can use up another's.
	maxImports = 4096
	// tenantsFormat is the first storage format that has imports and the limit on a vhost's bytes.
	tenantsFormat = 2
	// systemPrefix starts the names of the exchanges that report on the broker: its events, log and trace.
	systemPrefix = "amq.rabbitmq."
)

type importEnds = routing.Import[*exchange, *liveQueue]

func importBetween(i catalog.Import, source *exchangeNode, destination *queueNode) importEnds {
	return importEnds{Binding: binding{Source: source, Queue: destination, Key: i.RoutingKey, Arguments: i.Arguments}, Vhost: i.Vhost}
}

func exporterOf(b *binding) *vhost { return b.Source.Value.vhost }

func importerOf(b *binding) *vhost { return b.Queue.Value.vhost }

func describeImport(b *binding) catalog.Import {
	return catalog.Import{Vhost: importerOf(b).name, SourceVhost: exporterOf(b).name, Binding: describeBinding(b)}
}

// AddImport makes an import, unless it exists.
func (e *Engine) AddImport(by string, i catalog.Import) error {
	return cmp.Or(e.changeImports(by, nil, &i), e.Sync())
}

// RemoveImport removes an import, if there is one. The messages that it has brought stay. It waits for the
// writes of all vhosts, since an import that it does not find may just have been deleted with its other end.
func (e *Engine) RemoveImport(by string, i catalog.Import) error {
	if _, err := e.vhost(i.Vhost); err != nil {
		return e.Sync() // the import has gone with it
	}
	return cmp.Or(e.changeImports(by, &i, nil), e.Sync())
}

// ReplaceImport is ReplaceBinding for two imports into one vhost. Either is an ordinary binding if it has no SourceVhost.
func (e *Engine) ReplaceImport(by string, old, replacement catalog.Import) error {
	return cmp.Or(e.changeImports(by, &old, &replacement), e.Sync())
}

// changeImports makes one import and removes another, in one critical section with all their vhosts. Either may be nil.
func (e *Engine) changeImports(by string, old, wanted *catalog.Import) error {
	importer, err := e.vhost(cmp.Or(wanted, old).Vhost)
	if err != nil {
		return err
	}
	oldExporter, exporter := importer, importer
	if wanted != nil && wanted.SourceVhost != "" {
		if exporter, err = e.vhost(wanted.SourceVhost); err != nil {
			return err
		}
	}
	if old != nil && old.SourceVhost != "" {
		if oldExporter, err = e.vhost(old.SourceVhost); err != nil {
			oldExporter, old = importer, nil
		}
	}
	return importer.run(nil, func(*vhost) (err error) {
		var made *binding
		if wanted != nil {
			if made, err = importer.bindFrom(by, exporter, *wanted); err != nil {
				return err
			}
		}
		if old != nil {
			importer.unbindFrom(by, oldExporter, *old, made)
		}
		return nil
	}, exporter, oldExporter)
}

// validateImport makes the checks that need no look at the import's ends.
func (e *Engine) validateImport(i catalog.Import) error {
	switch {
	case i.ToExchange:
		return refuse(Precondition, "an import leads to a queue, and '%s' is given as an exchange", i.Destination)
	case i.Destination == arguments.ParkedQueue:
		return refuse(Precondition, "an import cannot lead to '%s', which takes what other queues have no room for", arguments.ParkedQueue)
	case i.Source == "":
		return refuse(Precondition, "the default exchange cannot be imported")
	case strings.HasPrefix(i.Source, systemPrefix):
		return refuse(Precondition, "exchange '%s' tells of the whole broker, and cannot be imported", i.Source)
	}
	return e.needFormat(tenantsFormat, "an import")
}

func (e *Engine) needFormat(format uint32, what string) error {
	if has := e.store.Format(); has < format {
		return refuse(Unavailable, "%s needs format %d, and the cluster has format %d until every node is upgraded", what, format, has)
	}
	return nil
}

func (v *vhost) checkImportLimit(added int) error {
	if added > 0 && v.engine.imports.countInto(v)+added > maxImports {
		return refuse(Precondition, "vhost '%s' has reached the limit of %d imports", v.name, maxImports)
	}
	return nil
}

func (v *vhost) resolveImport(exporter *vhost, i catalog.Import) (importEnds, error) {
	source, sourceErr := exporter.exchange(i.Source)
	destination, err := v.queue(i.Destination)
	if err := cmp.Or(sourceErr, err); err != nil {
		return importEnds{}, err
	}
	return importBetween(i, source.node, destination.node), nil
}

// bindFrom makes an import into the vhost or, without a SourceVhost, an ordinary binding.
func (v *vhost) bindFrom(by string, exporter *vhost, i catalog.Import) (*binding, error) {
	if i.SourceVhost == "" {
		return v.bindUnchecked(by, i.Binding)
	}
	if exporter.deleted {
		return nil, refuse(NotFound, "vhost '%s' not found", exporter.name)
	}
	ends, err := v.resolveImport(exporter, i)
	if err := cmp.Or(exporter.closed, v.engine.validateImport(i), err); err != nil {
		return nil, err
	}
	exporter.dropOrphans()
	if b := exporter.router.FindImport(ends); b != nil {
		return b, nil
	}
	if err := cmp.Or(ends.Queue.Value.checkOwner(nil), checkBinding(i.Binding, ends.Source), v.checkImportLimit(1)); err != nil {
		return nil, err
	}
	b := exporter.addImport(ends)
	if isStored(b) {
		catalog.Put(v.topologyTx(), i)
	}
	v.emitBinding("binding.created", by, b)
	return b, nil
}

// bindUnchecked makes an ordinary binding without checking any permission.
func (v *vhost) bindUnchecked(by string, b catalog.Binding) (*binding, error) {
	if b.HasDefaultExchange() {
		return nil, errDefaultExchange
	}
	ends, err := v.resolveBinding(b)
	if err == nil && ends.Queue != nil {
		err = ends.Queue.Value.checkOwner(nil)
	}
	if err == nil {
		err = checkBinding(b, ends.Source)
	}
	if err != nil {
		return nil, err
	}
	return v.bind(by, ends), nil
}

// unbindFrom undoes bindFrom, unless that would remove the one to be kept.
func (v *vhost) unbindFrom(by string, exporter *vhost, i catalog.Import, kept *binding) {
	if i.SourceVhost == "" {
		if ends, err := v.resolveBinding(i.Binding); err == nil && v.router.Find(ends) != kept {
			v.unbind(by, ends)
		}
	} else if ends, err := v.resolveImport(exporter, i); err == nil && !i.ToExchange {
		if b := exporter.router.FindImport(ends); b != nil && b != kept {
			exporter.removeImport(by, b)
		}
	}
}

// addImport is called on the exporter, with the importer locked too.
func (v *vhost) addImport(ends importEnds) *binding {
	b, added := v.router.AddImport(ends)
	if added {
		v.importers[importerOf(b)]++
		b.Queue.Value.wasImporter = true
		v.engine.imports.add(b)
	}
	return b
}

// removeImport is called on the exporter, and does not need the importer's lock.
func (v *vhost) removeImport(by string, b *binding) {
	v.endImport(by, b)
	v.engine.imports.takeOrphan(b)
	v.unrouteImport(b)
}

func (v *vhost) unrouteImport(b *binding) {
	v.router.RemoveImport(b)
	if v.importers[importerOf(b)]--; v.importers[importerOf(b)] == 0 {
		delete(v.importers, importerOf(b))
	}
}

// endImport is called on the vhost at either end. If both do so at once, the second call does nothing.
func (v *vhost) endImport(by string, b *binding) {
	if isStored(b) {
		// The batch begins before the table changes. A vhost that finds the import gone then cannot write to an earlier batch.
		v.topologyTx()
	}
	if !v.engine.imports.remove(b) {
		return
	}
	if isStored(b) {
		v.topologyTx().Delete(describeImport(b).Key())
	}
	v.emitBinding("binding.deleted", by, b)
}

// forgetImports is called for each queue that is deleted. The exporters' routers learn of it when they are next used.
func (q *liveQueue) forgetImports(by string) {
	if q.wasImporter {
		for _, b := range q.vhost.engine.imports.into(q) {
			q.vhost.endImport(by, b)
		}
	}
}

func (v *vhost) dropOrphans() {
	if v.hasOrphans.Load() {
		for _, b := range v.engine.imports.takeOrphans(v) {
			v.unrouteImport(b)
		}
	}
}

func (e *Engine) restoreImport(i catalog.Import) error {
	importer, importerErr := e.vhostLocked(i.Vhost)
	exporter, err := e.vhostLocked(i.SourceVhost)
	var ends importEnds
	if err = cmp.Or(importerErr, err); err == nil {
		ends, err = importer.resolveImport(exporter, i)
	}
	if err == nil {
		exporter.addImport(ends)
		return nil
	}
	// If it stayed in the store, it would come back with a new object of the same name, which nobody meant to share.
	e.config.Logger.Warn("a stored import has lost an end, and is removed", "reason", err)
	e.remove(i)
	return nil
}

// Imports gives those with either end in a vhost or, for "", all. They are sorted by their ends.
func (e *Engine) Imports(vhostName string) ([]catalog.Import, error) {
	v, err := e.vhost(vhostName)
	if err != nil && vhostName != "" {
		return nil, err
	}
	return describeImports(e.imports.withEndIn(v)), nil
}

// ImportsTo gives the imports that lead to a queue.
func (e *Engine) ImportsTo(vhostName, queueName string) ([]catalog.Import, error) {
	return inspect(e, vhostName, func(v *vhost) ([]catalog.Import, error) {
		q, err := v.queue(queueName)
		return describeImports(e.imports.into(q)), ignoreNotFound(err)
	})
}

func describeImports(found []*binding) []catalog.Import {
	imports := make([]catalog.Import, len(found))
	for i, b := range found {
		imports[i] = describeImport(b)
	}
	// The queue's name is compared last, so that the order reveals nothing about it to a user who may not see it.
	slices.SortFunc(imports, func(a, b catalog.Import) int {
		return cmp.Or(cmp.Compare(a.Vhost, b.Vhost), cmp.Compare(a.SourceVhost, b.SourceVhost), cmp.Compare(a.Source, b.Source),
			cmp.Compare(a.RoutingKey, b.RoutingKey), slices.Compare(a.Arguments, b.Arguments), cmp.Compare(a.Destination, b.Destination))
	})
	return imports
}
