package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// valueSchema is the part of values.schema.json that describes a value, or a group of them.
type valueSchema struct {
	Description string
	Properties  map[string]valueSchema
}

// values takes the descriptions from the chart's schema, and the defaults from its values.
func values() (sections, error) {
	var root valueSchema
	var defaults any
	if err := cmp.Or(readYAML("charts/warren/values.schema.json", &root), readYAML("charts/warren/values.yaml", &defaults)); err != nil {
		return nil, err
	}
	rows, err := valueRows("", root, defaults)
	return sections{"values": heading("Value", "Default", "Meaning") + rows}, err
}

func valueRows(path string, s valueSchema, initial any) (rows string, err error) {
	// The Broker's own fields are described with the resource.
	if field, ofBroker := strings.CutPrefix(path, "broker."); ofBroker && s.Description == "" {
		return row(code(path), "", "The Broker's [`spec."+field+"`](resources.md#broker)."), nil
	}
	if s.Description != "" {
		return row(code(path), defaultText(initial), prose(s.Description)), nil
	}
	if len(s.Properties) == 0 {
		return "", fmt.Errorf("%s has no description in values.schema.json", path)
	}
	group, _ := initial.(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		more, err := valueRows(strings.TrimPrefix(path+"."+name, "."), s.Properties[name], group[name])
		if err != nil {
			return "", err
		}
		rows += more
	}
	return rows, nil
}

func defaultText(value any) string {
	if value == nil || value == "" {
		return ""
	}
	text, _ := json.Marshal(value) // it was read as JSON
	return code(strings.Trim(string(text), `"`))
}

func readYAML(path string, into any) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return yaml.Unmarshal(text, into)
}
