package manifests

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const (
	first      = "kind: Queue\nmetadata:\n  name: a\nspec:\n  name: café\n"
	second     = "kind: Queue\nmetadata:\n  name: b\nspec:\n  name: tea\n"
	firstJSON  = "{\n\t\"kind\": \"Queue\", \"metadata\": {\"name\": \"a\"},\n\t\"spec\": {\"name\": \"caf\\u00e9\"}\n}"
	secondJSON = `{"kind": "Queue", "metadata": {"name": "b"}, "spec": {"name": "tea"}}`
	both       = first + "---\n" + second
)

func item(document string) string {
	return "- " + strings.ReplaceAll(strings.TrimSuffix(document, "\n"), "\n", "\n  ") + "\n"
}

func utf16(text string) string {
	encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	return encoded
}

// forms each hold the two queues, with spec.name on these lines.
var forms = map[string]struct{ text, lines string }{
	"clean":                      {both, "5 11"},
	"no last line break":         {strings.TrimSuffix(both, "\n"), "5 11"},
	"CRLF":                       {strings.ReplaceAll(both, "\n", "\r\n"), "5 11"},
	"a byte-order mark":          {"\ufeff" + both, "5 11"},
	"two files with marks":       {"\ufeff" + first + "---\n\ufeff" + second, "5 11"},
	"UTF-16, as from PowerShell": {utf16(strings.ReplaceAll(both, "\n", "\r\n")), "5 11"},
	"empty documents":            {"---\n---\n\n---\n" + first + "---\n---\n---\n" + second + "---\n", "9 17"},
	"helm template":              {"---\n# Source: a.yaml\n" + first + "--- # next\n# Source: empty.yaml\n---\n" + second + "...\n", "7 15"},
	"Latin-1 in a comment":       {"# caf\xe9\n" + both, "6 12"},
	"kubectl get":                {"apiVersion: v1\nitems:\n" + item(first) + item(second) + "kind: List\n", "7 12"},
	"a typed list":               {"kind: QueueList\nitems:\n" + item(first) + item(second), "7 12"},
	"anchors and overrides":      {"kind: List\nitems:\n- &q\n  " + item(first)[2:] + "- <<: *q\n  metadata: {name: b}\n  spec: {name: tea}\n", "8 11"},
	"JSON in a row":              {firstJSON + "\n" + secondJSON, "3 5"},
	"a JSON array":               {"[" + firstJSON + ",\n" + secondJSON + "]", "3 5"},
	"JSON and YAML":              {firstJSON + "\n# next\n---\n" + second, "3 11"},
	"other files' content":       {"just text\n---\n- a list\n---\n" + both, "9 15"},
}

func TestEveryFormGivesTheSameDocuments(t *testing.T) {
	for name, form := range forms {
		documents, faults := Parse("f", []byte(form.text))
		var values, lines []string
		for _, d := range documents {
			values, lines = append(values, fmt.Sprint(d.GetKind(), d.GetName(), d.Object["spec"], d.Repeats())), append(lines, fmt.Sprint(d.Line("spec.name")))
		}
		if got := strings.Join(values, " "); len(faults) > 0 || got != "Queueamap[name:café] [] Queuebmap[name:tea] []" || strings.Join(lines, " ") != form.lines {
			t.Errorf("%s: got %s on lines %v, with faults %v; want lines %s", name, got, lines, faults, form.lines)
		}
	}
}

func TestFaultsNameTheirLineAndCause(t *testing.T) {
	for name, c := range map[string]struct{ text, line, cause string }{
		"a forgotten separator":  {first + second, "f:6:", "put a line with ---"},
		"CR alone":               {strings.ReplaceAll(both, "\n", "\r"), "f:1:", "end lines with LF"},
		"flow style in a row":    {"{kind: Queue}\n{kind: Exchange}\n", "f:1:", "put a line with ---"},
		"a no-break space":       {strings.Replace(both, "kind: ", "kind:\u00a0", 1), "f:2:", "no-break space"},
		"a tab":                  {both + "\tdurable: true\n", "f:12:", "not tabs"},
		"an unquoted wildcard":   {both + "  routingKey: *.error\n", "f:12:", "needs quotes"},
		"a template":             {"kind: Queue\n{{- if .Values.x }}\n", "f:2:", "helm template"},
		"Latin-1 in a value":     {strings.Replace(both, "é", "\xe9", 1), "f:5:", "save the file as UTF-8"},
		"JSON that is cut short": {firstJSON[:40], "f:2:", "not valid"},
		"text after a separator": {first + "--- text\n", "f:1:", "separator"},
	} {
		_, faults := Parse("f", []byte(c.text))
		if len(faults) != 1 || !strings.HasPrefix(faults[0].Error(), c.line) || !strings.Contains(faults[0].Message, c.cause) {
			t.Errorf("%s: got %v, want one at %s with %q", name, faults, c.line, c.cause)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, form := range forms {
		f.Add([]byte(form.text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		documents, faults := Parse("f", data)
		for _, d := range documents {
			d.Written("spec.routingKey")
			if line := d.Line("spec.tags[1].a"); line < 1 || line > len(data) {
				t.Errorf("a field is on line %d", line)
			}
		}
		for _, fault := range faults {
			if fault.Line < 1 || fault.Message == "" {
				t.Errorf("got the fault %v", fault)
			}
		}
	})
}
