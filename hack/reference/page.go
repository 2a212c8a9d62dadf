package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

type (
	definition = apiextensionsv1.CustomResourceDefinition
	schema     = apiextensionsv1.JSONSchemaProps
)

const introduction = `<!-- Generated from api/v1beta1 by "make generate". Do not edit. -->

# Resource reference

Every kind has the API version ` + "`warrenmq.io/v1beta1`" + ` and lives in a namespace. ` + "`kubectl get warren`" + ` lists
them all, and ` + "`kubectl explain wq.spec`" + ` prints these descriptions. Use the short names: to kubectl, plain
` + "`bindings`" + ` means Kubernetes' own Binding.

`

// sharedStatus are the status fields that are described once, and not under each kind.
var sharedStatus = []string{"status.observedGeneration", "status.conditions", "status.applied", "status.pending"}

// kubernetesTypes are the fields whose insides Kubernetes documents, with the names under which it does.
var kubernetesTypes = map[string]string{
	"spec.affinity":                  "Affinity",
	"spec.allowedNamespaces":         "LabelSelector",
	"spec.imagePullSecrets":          "list of LocalObjectReference",
	"spec.resources":                 "ResourceRequirements",
	"spec.tolerations":               "list of Toleration",
	"spec.topologySpreadConstraints": "list of TopologySpreadConstraint",
	"status.conditions":              "list of Condition",
}

// field is one row of a table.
type field struct {
	path     string
	required bool
	schema
}

func render(definitions []*definition) string {
	var page strings.Builder
	page.WriteString(introduction + "| Kind | Short name | Purpose |\n| --- | --- | --- |\n")
	for _, d := range definitions {
		names := d.Spec.Names
		fmt.Fprintf(&page, "| [%s](#%s) | `%s` | %s |\n", names.Kind, names.Singular, names.ShortNames[0], prose(root(d).Description))
	}
	for _, d := range definitions {
		own := slices.DeleteFunc(fieldsOf(d), isSharedStatus)
		fmt.Fprintf(&page, "\n## %s\n\n%s\n\n%s", d.Spec.Names.Kind, prose(root(d).Description), table(own))
		if messages := refusals(root(d)); len(messages) > 0 {
			fmt.Fprintf(&page, "\nRefused at apply time:\n\n- %s\n", strings.Join(messages, "\n- "))
		}
	}
	shared := slices.DeleteFunc(fieldsOf(definitions[0]), func(f field) bool { return !isSharedStatus(f) })
	fmt.Fprintf(&page, "\n## Status of every kind\n\nA Broker has no `applied` or `pending`.\n\n%s", table(shared))
	return page.String()
}

func root(d *definition) schema { return *d.Spec.Versions[0].Schema.OpenAPIV3Schema }

func isSharedStatus(f field) bool {
	return slices.ContainsFunc(sharedStatus, func(path string) bool { return strings.HasPrefix(f.path+".", path+".") })
}

func fieldsOf(d *definition) []field {
	top := root(d).Properties
	return append(fieldsUnder("spec", top["spec"]), fieldsUnder("status", top["status"])...)
}

func fieldsUnder(path string, parent schema) []field {
	if kubernetesTypes[path] != "" {
		return nil
	}
	if parent.Items != nil {
		return fieldsUnder(path+"[]", *parent.Items.Schema)
	}
	var fields []field
	for _, name := range slices.Sorted(maps.Keys(parent.Properties)) {
		f := field{path + "." + name, slices.Contains(parent.Required, name), parent.Properties[name]}
		fields = append(append(fields, f), fieldsUnder(f.path, f.schema)...)
	}
	return fields
}

func table(fields []field) string {
	var rows strings.Builder
	rows.WriteString("| Field | Type | Default | Description |\n| --- | --- | --- | --- |\n")
	for _, f := range fields {
		var initial string
		if f.Default != nil {
			initial = literal(*f.Default)
		} else if f.required {
			initial = "required"
		}
		fmt.Fprintf(&rows, "| `%s` | %s | %s | %s |\n", f.path, typeName(f.path, f.schema), initial, prose(f.Description))
	}
	return rows.String()
}

func typeName(path string, s schema) string {
	switch {
	case kubernetesTypes[path] != "":
		return kubernetesTypes[path]
	case len(s.Enum) > 0:
		choices := make([]string, len(s.Enum))
		for i, choice := range s.Enum {
			choices[i] = literal(choice)
		}
		return strings.Join(choices, ", ")
	case s.XIntOrString:
		return "quantity"
	case s.Items != nil:
		return "list of " + typeName(path+"[]", *s.Items.Schema)
	case s.AdditionalProperties != nil:
		return "map of " + typeName(path+"[]", *s.AdditionalProperties.Schema)
	}
	return s.Type
}

// refusals returns the message of each validation rule in s, once.
func refusals(s schema) []string {
	var messages []string
	for _, rule := range s.XValidations {
		messages = append(messages, prose(rule.Message))
	}
	for _, property := range s.Properties {
		messages = append(messages, refusals(property)...)
	}
	if s.Items != nil {
		messages = append(messages, refusals(*s.Items.Schema)...)
	}
	slices.Sort(messages)
	return slices.Compact(messages)
}

func literal(value apiextensionsv1.JSON) string {
	return "`" + strings.Trim(string(value.Raw), `"`) + "`"
}

var markdownEscaper = strings.NewReplacer(`\`, `\\`, "|", `\|`, "*", `\*`, "_", `\_`, "<", `\<`, "[", `\[`)

// prose puts plain text on one line that Markdown shows as written.
func prose(text string) string {
	return markdownEscaper.Replace(strings.Join(strings.Fields(text), " "))
}
