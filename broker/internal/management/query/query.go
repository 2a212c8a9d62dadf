// Package query applies the query parameters that all of the management API's GETs take: columns, and
// for a list also sort, page and name. It works on any value, by its JSON keys.
package query

import (
	"cmp"
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

const (
	defaultPageSize = 100
	maxPageSize     = 500
	maxColumns      = 256
)

type page struct {
	Items         any `json:"items"`
	ItemCount     int `json:"item_count"`
	FilteredCount int `json:"filtered_count"`
	TotalCount    int `json:"total_count"`
	Page          int `json:"page"`
	PageCount     int `json:"page_count"`
	PageSize      int `json:"page_size"`
}

// Error is a query that the client must correct. Code is RabbitMQ's name for it.
type Error struct{ Code, Reason string }

func (e *Error) Error() string { return e.Reason }

const badRequest = "bad_request"

func errorf(code, format string, args ...any) error {
	return &Error{code, fmt.Sprintf(format, args...)}
}

// Bool reads a parameter that is true or false, and false if it is absent.
func Bool(params url.Values, name string) (bool, error) {
	value := params.Get(name)
	if value != "true" && value != "false" && value != "" {
		return false, errorf(badRequest, "%s must be true or false, not %q", name, value)
	}
	return value == "true", nil
}

// Apply picks the columns of a result. If that is a list, it also sorts it and takes out a page.
func Apply(params url.Values, result any) (any, error) {
	if len(params) == 0 {
		return result, nil
	}
	columns, err := parseColumns(params.Get("columns"))
	if err != nil {
		return nil, err
	}
	whole := reflect.ValueOf(result)
	if whole.Kind() != reflect.Slice {
		return columns.pick(whole), nil
	}
	items := make([]reflect.Value, whole.Len())
	for i := range items {
		items[i] = whole.Index(i).Addr()
	}
	if err := sortItems(params, items); err != nil {
		return nil, err
	}
	if params.Has("page") {
		return paginate(params, items, columns)
	}
	return columns.pickEach(items), nil
}

func sortItems(params url.Values, items []reflect.Value) error {
	if by := params.Get("sort"); by != "" {
		type keyed struct{ key, item reflect.Value }
		path := strings.Split(by, ".")
		sorted := make([]keyed, len(items))
		for i, item := range items {
			sorted[i] = keyed{follow(item, path...), item}
		}
		slices.SortStableFunc(sorted, func(a, b keyed) int { return compareValues(a.key, b.key) })
		for i := range items {
			items[i] = sorted[i].item
		}
	}
	reverse, err := Bool(params, "sort_reverse")
	if reverse {
		slices.Reverse(items)
	}
	return err
}

// compareValues puts what is absent first.
func compareValues(a, b reflect.Value) int {
	switch {
	case a.Kind() != b.Kind():
		return cmp.Compare(a.Kind(), b.Kind())
	case a.CanInt():
		return cmp.Compare(a.Int(), b.Int())
	case a.CanUint():
		return cmp.Compare(a.Uint(), b.Uint())
	case a.CanFloat():
		return cmp.Compare(a.Float(), b.Float())
	case a.Kind() == reflect.String:
		return cmp.Compare(a.String(), b.String())
	case a.Kind() == reflect.Bool:
		return cmp.Compare(strconv.FormatBool(a.Bool()), strconv.FormatBool(b.Bool()))
	default:
		return 0
	}
}

func paginate(params url.Values, items []reflect.Value, columns columns) (any, error) {
	number, numberErr := strconv.Atoi(params.Get("page"))
	size, sizeErr := strconv.Atoi(cmp.Or(params.Get("page_size"), strconv.Itoa(defaultPageSize)))
	if numberErr != nil || sizeErr != nil || number < 1 || size < 1 || size > maxPageSize {
		return nil, errorf("invalid_pagination_parameters",
			"page counts from 1, and page_size is from 1 to %d", maxPageSize)
	}
	filter, err := newNameFilter(params)
	if err != nil {
		return nil, err
	}
	p := page{Page: number, PageSize: size, TotalCount: len(items)}
	kept := items[:0]
	for _, item := range items {
		keep := true
		if name := follow(item, "name"); name.IsValid() {
			if keep, err = filter.keeps(name.String()); err != nil {
				return nil, err
			}
		}
		if keep {
			kept = append(kept, item)
		}
	}
	items = kept
	p.FilteredCount, p.PageCount = len(items), (len(items)+size-1)/size
	if number > max(p.PageCount, 1) {
		return nil, errorf("page_out_of_range", "page %d is past the last, which is %d", number, p.PageCount)
	}
	items = items[(number-1)*size : min(number*size, len(items))]
	p.Items, p.ItemCount = columns.pickEach(items), len(items)
	return p, nil
}
