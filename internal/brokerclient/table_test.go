package brokerclient

import (
	"encoding/json"
	"reflect"
	"testing"
)

func TestWholeNumbersBecomeIntegersHoweverTheyAreWritten(t *testing.T) {
	var got Table
	if err := json.Unmarshal([]byte(`{"a": 6e4, "b": 2.0, "c": 9007199254740993, "d": [0.5, {"e": -1}], "f": "1"}`), &got); err != nil {
		t.Fatal(err)
	}
	want := Table{"a": int64(60000), "b": int64(2), "c": int64(9007199254740993), "d": []any{0.5, map[string]any{"e": int64(-1)}}, "f": "1"}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v", got)
	}
}

func FuzzTableSurvivesItsOwnJSONAndFitsAMQP(f *testing.F) {
	for _, seed := range []string{`{}`, `[]`, `null`, `{"a":[1,{"b":null}],"c":1e400,"d":-9223372036854775808,"e":{}}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var first, second Table
		if json.Unmarshal(text, &first) != nil {
			return
		}
		again, err := json.Marshal(first)
		if err != nil {
			t.Fatal(err)
		}
		if err := json.Unmarshal(again, &second); err != nil {
			t.Fatal(err)
		}
		if a, b := (Binding{Arguments: first}).Key(), (Binding{Arguments: second}).Key(); a != b {
			t.Errorf("%s became %s", a, b)
		}
		if err := first.amqp().Validate(); err != nil {
			t.Error(err)
		}
	})
}
