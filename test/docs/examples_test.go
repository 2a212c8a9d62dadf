package docs

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/config/crd"
	"github.com/warrenmq/warren/internal/testenv"
)

// Each block is linted alone, since that is how a reader copies it.
func TestEveryManifestPassesLint(t *testing.T) {
	warren := filepath.Join(t.TempDir(), "warren")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", warren, "../../cmd/warren").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	definitions, err := crd.Definitions()
	testenv.Must(t, err)
	var kinds []string
	for _, d := range definitions {
		kinds = append(kinds, d.Spec.Names.Kind)
	}
	manifest := regexp.MustCompile(`\bkind: (` + strings.Join(kinds, "|") + `)\b|\bapiVersion: warrenmq\.io`)

	linted := 0
	for page, text := range files(t, ".md") {
		for _, at := range codeBlock.FindAllStringSubmatchIndex(text, -1) {
			indent, block := text[at[2]:at[3]], text[at[6]:at[7]]
			if !manifest.MatchString(block) {
				continue
			}
			linted++
			lint := exec.CommandContext(t.Context(), warren, "lint", "--strict", "-f", "-")
			lint.Stdin = strings.NewReader(strings.ReplaceAll("\n"+block, "\n"+indent, "\n"))
			out, err := lint.CombinedOutput()
			// Lint passes over what it does not take for Warren's, such as a manifest of another API group.
			count := fmt.Sprintf("%d resource", strings.Count(block, "kind: "))
			if err != nil || !strings.HasPrefix(string(out), count) {
				t.Errorf("%s:%d: want %ss and no finding, got:\n%s", page, lineAt(text, at[0]), count, out)
			}
		}
	}
	if linted == 0 {
		t.Error("the manual has no manifest")
	}
}

func TestTroubleshootingCoversEveryReason(t *testing.T) {
	entries := anchorsOf(files(t, ".md")["docs/operate/troubleshooting.md"])
	found := 0
	for name, source := range files(t, ".go") {
		if !strings.HasPrefix(name, "api/") {
			continue
		}
		for _, reason := range regexp.MustCompile(`\bReason\w+ += "(\w+)"`).FindAllStringSubmatch(source, -1) {
			found++
			if !slices.Contains(entries, strings.ToLower(reason[1])) {
				t.Errorf("troubleshooting has no entry for %s", reason[1])
			}
		}
	}
	if found == 0 {
		t.Error("api/ declares no reason")
	}
}
