package management

import (
	"cmp"
	"net/http"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/catalog"
)

// importDefinition is a binding across vhosts, as it is made, exported and loaded.
type importDefinition struct {
	bindingDefinition
	SourceVhost string `json:"source_vhost"`
}

func defineImport(i *catalog.Import) importDefinition {
	return importDefinition{defineBinding(i.Vhost, &i.Binding), i.SourceVhost}
}

// into gives the import for the importer's vhost, which the definition need not name.
func (d *importDefinition) into(vhost string) (catalog.Import, error) {
	if d.Vhost != "" && d.Vhost != vhost {
		return catalog.Import{}, badRequest("the body has the vhost '%s', and the path '%s'; both must be the importer's", d.Vhost, vhost)
	}
	d.DestinationType = cmp.Or(d.DestinationType, toQueue)
	b, err := d.spec()
	return catalog.Import{Vhost: vhost, SourceVhost: d.SourceVhost, Binding: b}, err
}

// importView has no Destination and no ManagedBy for whoever may not see into the importer's vhost.
type importView struct {
	importDefinition
	Destination string `json:"destination,omitempty"`
	ManagedBy   string `json:"managed_by,omitempty"`
}

func (r *request) listImports() (any, error) {
	var imports []catalog.Import
	var err error
	switch vhost, named := r.parameters["vhost"]; {
	case named && vhost == "":
		return nil, errNotFound
	case !r.query.Has("destination"):
		imports, err = r.Engine.Imports(vhost)
	case named:
		imports, err = r.Engine.ImportsTo(vhost, r.query.Get("destination"))
	default:
		return nil, badRequest("destination names a queue, so it needs a vhost in the path")
	}
	views, maySee := []importView{}, r.maySee()
	for _, i := range imports {
		switch {
		case maySee(i.Vhost):
			views = append(views, importView{defineImport(&i), i.Destination, r.marks.managerOf(importMarkKey(&i))})
		case maySee(i.SourceVhost):
			i.Destination = ""
			views = append(views, importView{importDefinition: defineImport(&i)})
		}
	}
	return views, err
}

func (r *request) readImport() (catalog.Import, error) {
	var body importDefinition
	if err := r.decode(&body, "source_vhost", "source", "destination"); err != nil {
		return catalog.Import{}, err
	}
	if body.SourceVhost == "" {
		return catalog.Import{}, errNoExporter
	}
	return body.into(r.vhost())
}

var errNoExporter = badRequest("source_vhost is empty, and must name the exporter's vhost")

func (r *request) postImport() (any, error) {
	i, err := r.readImport()
	if err != nil {
		return nil, err
	}
	return response{status: http.StatusCreated}, r.Engine.AddImport(r.user.Name, i)
}

func (r *request) removeImport() (any, error) {
	i, err := r.readImport()
	if err != nil {
		return nil, err
	}
	return nil, r.Engine.RemoveImport(r.user.Name, i)
}

func (r *request) replaceImport(old, replacement *importDefinition) error {
	if !r.user.HasTag(adminTags...) {
		return unauthorized("user '%s' needs the tag %s to change an import", r.user.Name, auth.TagAdministrator)
	}
	before, oldErr := old.into(r.vhost())
	after, err := replacement.into(r.vhost())
	if err := cmp.Or(oldErr, err); err != nil {
		return err
	}
	return r.Engine.ReplaceImport(r.user.Name, before, after)
}
