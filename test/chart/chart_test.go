// Package chart checks that the hand-written parts of the chart and of config/ agree with the CRDs and each other.
package chart

import (
	"maps"
	"os"
	"slices"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/config/crd"
)

func read(t *testing.T, path string, into any) {
	t.Helper()
	text, err := os.ReadFile("../../" + path)
	if err != nil {
		t.Fatal(err)
	}
	if err := yaml.Unmarshal(text, into); err != nil {
		t.Fatalf("%s: %v", path, err)
	}
}

// specFields returns the fields of each kind's spec, by the kind's plural.
func specFields(t *testing.T) map[string][]string {
	t.Helper()
	definitions, err := crd.Definitions()
	if err != nil {
		t.Fatal(err)
	}
	fields := map[string][]string{}
	for _, d := range definitions {
		spec := d.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"]
		fields[d.Spec.Names.Plural] = slices.Sorted(maps.Keys(spec.Properties))
	}
	return fields
}

func TestValuesSchemaAdmitsExactlyTheFieldsOfABroker(t *testing.T) {
	var schema struct {
		Properties map[string]struct{ Properties map[string]any }
	}
	read(t, "charts/warren/values.schema.json", &schema)
	admitted := schema.Properties["broker"].Properties
	delete(admitted, "enabled")
	delete(admitted, "name")
	if got, want := slices.Sorted(maps.Keys(admitted)), specFields(t)["brokers"]; !slices.Equal(got, want) {
		t.Errorf("values.schema.json admits\n%v\nbut a Broker's spec has\n%v", got, want)
	}
}

func TestKustomizeInstallsEveryKindAndLetsViewersSeeIt(t *testing.T) {
	var kustomization struct{ Resources []string }
	read(t, "config/crd/kustomization.yaml", &kustomization)
	var view struct {
		Rules []struct{ Resources []string }
	}
	read(t, "config/rbac/view-role.yaml", &view)
	for plural := range specFields(t) {
		if !slices.Contains(kustomization.Resources, "bases/warrenmq.io_"+plural+".yaml") {
			t.Errorf("config/crd/kustomization.yaml lacks %s", plural)
		}
		if !slices.Contains(view.Rules[0].Resources, plural) {
			t.Errorf("config/rbac/view-role.yaml lacks %s", plural)
		}
	}
}

func TestChartAndKustomizeInstallThisVersion(t *testing.T) {
	var chart struct{ Version, AppVersion string }
	read(t, "charts/warren/Chart.yaml", &chart)
	var kustomization struct{ Images []struct{ NewTag string } }
	read(t, "config/manager/kustomization.yaml", &kustomization)
	tag := kustomization.Images[0].NewTag
	if chart.Version != broker.Version || chart.AppVersion != broker.Version || tag != broker.Version {
		t.Errorf("the chart is %+v and config/manager installs %s, but the broker is %s", chart, tag, broker.Version)
	}
}
