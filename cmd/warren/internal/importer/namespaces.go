package importer

import (
	"maps"
	"slices"
	"strings"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/tenancy"
)

// placement says in which namespace an object's resource goes. Only a namespace's own vhost tells that.
type placement struct {
	// usual, which may be empty, is for all the rest.
	usual string
	// entered has the vhosts in which each user has a permission.
	entered map[string][]string
}

func newPlacement(objects map[brokerclient.Key]brokerclient.Object, usual string) placement {
	p := placement{usual, map[string][]string{}}
	for key := range objects {
		if key.Kind == brokerclient.KindPermission {
			p.entered[key.Name] = append(p.entered[key.Name], key.Vhost)
		}
	}
	return p
}

// homeAmong picks, of the vhosts that a user may enter, the one for the uri in its Secret.
func homeAmong(vhosts []string) string {
	if len(vhosts) == 0 || slices.Contains(vhosts, v1beta1.DefaultVhost) {
		return v1beta1.DefaultVhost
	}
	return slices.Min(vhosts)
}

func (p placement) home(user string) string { return homeAmong(p.entered[user]) }

func (p placement) namespace(key brokerclient.Key) string {
	vhost := key.Vhost
	switch key.Kind {
	case brokerclient.KindVhost:
		vhost = key.Name
	case brokerclient.KindUser:
		vhost = p.home(key.Name)
	case brokerclient.KindOperatorPolicy:
		return p.usual // it is the administrator's, also in a team's vhost
	}
	if namespace, reserved := tenancy.NamespaceOf(vhost); reserved {
		return namespace
	}
	return p.usual
}

func isNamespacesVhost(key brokerclient.Key) bool {
	_, reserved := tenancy.NamespaceOf(key.Name)
	return reserved && key.Kind == brokerclient.KindVhost
}

// chooseImports takes out the imports that manifests cannot express, and gives the namespaces to which each exchange is exported.
func (im *importer) chooseImports(objects map[brokerclient.Key]brokerclient.Object, place placement) map[brokerclient.Key][]string {
	exports := map[brokerclient.Key][]string{}
	imports := slices.DeleteFunc(slices.Collect(maps.Keys(objects)), func(key brokerclient.Key) bool { return !key.IsImport() })
	slices.SortFunc(imports, func(a, b brokerclient.Key) int { return strings.Compare(a.String(), b.String()) })
	for _, key := range imports {
		switch from, to := place.namespace(key.Source()), place.namespace(key); {
		case objects[key.Source()] == nil:
			delete(objects, key)
			im.leaveOut(key.String(), "its exchange gets no manifest here, so write a Binding with a sourceRef yourself")
		case from == to:
		case from == "" || to == "":
			delete(objects, key)
			im.leaveOut(key.String(), "an export names namespaces, so say with -n where the other vhosts go")
		default:
			exports[key.Source()] = append(exports[key.Source()], to)
		}
	}
	return exports
}
