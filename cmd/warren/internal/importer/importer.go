// Package importer makes Warren's manifests of a broker's definitions, or of the manifests of
// RabbitMQ's topology operator, and says what it could not carry over.
package importer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/cmd/warren/internal/manifests"
	"github.com/warrenmq/warren/cmd/warren/internal/plan"
	"github.com/warrenmq/warren/internal/brokerclient"
)

const noResource = "Warren has no resource for it"

// Options say what to import, and where it is to be applied. Each may be empty.
type Options struct {
	// Namespace is for resources that have none.
	Namespace string
	// Broker is NAME or NAMESPACE/NAME.
	Broker string
	// Vhost keeps only that vhost of a broker's definitions, and names the vhost of an export of one.
	Vhost string
	// NoUsers passes over users and permissions.
	NoUsers bool
}

// Remark says what became of something, or what to do about it.
type Remark struct {
	What string `json:"what"`
	Why  string `json:"why"`
}

// Result is manifests that Warren accepts, and what they do not hold.
type Result struct {
	// Manifests each have, as their File, a description of their origin.
	Manifests []*manifests.Document
	LeftOut   []Remark
	Notes     []Remark
}

type importer struct {
	Result
	options Options
	// drafts have yet to be checked. The File of each describes its origin.
	drafts []*manifests.Document
	names  names
	// secrets has those among the input, by namespace and name. carried has the ones that a resource has taken along.
	secrets map[[2]string]*manifests.Document
	carried map[*manifests.Document]bool
}

// Import converts the documents that are definitions or the topology operator's.
func Import(documents []*manifests.Document, options Options) (*Result, error) {
	im := &importer{options: options, names: names{}, secrets: map[[2]string]*manifests.Document{}, carried: map[*manifests.Document]bool{}}
	var objects []brokerclient.Object
	var ported, others []*manifests.Document
	found := false
	for _, d := range documents {
		switch {
		case IsDefinitions(d):
			read, err := ReadDefinitions(d, options.Vhost)
			if err != nil {
				return nil, err
			}
			objects, im.LeftOut, found = append(objects, read.Objects...), append(im.LeftOut, read.Others...), true
		case IsTopologyOperators(d):
			ported, found = append(ported, d), true
		case d.GetKind() != "":
			others = append(others, d)
		}
	}
	if !found {
		return nil, errors.New("there is nothing to import: expected RabbitMQ's exported definitions, or manifests with apiVersion rabbitmq.com/v1beta1")
	}
	for _, d := range others {
		if d.GetKind() == "Secret" {
			im.secrets[[2]string{cmp.Or(d.GetNamespace(), options.Namespace), d.GetName()}] = d
		}
	}
	im.convertOperators(ported)
	for _, d := range others {
		if !im.carried[d] {
			im.leaveOut(describe(d), "it is not the topology operator's, so keep it as it is")
		}
	}
	im.convert(objects)
	return &im.Result, im.check()
}

func describe(d *manifests.Document) string {
	return fmt.Sprintf("%s/%s (%s:%d)", d.GetKind(), d.GetName(), d.File, d.Line(""))
}

func (im *importer) leaveOut(what, why string) { im.LeftOut = append(im.LeftOut, Remark{what, why}) }

func (im *importer) note(what, why string) { im.Notes = append(im.Notes, Remark{what, why}) }

func (im *importer) newDocument(what, apiVersion, kind, name string, content map[string]any) *manifests.Document {
	d := &manifests.Document{Unstructured: unstructured.Unstructured{Object: content}, File: what}
	d.SetAPIVersion(apiVersion)
	d.SetKind(kind)
	d.SetName(name)
	d.SetNamespace(im.options.Namespace)
	im.drafts = append(im.drafts, d)
	return d
}

func (im *importer) newResource(what, kind, name string, spec map[string]any) *manifests.Document {
	if broker := im.options.Broker; broker != "" {
		spec["brokerRef"] = map[string]any{"name": broker}
		if namespace, name, qualified := strings.Cut(broker, "/"); qualified {
			spec["brokerRef"] = map[string]any{"name": name, "namespace": namespace}
		}
	}
	return im.newDocument(what, v1beta1.GroupVersion.String(), kind, name, map[string]any{"spec": spec})
}

// consequence says what else changes if a draft is left out, in words that follow the reason.
func consequence(d *manifests.Document) string {
	switch kind := d.GetKind(); kind {
	case "TopicPermission":
		return ". Without it, that user may use every key on the exchange"
	case "Policy", "OperatorPolicy":
		definition, _, _ := unstructured.NestedFieldNoCopy(d.Object, "spec", "definition")
		table, _ := definition.(map[string]any)
		kept, _ := plan.Supported(brokerclient.Policy{ApplyTo: cmp.Or(d.Text("spec", "applyTo"), usualApplyTo(kind != "Policy")), Definition: table})
		if len(kept.Definition) > 0 {
			return ". Whatever it governed goes to the next by priority, whose limits may drop messages"
		}
	}
	return ""
}

// check keeps the drafts that the API server and the broker would take.
func (im *importer) check() error {
	set, err := plan.Build(im.drafts, nil, im.options.Namespace)
	if err != nil {
		return err
	}
	defer set.Close()
	refusals := map[*manifests.Document]string{}
	for _, f := range set.Findings {
		refusals[f.Document] = cmp.Or(refusals[f.Document], f.Message)
	}
	for _, p := range set.Plans {
		im.noteTies(p)
		for _, f := range p.Access {
			if f.Severity == plan.Error {
				im.note(f.Document.File, f.Message)
			}
		}
		for _, item := range p.Dangling {
			ends := plan.Ends(item.Key())
			missing := ends[slices.IndexFunc(ends, func(end brokerclient.Key) bool { return !p.Has(end) })]
			// No application can declare an end with a reserved name, but it may declare any other.
			if p.Refused(missing) || strings.HasPrefix(missing.Name, "amq.") {
				refusals[item.Document] = fmt.Sprintf("its %s %q is left out", missing.Kind, missing.Name)
			} else {
				im.note(item.Document.File, fmt.Sprintf("it will wait until something declares the %s %q", missing.Kind, missing.Name))
			}
		}
	}
	// An exchange comes before the bindings that refer to it.
	lostExchanges := map[[2]string]bool{}
	for _, d := range im.drafts {
		if source := [2]string{cmp.Or(d.Text("spec", "sourceRef", "namespace"), d.GetNamespace()), d.Text("spec", "sourceRef", "name")}; lostExchanges[source] {
			refusals[d] = "its exchange is left out"
		}
		if why := refusals[d]; why != "" {
			im.leaveOut(d.File, why+consequence(d))
			if d.GetKind() == "Exchange" && d.GetName() != "" {
				lostExchanges[[2]string{d.GetNamespace(), d.GetName()}] = true
			}
		} else {
			im.Manifests = append(im.Manifests, d)
		}
	}
	im.dropUnusedURISecrets(refusals)
	if slices.ContainsFunc(im.Manifests, func(d *manifests.Document) bool { return d.GetKind() == "OperatorPolicy" }) {
		im.note("each OperatorPolicy", "it works only in the Broker's own namespace")
	}
	if slices.ContainsFunc(im.Manifests, func(d *manifests.Document) bool { return d.Text("spec", "vhost") == v1beta1.DefaultVhost }) {
		im.note(`the vhost "/"`, "only the Broker's own namespace, and those that its spec.sharedVhostNamespaces selects, may use it. "+
			"To move to the namespace's own vhost, delete the lines with spec.vhost and give the applications that vhost")
	}
	return nil
}
