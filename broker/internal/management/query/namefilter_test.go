package query

import (
	"errors"
	"net/url"
	"testing"
)

func FuzzANameFilterIsRefusedOrEnds(f *testing.F) {
	for _, source := range []string{`^jobs-(?!dead)`, `(?<=a)(b)\1{2}`, `((?=a)){9}\h`} {
		f.Add(source, "jobs-a")
	}
	f.Fuzz(func(t *testing.T, source, name string) {
		filter, err := newNameFilter(url.Values{"use_regex": {"true"}, "name": {source}})
		if err == nil {
			_, err = filter.keeps(name[:min(len(name), 255)])
		}
		if _, refused := errors.AsType[*Error](err); err != nil && !refused {
			t.Fatal(err)
		}
	})
}
