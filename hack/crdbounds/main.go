// Command crdbounds narrows the generated CRDs in a folder to values that Go can decode. The API
// server would otherwise store a number past an int32, or a quantity such as 1e1.5, and that one
// resource would keep the operator from listing its whole kind.
package main

import (
	"cmp"
	"log"
	"math"
	"os"
	"path/filepath"
	"strings"

	"sigs.k8s.io/yaml"
)

// quantityPattern is controller-gen's, with an exponent of one or two digits.
const quantityPattern = `^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$`

func main() {
	paths, err := filepath.Glob(filepath.Join(os.Args[1], "*.yaml"))
	for _, path := range paths {
		err = cmp.Or(err, rewrite(path))
	}
	if err != nil {
		log.Fatal(err)
	}
}

func rewrite(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var definition any
	if err := yaml.Unmarshal(text, &definition); err != nil {
		return err
	}
	narrow(definition)
	if text, err = yaml.Marshal(definition); err != nil {
		return err
	}
	return os.WriteFile(path, append([]byte("---\n"), text...), 0o644)
}

func narrow(node any) {
	switch schema := node.(type) {
	case []any:
		for _, item := range schema {
			narrow(item)
		}
	case map[string]any:
		for _, child := range schema {
			narrow(child)
		}
		if schema["format"] == "int32" {
			schema["minimum"] = cmp.Or(schema["minimum"], any(math.MinInt32))
			schema["maximum"] = cmp.Or(schema["maximum"], any(math.MaxInt32))
		}
		if pattern, _ := schema["pattern"].(string); strings.Contains(pattern, "[KMGTPE]i") {
			schema["pattern"], schema["maxLength"] = quantityPattern, 64
		}
	}
}
