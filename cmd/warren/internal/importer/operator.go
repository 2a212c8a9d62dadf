package importer

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/cmd/warren/internal/manifests"
	"github.com/warrenmq/warren/internal/brokerclient"
)

const clusterReference = "rabbitmqClusterReference"

// theirDefaults has the kinds that Warren has too, with the topology operator's defaults where Warren's differ.
var theirDefaults = map[string]spec{
	"Exchange":   {"vhost": v1beta1.DefaultVhost, "durable": false},
	"Queue":      {"vhost": v1beta1.DefaultVhost, "deleteIfEmpty": false, "deleteIfUnused": false},
	"Binding":    {"vhost": v1beta1.DefaultVhost, "destinationType": "exchange"},
	"Vhost":      nil,
	"User":       nil,
	"Permission": {"vhost": v1beta1.DefaultVhost},
	"Policy":     {"vhost": v1beta1.DefaultVhost},

	"TopicPermission": {"vhost": v1beta1.DefaultVhost},
	"OperatorPolicy":  {"vhost": v1beta1.DefaultVhost},
	"Shovel":          {"vhost": v1beta1.DefaultVhost},
}

// IsTopologyOperators reports whether a document is a resource of RabbitMQ's operators.
func IsTopologyOperators(d *manifests.Document) bool {
	return strings.HasPrefix(d.GetAPIVersion(), "rabbitmq.com/")
}

// brokerOf gives a reference to a Broker that is named as the document's cluster is.
func brokerOf(d *manifests.Document) (name, namespace string) {
	name = cmp.Or(d.Text("spec", clusterReference, "name"), d.Text("spec", clusterReference, "connectionSecret", "name"))
	return name, d.Text("spec", clusterReference, "namespace")
}

// convertOperators drafts a manifest for each of the topology operator's.
func (im *importer) convertOperators(documents []*manifests.Document) {
	clusters := map[[2]string]bool{}
	// usedBy has the namespaces that use each vhost.
	usedBy := map[string][]string{}
	// entered has the vhosts in which each User has a Permission.
	entered := map[[2]string][]string{}
	for _, d := range documents {
		if user := [2]string{d.GetNamespace(), d.Text("spec", "userReference", "name")}; d.GetKind() == "Permission" {
			entered[user] = append(entered[user], cmp.Or(d.Text("spec", "vhost"), v1beta1.DefaultVhost))
		}
		if name, namespace := brokerOf(d); name != "" {
			clusters[[2]string{name, cmp.Or(namespace, d.GetNamespace())}] = true
		}
		if vhost := d.Text("spec", "vhost"); d.GetKind() != "OperatorPolicy" {
			usedBy[vhost] = append(usedBy[vhost], d.GetNamespace())
		}
	}
	keepApart := len(clusters) > 1 && im.options.Broker == ""
	if keepApart {
		im.note("brokerRef", "the manifests name several clusters, so each refers to a Broker of its cluster's name; --broker-ref puts them all on one")
	}
	var users []string
	for _, d := range documents {
		if _, known := theirDefaults[d.GetKind()]; !known {
			im.leaveOut(describe(d), cmp.Or(map[string]string{"RabbitmqCluster": "a Broker takes its place"}[d.GetKind()], noResource))
			continue
		}
		if im.options.NoUsers && (d.GetKind() == "User" || strings.HasSuffix(d.GetKind(), "Permission")) {
			continue
		}
		s := im.convertSpec(d)
		if name, namespace := brokerOf(d); keepApart && name != "" {
			s.setReference("brokerRef", name, namespace, "")
		}
		if d.GetKind() == "Vhost" {
			admitNamespaces(s, usedBy[d.Text("spec", "name")], d.GetNamespace())
		}
		if d.GetKind() == "Shovel" {
			im.convertShovel(d, s)
		}
		if d.GetKind() == "User" {
			s["vhost"] = homeAmong(entered[[2]string{d.GetNamespace(), d.GetName()}])
			if im.carrySecret(d, s) {
				users = append(users, d.GetName())
			}
		}
		im.names[cmp.Or(d.GetNamespace(), im.options.Namespace)+"/"+strings.ToLower(d.GetKind())+"/"+d.GetName()] = true
		convertMetadata(d, im.newResource(describe(d), d.GetKind(), d.GetName(), s))
	}
	im.notePasswords(users)
}

// carrySecret takes along the Secret that has a User's login, and reports whether that is among the input.
func (im *importer) carrySecret(user *manifests.Document, s spec) bool {
	namespace, name := cmp.Or(user.GetNamespace(), im.options.Namespace), user.Text("spec", "importCredentialsSecret", "name")
	generated := user.GetName() + "-user-credentials"
	secret := im.secrets[[2]string{namespace, cmp.Or(name, generated)}]
	if secret == nil {
		if name == "" {
			im.note(describe(user), "it gets a new username and password; to keep them, import its Secret "+generated+" with it")
		}
		return false
	}
	renamed := name == "" || name == generated
	if renamed { // Warren's operator needs that name for its own
		name = secretName(user.GetName(), "login")
		s["importCredentialsSecret"] = map[string]any{"name": name}
	}
	if renamed || !im.carried[secret] {
		im.copySecret(secret, name)
	}
	return true
}

func (im *importer) copySecret(secret *manifests.Document, name string) {
	content := maps.Clone(secret.Object)
	delete(content, "metadata")
	convertMetadata(secret, im.newDocument(describe(secret), "v1", "Secret", name, content))
	im.carried[secret] = true
}

func (im *importer) convertSpec(d *manifests.Document) spec {
	s := spec{}
	maps.Copy(s, theirDefaults[d.GetKind()])
	given, _ := d.Object["spec"].(map[string]any)
	for field, value := range given {
		if value != nil && (value != "" || field == "pattern") {
			s[field] = value
		}
	}
	if s["tracing"] == false {
		delete(s, "tracing")
	}
	delete(s, clusterReference)
	if definition, given := s["definition"].(map[string]any); given {
		operator := d.GetKind() == "OperatorPolicy"
		applyTo := cmp.Or(d.Text("spec", "applyTo"), usualApplyTo(operator))
		im.setDefinition(s, describe(d), brokerclient.Policy{Operator: operator, ApplyTo: applyTo, Definition: definition})
	}
	if d.GetKind() == "User" {
		tags, _, _ := unstructured.NestedStringSlice(s, "tags")
		im.noteTags(describe(d), tags)
	}
	return s
}

// admitNamespaces lets other namespaces go on using a vhost, which on Warren they may not by default.
func admitNamespaces(vhost spec, using []string, own string) {
	others := spec{"key": corev1.LabelMetadataName, "operator": "In"}
	others.setList("values", slices.DeleteFunc(slices.Clone(using), func(namespace string) bool { return namespace == own || namespace == "" }))
	if others["values"] != nil {
		vhost["allowedNamespaces"] = map[string]any{"matchExpressions": []any{map[string]any(others)}}
	}
}

// convertMetadata carries over what people write, and nothing that a cluster has added.
func convertMetadata(from, to *manifests.Document) {
	to.SetNamespace(cmp.Or(from.GetNamespace(), to.GetNamespace()))
	to.SetLabels(from.GetLabels())
	annotations := from.GetAnnotations()
	if delete(annotations, corev1.LastAppliedConfigAnnotation); len(annotations) > 0 {
		to.SetAnnotations(annotations)
	}
}
