package query

import (
	"reflect"
	"strings"
	"sync"
)

// columns is a tree of JSON keys to keep. An empty one keeps everything.
type columns map[string]columns

// parseColumns reads dotted paths with commas between them.
func parseColumns(list string) (columns, error) {
	if strings.Count(list, ",")+strings.Count(list, ".") >= maxColumns {
		return nil, errorf(badRequest, "columns names more than %d keys", maxColumns)
	}
	root := columns{}
	for path := range strings.SplitSeq(list, ",") {
		if path = strings.TrimSpace(path); path != "" {
			root.add(path)
		}
	}
	return root, nil
}

func (c columns) add(path string) {
	key, rest, deeper := strings.Cut(path, ".")
	switch below, known := c[key]; {
	case !deeper:
		c[key] = nil
	case !known:
		c[key] = columns{}
		c[key].add(rest)
	case below != nil:
		below.add(rest)
	}
}

func (c columns) pick(value reflect.Value) any {
	if len(c) == 0 {
		return value.Interface()
	}
	if value.Kind() == reflect.Slice && !isObject(value) {
		items := make([]reflect.Value, value.Len())
		for i := range items {
			items[i] = value.Index(i)
		}
		return c.pickEach(items)
	}
	picked := make(map[string]any, len(c))
	for key, below := range c {
		if field := follow(value, key); field.IsValid() {
			picked[key] = below.pick(field)
		}
	}
	return picked
}

func (c columns) pickEach(items []reflect.Value) []any {
	picked := make([]any, len(items))
	for i, item := range items {
		picked[i] = c.pick(item)
	}
	return picked
}

// Object is a slice that is written as a JSON object, as an encoded field table is.
type Object interface{ JSONMap() map[string]any }

func isObject(value reflect.Value) bool {
	return value.Kind() == reflect.Slice && value.Type().Implements(reflect.TypeFor[Object]())
}

// follow gives what lies under these JSON keys, or the zero Value.
func follow(value reflect.Value, keys ...string) reflect.Value {
	for _, key := range keys {
		value = reflect.Indirect(value)
		if isObject(value) {
			value = reflect.ValueOf(value.Interface().(Object).JSONMap())
		}
		switch value.Kind() {
		case reflect.Struct:
			field, known := jsonFields(value.Type())[key]
			if !known {
				return reflect.Value{}
			}
			if value = value.FieldByIndex(field.index); field.optional && value.IsZero() {
				return reflect.Value{}
			}
		case reflect.Map:
			value = value.MapIndex(reflect.ValueOf(key))
		default:
			return reflect.Value{}
		}
		if value.Kind() == reflect.Interface {
			value = value.Elem()
		}
	}
	return value
}

type jsonField struct {
	index    []int
	optional bool
}

// knownFields maps a struct type to its map[string]jsonField.
var knownFields sync.Map

func jsonFields(of reflect.Type) map[string]jsonField {
	if known, ok := knownFields.Load(of); ok {
		return known.(map[string]jsonField)
	}
	fields := map[string]jsonField{}
	for _, field := range reflect.VisibleFields(of) {
		if name, options, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			fields[name] = jsonField{field.Index, options != ""}
		}
	}
	knownFields.Store(of, fields)
	return fields
}
