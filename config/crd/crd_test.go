package crd

import (
	"os"
	"regexp"
	"testing"

	"github.com/warrenmq/warren/internal/testenv"
)

func TestEveryKindIsInstalledByKustomizeAndCanBeViewed(t *testing.T) {
	definitions, err := Definitions()
	testenv.Must(t, err)
	for _, file := range []string{"kustomization.yaml", "../rbac/view-role.yaml"} {
		text, err := os.ReadFile(file)
		testenv.Must(t, err)
		for _, definition := range definitions {
			if plural := definition.Spec.Names.Plural; !regexp.MustCompile(`[ _\[]` + plural + `\b`).Match(text) {
				t.Errorf("%s does not list %s", file, plural)
			}
		}
	}
}
