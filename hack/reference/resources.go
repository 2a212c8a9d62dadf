package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/warrenmq/warren/config/crd"
)

type (
	definition = apiextensionsv1.CustomResourceDefinition
	schema     = apiextensionsv1.JSONSchemaProps
)

// kubernetesTypes are the fields whose insides Kubernetes documents, with the names under which it does.
var kubernetesTypes = map[string]string{
	"spec.affinity":                  "Affinity",
	"spec.allowedNamespaces":         "LabelSelector",
	"spec.imagePullSecrets":          "list of LocalObjectReference",
	"spec.resources":                 "ResourceRequirements",
	"spec.sharedVhostNamespaces":     "LabelSelector",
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

// resources says what `kubectl explain` says.
func resources() (sections, error) {
	definitions, err := crd.Definitions()
	if err != nil {
		return nil, err
	}
	var page strings.Builder
	page.WriteString(heading("Kind", "Short name", "Purpose"))
	for _, d := range definitions {
		names := d.Spec.Names
		fmt.Fprintf(&page, "| [%s](#%s) | `%s` | %s |\n", names.Kind, names.Singular, names.ShortNames[0], prose(root(d).Description))
	}
	kinds := map[string]int{}
	for _, d := range definitions {
		for _, f := range fieldsOf(d) {
			kinds[f.row()]++
		}
	}
	// A field that most kinds have is described once, and only named under each.
	common := map[string]string{}
	for _, d := range definitions {
		var own string
		var shared []string
		for _, f := range fieldsOf(d) {
			if 2*kinds[f.row()] <= len(definitions) {
				own += f.row()
			} else if common[f.path] = f.row(); strings.Count(f.path, ".") == 1 {
				shared = append(shared, f.path)
			}
		}
		fmt.Fprintf(&page, "\n## %s\n\n%s%s\nIt also has the [common fields](#common-fields) %s.\n", d.Spec.Names.Kind, fieldHeading, own, code(shared...))
		if messages := refusals(root(d)); len(messages) > 0 {
			fmt.Fprintf(&page, "\nRefused at apply time:\n\n- %s\n", strings.Join(messages, "\n- "))
		}
	}
	page.WriteString("\n## Common fields\n\n" + fieldHeading + inOrder(common))
	return sections{"kinds": page.String()}, nil
}

func root(d *definition) schema { return *d.Spec.Versions[0].Schema.OpenAPIV3Schema }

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

var fieldHeading = heading("Field", "Type", "Default", "Description")

func (f field) row() string {
	var initial string
	if f.Default != nil {
		initial = literal(*f.Default)
	} else if f.required {
		initial = "required"
	}
	return row(code(f.path), typeName(f.path, f.schema), initial, prose(f.Description))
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
	return code(strings.Trim(string(value.Raw), `"`))
}
