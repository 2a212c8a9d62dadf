package manifests

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// YAML gives documents as one file, in which no character is invisible.
func YAML(documents []*Document) (string, error) {
	var plain, visible strings.Builder
	for i, d := range documents {
		if i > 0 {
			plain.WriteString("---\n")
		}
		// An encoder keeps every event of its stream, so each document has its own.
		encoder := yaml.NewEncoder(&plain)
		encoder.SetIndent(2)
		encoder.CompactSeqIndent()
		if err := encoder.Encode(nodeOf(d.Object)); err != nil {
			return "", err
		}
	}
	for _, r := range plain.String() {
		if r == '\n' || unicode.IsPrint(r) {
			visible.WriteRune(r)
		} else {
			fmt.Fprintf(&visible, `\U%08X`, r) // it stands between double quotes
		}
	}
	return visible.String(), nil
}

// word is text that needs no quotes, unless Kubernetes' YAML 1.1 takes it for a keyword.
var (
	word    = regexp.MustCompile(`^[A-Za-z/][\w./-]*( [\w./-]+)*$`)
	keyword = regexp.MustCompile(`^(?i:y|n|yes|no|on|off|true|false|null)$`)
)

func nodeOf(value any) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode}
	switch v := value.(type) {
	case map[string]any:
		node.Kind = yaml.MappingNode
		for _, key := range slices.Sorted(maps.Keys(v)) {
			node.Content = append(node.Content, nodeOf(key), nodeOf(v[key]))
		}
	case []any:
		node.Kind = yaml.SequenceNode
		for _, item := range v {
			node.Content = append(node.Content, nodeOf(item))
		}
	case string:
		if node.Value = v; !word.MatchString(v) || keyword.MatchString(v) {
			node.Style = yaml.DoubleQuotedStyle
		}
	case nil:
		node.Value = "null"
	default:
		node.Value = fmt.Sprint(v)
	}
	return node
}
