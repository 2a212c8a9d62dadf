// Package crd embeds Warren's generated CustomResourceDefinitions.
package crd

import (
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"
)

//go:embed bases/*.yaml
var files embed.FS

// Definitions returns the definition of every kind.
func Definitions() ([]*apiextensionsv1.CustomResourceDefinition, error) {
	paths, err := fs.Glob(files, "bases/*.yaml")
	if err != nil {
		return nil, err
	}
	definitions := make([]*apiextensionsv1.CustomResourceDefinition, len(paths))
	for i, path := range paths {
		text, err := files.ReadFile(path)
		if err != nil {
			return nil, err
		}
		if err := yaml.UnmarshalStrict(text, &definitions[i]); err != nil {
			return nil, fmt.Errorf("reading %s: %w", path, err)
		}
	}
	return definitions, nil
}

// Install creates or upgrades every definition by server-side apply, and waits until each is served.
func Install(ctx context.Context, config *rest.Config) error {
	definitions, err := Definitions()
	if err != nil {
		return err
	}
	client, err := apiextensions.NewForConfig(config)
	if err != nil {
		return err
	}
	for _, definition := range definitions {
		if err := install(ctx, client.CustomResourceDefinitions(), definition); err != nil {
			return fmt.Errorf("installing %s: %w", definition.Name, err)
		}
	}
	return nil
}

func install(ctx context.Context, client apiextensions.CustomResourceDefinitionInterface, definition *apiextensionsv1.CustomResourceDefinition) error {
	text, err := json.Marshal(definition)
	if err != nil {
		return err
	}
	// Helm applies a chart's crds/ as this manager and without force, so any other name would make a later install conflict.
	options := metav1.PatchOptions{FieldManager: "helm", Force: new(true)}
	if _, err := client.Patch(ctx, definition.Name, types.ApplyPatchType, text, options); err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		current, err := client.Get(ctx, definition.Name, metav1.GetOptions{})
		return err == nil && slices.ContainsFunc(current.Status.Conditions, func(c apiextensionsv1.CustomResourceDefinitionCondition) bool {
			return c.Type == apiextensionsv1.Established && c.Status == apiextensionsv1.ConditionTrue
		}), err
	})
}
