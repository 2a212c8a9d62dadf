// Package schema admits a resource as the API server would: with that server's own validators, and
// the schemas and CEL rules of Warren's embedded CRDs.
package schema

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/config/crd"
)

// Violation is one reason why the API server would refuse a resource.
type Violation struct {
	// Field is a path such as spec.tags[1].
	Field, Message string
}

type kind struct {
	structural *structuralschema.Structural
	values     validation.SchemaValidator
	// rules are compiled when the kind is first met.
	rules func() *cel.Validator
}

var scheme = runtime.NewScheme()

// kinds also fills the scheme.
var kinds = sync.OnceValues(func() (map[string]*kind, error) {
	definitions, err := crd.Definitions()
	if err != nil {
		return nil, err
	}
	all := map[string]*kind{}
	for _, definition := range definitions {
		if all[definition.Spec.Names.Kind], err = newKind(definition.Spec.Versions[0].Schema.OpenAPIV3Schema); err != nil {
			return nil, err
		}
	}
	return all, v1beta1.AddToScheme(scheme)
})

func newKind(published *apiextensionsv1.JSONSchemaProps) (k *kind, err error) {
	var internal apiextensions.JSONSchemaProps
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(published, &internal, nil); err != nil {
		return nil, err
	}
	k = &kind{}
	if k.structural, err = structuralschema.NewStructural(&internal); err != nil {
		return nil, err
	}
	k.rules = sync.OnceValue(func() *cel.Validator { return cel.NewValidator(k.structural, true, celconfig.PerCallLimit) })
	k.values, _, err = validation.NewSchemaValidator(&internal)
	return k, err
}

// Admit gives a resource with its defaults filled in, or why `kubectl create` would fail.
// The namespace is for a resource that names none.
func Admit(given *unstructured.Unstructured, namespace string) (runtime.Object, []Violation, error) {
	known, err := kinds()
	if err != nil {
		return nil, nil, fmt.Errorf("reading the embedded CRDs: %w", err)
	}
	k := known[given.GetKind()]
	switch {
	case given.GetAPIVersion() != v1beta1.GroupVersion.String():
		return nil, []Violation{{"apiVersion", fmt.Sprintf("apiVersion is %q, and must be %s", given.GetAPIVersion(), v1beta1.GroupVersion)}}, nil
	case k == nil:
		names := strings.Join(slices.Sorted(maps.Keys(known)), ", ")
		return nil, []Violation{{"kind", fmt.Sprintf("kind is %q, and must be one of %s", given.GetKind(), names)}}, nil
	}
	resource := given.DeepCopy()
	violations, readable := k.decode(resource, namespace)
	if readable {
		violations = append(violations, k.validate(resource)...)
	}
	if len(violations) > 0 {
		return nil, violations, nil
	}
	return typed(resource)
}

// decode prunes and defaults a resource in place, and finds the fields that strict validation refuses.
func (k *kind) decode(resource *unstructured.Unstructured, namespace string) (violations []Violation, readable bool) {
	delete(resource.Object, "status")
	_, _, unknown, err := objectmeta.GetObjectMetaWithOptions(resource.Object, objectmeta.ObjectMetaOptions{ReturnUnknownFieldPaths: true})
	if err != nil {
		hint := " (names, labels and annotations are text: put numbers, and words such as y and no, in quotes)"
		return []Violation{{"metadata", "metadata: " + strings.TrimPrefix(err.Error(), "json: ") + hint}}, false
	}
	options := structuralschema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true}
	for _, path := range append(unknown, pruning.PruneWithOptions(resource.Object, k.structural, true, options)...) {
		violations = append(violations, Violation{path, fmt.Sprintf("unknown field %q%s", path, k.suggest(path))})
	}
	defaulting.PruneNonNullableNullsWithoutDefaults(resource.Object, k.structural)
	defaulting.Default(resource.Object, k.structural)
	resource.SetNamespace(cmp.Or(resource.GetNamespace(), namespace))
	if prefix := resource.GetGenerateName(); prefix != "" && resource.GetName() == "" {
		resource.SetName(prefix + "xxxxx")
	}
	return violations, true
}

// suggest names the field of spec that an unknown one differs from only in place, case or punctuation.
func (k *kind) suggest(path string) string {
	bare := strings.NewReplacer("_", "", "-", "").Replace(path[strings.LastIndex(path, ".")+1:])
	for name := range k.structural.Properties["spec"].Properties {
		if strings.EqualFold(name, bare) {
			return ": did you mean spec." + name + "?"
		}
	}
	return ""
}

func (k *kind) validate(resource *unstructured.Unstructured) (violations []Violation) {
	errs := metavalidation.ValidateObjectMetaAccessor(resource, true, metavalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
	values := validation.ValidateCustomResource(nil, resource.Object, k.values)
	errs = slices.Concat(errs, values, listtype.ValidateListSetsAndMaps(nil, k.structural, resource.Object))
	// The rules assume that the values have the schema's shape.
	if len(values) == 0 && resource.GetName() != "" {
		broken, _ := k.rules().Validate(context.Background(), nil, k.structural, resource.Object, nil, celconfig.RuntimeCELCostBudget)
		errs = append(errs, broken...)
	}
	for _, err := range errs {
		violations = append(violations, Violation{err.Field, k.describe(err)})
	}
	return violations
}

func (k *kind) describe(err *field.Error) string {
	if _, rest, typeDiffers := strings.Cut(err.Detail, " in body must be of type "); typeDiffers {
		wanted, got, _ := strings.Cut(rest, ": ")
		text := fmt.Sprintf("%s must be of type %s, not %s", err.Field, wanted, strings.Trim(got, `"`))
		if k.isDuration(err.Field) {
			text += ": write a duration with its unit, such as 500ms or 90s"
		} else if wanted == "string" {
			text += ": put it in quotes"
		}
		return text
	}
	if err.Field == "metadata.name" && err.Type == field.ErrorTypeInvalid {
		reason, _, _ := strings.Cut(err.Error(), " (e.g.")
		return reason + "; any other name on the broker goes in spec.name"
	}
	return strings.TrimPrefix(err.Error(), "<nil>: ")
}

func (k *kind) isDuration(path string) bool {
	s := *k.structural
	for name := range strings.SplitSeq(path, ".") {
		s = s.Properties[name]
	}
	return s.Type == "string" && slices.ContainsFunc(s.XValidations, func(v apiextensionsv1.ValidationRule) bool { return strings.Contains(v.Rule, "duration(self)") })
}

func typed(resource *unstructured.Unstructured) (runtime.Object, []Violation, error) {
	object, err := scheme.New(resource.GroupVersionKind())
	if err != nil {
		return nil, nil, err
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(resource.Object, object); err != nil {
		return nil, []Violation{{"spec", err.Error()}}, nil
	}
	return object, nil, nil
}
