package manifests

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// source is the text of one YAML document or JSON value. Kubernetes' decoder keeps no positions, so
// they come from a second parse, which decides no value.
type source struct {
	text      []byte
	firstLine int
	root      *yaml.Node
}

// parse reports whether the text goes on after its first document.
func (s *source) parse() (more bool) {
	var first, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(s.text))
	if s.root = (&yaml.Node{Line: 1}); decoder.Decode(&first) != nil || len(first.Content) != 1 {
		return false
	}
	s.root = first.Content[0]
	return !errors.Is(decoder.Decode(&second), io.EOF)
}

// find follows a path such as .spec.tags[1] as far as it leads. It gives the node there, and the line of its key.
func (s *source) find(path string) (node *yaml.Node, line int) {
	if s.root == nil {
		s.parse()
	}
	node, line = s.root, s.root.Line
	for path != "" {
		key, value, rest := step(node, path)
		if value == nil {
			break
		}
		node, line, path = value, key.Line, rest
	}
	return node, s.firstLine + line - 1
}

func step(node *yaml.Node, path string) (key, value *yaml.Node, rest string) {
	if node.Kind == yaml.SequenceNode {
		index, rest, _ := strings.Cut(strings.TrimPrefix(path, "["), "]")
		if i, err := strconv.Atoi(index); err == nil && i >= 0 && i < len(node.Content) {
			return node.Content[i], node.Content[i], rest
		}
		return nil, nil, ""
	}
	// Keys may hold dots, so the longest that fits is the one meant.
	for i := 0; i+1 < len(node.Content); i += 2 {
		after, fits := strings.CutPrefix(path, "."+node.Content[i].Value)
		if fits && (after == "" || after[0] == '.' || after[0] == '[') && (value == nil || len(after) < len(rest)) {
			key, value, rest = node.Content[i], node.Content[i+1], after
		}
	}
	return key, value, rest
}

// Line gives the line of a field, such as spec.tags[1], or of the nearest thing around it that is written.
// A document that was not read from a file has no lines.
func (d *Document) Line(field string) int {
	if d.source == nil {
		return 0
	}
	_, line := d.source.find(d.path + "." + field)
	return line
}

// Place gives FILE:LINE, or only the origin of what has no lines.
func Place(file string, line int) string {
	if line == 0 {
		return file
	}
	return file + ":" + strconv.Itoa(line)
}

// Repeat is a key that its map has already. The decoder keeps only the last value.
type Repeat struct {
	// Key is a path such as spec.routingKey.
	Key  string
	Line int
}

// Repeats lists the document's repeated keys.
func (d *Document) Repeats() (repeats []Repeat) {
	if d.source == nil {
		return nil
	}
	var visit func(node *yaml.Node, prefix string)
	visit = func(node *yaml.Node, prefix string) {
		seen := map[string]bool{}
		for i := 0; node.Kind == yaml.MappingNode && i+1 < len(node.Content); i += 2 {
			key := node.Content[i]
			if seen[key.Value] && key.Tag != "!!merge" {
				repeats = append(repeats, Repeat{prefix + key.Value, d.source.firstLine + key.Line - 1})
			}
			seen[key.Value] = true
			visit(node.Content[i+1], prefix+key.Value+".")
		}
	}
	node, _ := d.source.find(d.path)
	visit(node, "")
	return repeats
}

// Written gives a scalar field as the file has it, before YAML made a number or a boolean of it.
// A value that is only a comment, as in "routingKey: #", is given as that comment.
func (d *Document) Written(field string) string {
	if d.source == nil {
		return ""
	}
	parent, name, _ := strings.Cut(field, ".")
	node, _ := d.source.find(d.path + "." + parent)
	key, value, rest := step(node, "."+name)
	switch {
	case value == nil || rest != "":
		return ""
	case value.Tag == "!!null" && value.Value == "":
		return key.LineComment + value.LineComment
	default:
		return value.Value
	}
}
