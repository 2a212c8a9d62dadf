// Package manifests reads YAML and JSON documents as kubectl does, and knows the line of each field.
package manifests

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
	kyaml "k8s.io/apimachinery/pkg/util/yaml"
)

// Document is one object of a file, of any kind or of none. Each item of a List is one.
type Document struct {
	unstructured.Unstructured
	File string

	source *source
	// path leads from the source's root to the object.
	path string
}

// Text gives the text at a path of fields, or "" if there is none.
func (d *Document) Text(path ...string) string {
	value, _, _ := unstructured.NestedString(d.Object, path...)
	return value
}

// SyntaxError is a part of a file that cannot be parsed.
type SyntaxError struct {
	File    string
	Line    int
	Message string
}

func (f SyntaxError) Error() string { return fmt.Sprintf("%s:%d: %s", f.File, f.Line, f.Message) }

type parser struct {
	file      string
	documents []*Document
	faults    []SyntaxError
	// lossy says that decoding put U+FFFD in place of some bytes.
	lossy bool
}

const replacement = "\ufffd"

// Parse gives the documents of one file.
func Parse(file string, data []byte) ([]*Document, []SyntaxError) {
	// It fails on nothing: bytes that are not text are replaced.
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	p := parser{file: file, lossy: bytes.Count(decoded, []byte(replacement)) > bytes.Count(data, []byte(replacement))}
	reader := kyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(decoded)))
	for line := 1; ; {
		part, err := reader.Read()
		if err != nil {
			if !errors.Is(err, io.EOF) {
				p.fail(line, "after this line: %v", err)
			}
			return p.documents, p.faults
		}
		p.parsePart(part, line)
		line += lines(part) + 1 // the reader drops the separator
	}
}

func lines(text []byte) int { return bytes.Count(text, []byte("\n")) }

func (p *parser) fail(line int, format string, args ...any) {
	p.faults = append(p.faults, SyntaxError{p.file, line, fmt.Sprintf(format, args...)})
}

// parsePart reads what lies between two separators: JSON objects in a row, or else one YAML document.
func (p *parser) parsePart(part []byte, line int) {
	for kyaml.IsJSONBuffer(part) {
		var value json.RawMessage
		decoder := json.NewDecoder(bytes.NewReader(part))
		if decoder.Decode(&value) != nil {
			break // YAML's flow style starts with a brace too
		}
		text := part[:decoder.InputOffset()]
		p.add(value, &source{text: text, firstLine: line})
		part, line = part[len(text):], line+lines(text)
	}
	var value json.RawMessage
	from := &source{text: part, firstLine: line}
	switch err := kyaml.Unmarshal(part, &value); {
	case err != nil:
		p.failSyntax(part, line, err)
	case from.parse():
		p.fail(line, "kubectl would read only the start of this: end lines with LF or CRLF, and put a line with --- before each object")
	case len(value) > 0:
		p.add(value, from)
	}
}

var syntaxError = regexp.MustCompile(`^(?:error converting YAML to JSON: )?(?:yaml: )?(?:line (\d+): )?((?s).*)`)

// hints are for common causes of a syntax error that the parser's message does not name.
var hints = []struct{ sign, hint string }{
	{"{{", "if this is a chart's template, read the output of helm template"},
	{"```", "remove the Markdown fence"},
	{"\u00a0", "it has a no-break space, as text from a web page often does"},
	{"\n\t", "YAML is indented with spaces, not tabs"},
	{": *", "a value that starts with * needs quotes"},
}

func (p *parser) failSyntax(part []byte, line int, err error) {
	found := syntaxError.FindStringSubmatch(err.Error())
	if within, err := strconv.Atoi(found[1]); err == nil {
		line += min(within, lines(part)) - 1
	}
	reason := strings.Join(strings.Fields(found[2]), " ")
	for _, cause := range hints {
		if bytes.Contains(part, []byte(cause.sign)) {
			reason += " (" + cause.hint + ")"
			break
		}
	}
	p.fail(line, "not valid YAML or JSON: %s", reason)
}

func (p *parser) add(text json.RawMessage, from *source) {
	if p.lossy && bytes.Contains(text, []byte(replacement)) {
		before, _, _ := bytes.Cut(from.text, []byte(replacement))
		p.fail(from.firstLine+lines(before), "this line is not UTF-8: save the file as UTF-8")
		return
	}
	var value any
	if err := kjson.Unmarshal(text, &value); err != nil {
		p.fail(from.firstLine, "%v", err)
		return
	}
	p.addValue(value, from, "")
}

// addValue passes over what is not an object, since folders hold other YAML and JSON too.
func (p *parser) addValue(value any, from *source, path string) {
	object, isObject := value.(map[string]any)
	if !isObject {
		if items, isArray := value.([]any); isArray && path == "" {
			p.addItems(items, from, "")
		}
		return
	}
	d := &Document{Unstructured: unstructured.Unstructured{Object: object}, File: p.file, source: from, path: path}
	if items, isList := object["items"].([]any); isList && strings.HasSuffix(d.GetKind(), "List") {
		p.addItems(items, from, path+".items")
		return
	}
	// Of two objects with no --- between them only the last is left, so this matters for every kind.
	if d.GetKind() != "" {
		for _, repeat := range d.Repeats() {
			if repeat.Key == "kind" {
				p.fail(repeat.Line, "a second kind in one document: put a line with --- before each object")
				return
			}
		}
	}
	p.documents = append(p.documents, d)
}

func (p *parser) addItems(items []any, from *source, path string) {
	for i, item := range items {
		p.addValue(item, from, fmt.Sprintf("%s[%d]", path, i))
	}
}
