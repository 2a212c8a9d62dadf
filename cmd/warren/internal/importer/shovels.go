package importer

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/cmd/warren/internal/manifests"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

// fillShovel gives a spec a shovel's settings. A key that has no field is then refused by name.
func fillShovel(s spec, shovel brokerclient.Shovel) {
	for key, value := range topology.ShovelSettings(shovel) {
		if count, isCount := value.(int64); isCount && key == brokerclient.ShovelSrcDeleteAfter {
			value = strconv.FormatInt(count, 10)
		}
		// Those of a resource itself are no settings, and must not be replaced by one.
		field := topology.ShovelField(key)
		if slices.Contains([]string{"name", "vhost", "brokerRef", "suspend", "uriSecret", "deletionPolicy"}, field) {
			field = "value." + key
		}
		s[field] = value
	}
}

// newURISecret drafts a Secret with a shovel's URIs, unless both ends are in its own vhost.
func (im *importer) newURISecret(s spec, shovel brokerclient.Shovel, name, namespace string) {
	source, destination := topology.ShovelEnds(shovel)
	if source.Vhost == shovel.Vhost && destination.Vhost == shovel.Vhost {
		return
	}
	data := map[string]any{}
	for _, key := range topology.ShovelURIKeys {
		data[topology.ShovelField(key)] = strings.Join(shovel.URIs(key), ",")
	}
	for _, key := range brokerclient.ShovelAuthorityKeys {
		if authorities, given := shovel.Definition[key].(string); given {
			data[topology.ShovelField(key)] = authorities
		}
	}
	name = secretName(name, "uris")
	s["uriSecret"] = map[string]any{"name": name}
	im.newDocument("Secret of "+shovel.Key().String(), "v1", "Secret", name, map[string]any{"stringData": data}).SetNamespace(namespace)
	if source.Vhost == "" || destination.Vhost == "" {
		im.note(shovel.Key().String(), "it starts once it is applied, and a URI with a host still leads to that host. "+
			"Only the Broker's own namespace may have it. Its Secret may have passwords, so keep that out of Git")
	}
}

// convertShovel takes along the Secret of a Shovel of the topology operator's, if that is among the input.
func (im *importer) convertShovel(d *manifests.Document, s spec) {
	for _, field := range []string{"reconnectDelay", "prefetchCount", "srcPrefetchCount"} {
		if s[field] == int64(0) {
			delete(s, field) // that operator never sends a zero
		}
	}
	name := d.Text("spec", "uriSecret", "name")
	if secret := im.secrets[[2]string{cmp.Or(d.GetNamespace(), im.options.Namespace), name}]; secret != nil {
		if !im.carried[secret] {
			im.copySecret(secret, name)
		}
	} else if name != "" {
		im.note(describe(d), "it needs its Secret "+name+". Only the Broker's own namespace may name a host or another vhost there")
	}
}

// dropUnusedURISecrets takes out the Secrets that were made for Shovels which are left out.
func (im *importer) dropUnusedURISecrets(refusals map[*manifests.Document]string) {
	for i, d := range im.drafts {
		if i > 0 && refusals[d] != "" && d.GetKind() == "Shovel" && im.drafts[i-1].File == "Secret of "+d.File {
			im.Manifests = slices.DeleteFunc(im.Manifests, func(kept *manifests.Document) bool { return kept == im.drafts[i-1] })
			im.Notes = slices.DeleteFunc(im.Notes, func(note Remark) bool { return note.What == d.File })
		}
	}
}
