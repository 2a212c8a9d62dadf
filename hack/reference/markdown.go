package main

import (
	"maps"
	"slices"
	"strings"
)

func heading(columns ...string) string {
	return row(columns...) + strings.Repeat("| --- ", len(columns)) + "|\n"
}

func row(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

// inOrder joins rows in the order of their keys.
func inOrder(rows map[string]string) (text string) {
	for _, key := range slices.Sorted(maps.Keys(rows)) {
		text += rows[key]
	}
	return text
}

// code lists names, each as code.
func code(names ...string) string {
	if len(names) == 0 {
		return ""
	}
	return "`" + strings.Join(names, "`, `") + "`"
}

var markdownEscaper = strings.NewReplacer(`\`, `\\`, "|", `\|`, "*", `\*`, "_", `\_`, "<", `\<`, "[", `\[`)

// prose puts plain text on one line that Markdown shows as written.
func prose(text string) string {
	return markdownEscaper.Replace(strings.Join(strings.Fields(text), " "))
}
