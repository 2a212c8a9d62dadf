package routing

import (
	"cmp"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/warrenmq/warren/internal/arguments"
)

// model is routing written the slow and obvious way.
type model struct {
	types, alternates map[string]string
	queues            map[string]bool
	bindings          []modelBinding
}

type modelBinding struct {
	source, kind, destination, key string
	args                           fields
}

func (b modelBinding) equal(other modelBinding) bool {
	return b.source == other.source && b.kind == other.kind && b.destination == other.destination &&
		b.key == other.key && reflect.DeepEqual(b.args, other.args)
}

// remove gives the bindings that it removed.
func (m *model) remove(doomed func(modelBinding) bool) []modelBinding {
	removed := m.where(doomed)
	m.bindings = slices.DeleteFunc(m.bindings, doomed)
	return removed
}

func (m *model) where(wanted func(modelBinding) bool) []modelBinding {
	return slices.DeleteFunc(slices.Clone(m.bindings), func(b modelBinding) bool { return !wanted(b) })
}

func (m *model) route(from string, keys []string, headers fields) (queues []string) {
	seen := map[string]bool{}
	var visit func(exchange string)
	visit = func(exchange string) {
		if seen[exchange] {
			return
		}
		seen[exchange] = true
		matched := m.match(exchange, keys, headers)
		for _, b := range matched {
			if b.kind == "queue" {
				queues = append(queues, b.destination)
			} else {
				visit(b.destination)
			}
		}
		if alternate, ok := m.alternates[exchange]; ok && len(matched) == 0 {
			visit(alternate)
		}
	}
	visit(from)
	if from == "" {
		queues = slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !m.queues[key] })
	}
	slices.Sort(queues)
	return slices.Compact(queues)
}

func (m *model) match(exchange string, keys []string, headers fields) []modelBinding {
	matched := m.where(func(b modelBinding) bool {
		if b.source != exchange {
			return false
		}
		switch m.types[exchange] {
		case arguments.Direct:
			return slices.Contains(keys, b.key)
		case arguments.Topic:
			return slices.ContainsFunc(keys, func(key string) bool { return wordsMatch(splitWords(b.key), splitWords(key)) })
		case arguments.Headers:
			return headersMatch(b.args, headers)
		default:
			return true
		}
	})
	if m.types[exchange] != arguments.ConsistentHash || len(matched) == 0 {
		return matched
	}
	wait := func(b modelBinding) float64 {
		weight, _ := strconv.ParseFloat(b.key, 64)
		return -math.Log(1-uniform(xxhash.Sum64String(keys[0])^xxhash.Sum64String(b.kind+" "+b.destination))) / weight
	}
	return []modelBinding{slices.MinFunc(matched, func(a, b modelBinding) int { return cmp.Compare(wait(a), wait(b)) })}
}

func wordsMatch(pattern, key []string) bool {
	switch {
	case len(pattern) == 0:
		return len(key) == 0
	case pattern[0] == "#":
		return wordsMatch(pattern[1:], key) || (len(key) > 0 && wordsMatch(pattern, key[1:]))
	default:
		return len(key) > 0 && (pattern[0] == "*" || pattern[0] == key[0]) && wordsMatch(pattern[1:], key[1:])
	}
}

func headersMatch(args, headers fields) bool {
	mode, _ := args["x-match"].(string)
	conditions, met := 0, 0
	for name, wanted := range args {
		if name == "x-match" || (strings.HasPrefix(name, "x-") && !strings.HasSuffix(mode, "-with-x")) {
			continue
		}
		conditions++
		if got, present := headers[name]; present && (wanted == nil || reflect.DeepEqual(got, wanted)) {
			met++
		}
	}
	if strings.HasPrefix(mode, "any") {
		return met > 0
	}
	return met == conditions
}
