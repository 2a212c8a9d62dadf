package brokerclient

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

func FuzzAListIsReadItemByItemAsItIsWhole(f *testing.F) {
	for _, text := range []string{`[]`, "[1, 2]\n", `[1, 2`, `[1 2]`, `[1,]`, `[1] 2`, `[1}`, `{"a": 1}`, `<html>`, ``} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var whole, items []int
		isList := json.Unmarshal([]byte(text), &whole) == nil && whole != nil
		err := decodeEach(json.NewDecoder(strings.NewReader(text)), func(item int) { items = append(items, item) })
		if isList != (err == nil) || isList && !slices.Equal(items, whole) {
			t.Errorf("got %v and %v, want %v", items, err, whole)
		}
	})
}
