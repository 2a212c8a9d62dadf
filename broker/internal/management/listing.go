package management

import (
	"cmp"
	"net/http"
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

// applyQuery applies columns to what a GET gives and, if that is a list, sorting and paging.
func (r *request) applyQuery(result any) (any, error) {
	_, fixed := result.(response)
	if fixed || result == nil || r.http.Method != http.MethodGet || len(r.query) == 0 {
		return result, nil
	}
	columns, err := parseColumns(r.query.Get("columns"))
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
	if err := r.sort(items); err != nil {
		return nil, err
	}
	if r.query.Has("page") {
		return r.paginate(items, columns)
	}
	return columns.pickEach(items), nil
}

func (r *request) sort(items []reflect.Value) error {
	if by := r.query.Get("sort"); by != "" {
		type keyed struct{ key, item reflect.Value }
		path := strings.Split(by, ".")
		sorted := mapSlice(items, func(item *reflect.Value) keyed { return keyed{follow(*item, path...), *item} })
		slices.SortStableFunc(sorted, func(a, b keyed) int { return compareValues(a.key, b.key) })
		for i := range items {
			items[i] = sorted[i].item
		}
	}
	reverse, err := r.option("sort_reverse")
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

func (r *request) paginate(items []reflect.Value, columns columns) (any, error) {
	number, numberErr := strconv.Atoi(r.query.Get("page"))
	size, sizeErr := strconv.Atoi(cmp.Or(r.query.Get("page_size"), strconv.Itoa(defaultPageSize)))
	if numberErr != nil || sizeErr != nil || number < 1 || size < 1 || size > maxPageSize {
		return nil, refuse(http.StatusBadRequest, "invalid_pagination_parameters",
			"page counts from 1, and page_size is from 1 to %d", maxPageSize)
	}
	filter, err := r.nameFilter()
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
		return nil, refuse(http.StatusBadRequest, "page_out_of_range", "page %d is past the last, which is %d", number, p.PageCount)
	}
	items = items[(number-1)*size : min(number*size, len(items))]
	p.Items, p.ItemCount = columns.pickEach(items), len(items)
	return p, nil
}
