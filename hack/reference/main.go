// Command reference fills in the generated sections of docs/reference from their sources: the CRDs, the chart's
// schema, the programs' help and a broker's metrics. It runs from the repository's root.
package main

import (
	"fmt"
	"log"
	"os"
	"strings"
)

// sections are Markdown texts by name. Each replaces what lies between <!-- generated: NAME --> and <!-- end -->.
type sections map[string]string

var pages = map[string]func() (sections, error){
	"resources": resources,
	"values":    values,
	"flags":     flags,
	"commands":  commands,
	"metrics":   metrics,
}

func main() {
	for name, generate := range pages {
		path := "docs/reference/" + name + ".md"
		if err := update(path, generate); err != nil {
			log.Fatalf("%s: %v", path, err)
		}
	}
}

func update(path string, generate func() (sections, error)) error {
	generated, err := generate()
	if err != nil {
		return err
	}
	old, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	page, err := fill(string(old), generated)
	if err != nil {
		return err
	}
	return os.WriteFile(path, []byte(page), 0o644)
}

func fill(page string, generated sections) (string, error) {
	const opening, end = "<!-- generated: ", "<!-- end -->"
	for name, text := range generated {
		start := opening + name + " -->"
		before, rest, _ := strings.Cut(page, start)
		_, after, found := strings.Cut(rest, end)
		if !found {
			return "", fmt.Errorf("there is no place for %q: add %s and %s", name, start, end)
		}
		page = before + start + "\n\n" + text + "\n" + end + after
	}
	if strings.Count(page, opening) != len(generated) {
		return "", fmt.Errorf("a section that starts with %q has no source: remove it", opening)
	}
	return page, nil
}
