package arguments

import (
	"reflect"
	"strings"
	"testing"
)

func TestExchangeArgumentsAreTakenOrRefused(t *testing.T) {
	for _, row := range []struct {
		exchangeType string
		args         fields
		want         Exchange
		refusal      string
	}{
		{Topic, fields{AlternateExchange: "spare", "x-note": nil}, Exchange{Alternate: new("spare")}, ""},
		{Topic, fields{AlternateExchange: int64(1)}, Exchange{}, "alternate-exchange must be text"},
		{ConsistentHash, fields{HashHeader: "tenant"}, Exchange{HashHeader: "tenant"}, ""},
		{ConsistentHash, fields{HashProperty: HashMessageID}, Exchange{HashProperty: HashMessageID}, ""},
		{ConsistentHash, fields{HashProperty: "reply_to"}, Exchange{}, "correlation_id, message_id or timestamp"},
		{ConsistentHash, fields{HashHeader: ""}, Exchange{}, "hash-header is empty"},
		{ConsistentHash, fields{HashHeader: []any{"a"}}, Exchange{}, "hash-header must be text"},
		{ConsistentHash, fields{HashHeader: "a", HashProperty: HashTimestamp}, Exchange{}, "exclude each other"},
	} {
		got, err := ParseExchange(row.exchangeType, row.args)
		if expectError(t, row.args, err, row.refusal); !reflect.DeepEqual(got, row.want) {
			t.Errorf("%v gives %+v", row.args, got)
		}
	}
}

func TestAnExchangesOwnAlternateBeatsAPolicys(t *testing.T) {
	policy := fields{AlternateExchange: "general"}
	own, general := EffectiveExchange(fields{AlternateExchange: "own"}, policy), EffectiveExchange(nil, policy)
	if *own.Alternate != "own" || *general.Alternate != "general" {
		t.Errorf("the alternates are %q and %q", *own.Alternate, *general.Alternate)
	}
}

func TestBindingsAreTakenOrRefused(t *testing.T) {
	for _, row := range []struct {
		exchangeType, key string
		args              fields
		refusal           string
	}{
		{Headers, "", nil, ""},
		{Headers, "", fields{Match: MatchAnyWithX}, ""},
		{Headers, "", fields{Match: "ALL"}, "x-match must be all, any, all-with-x or any-with-x"},
		{Headers, "", fields{Match: nil}, "x-match must be"},
		{Direct, "", fields{Match: "ALL"}, ""},
		{Topic, strings.Repeat("k", 256), nil, "the routing key has 256 bytes"},
		{ConsistentHash, "1", nil, ""},
		{ConsistentHash, "1000000", nil, ""},
		{ConsistentHash, "1000001", nil, `is its weight, from "1" to "1000000", not "1000001"`},
		{ConsistentHash, "0", nil, "weight"},
		{ConsistentHash, "1.5", nil, "weight"},
		{ConsistentHash, "", nil, "weight"},
	} {
		expectError(t, row, ValidateBinding(row.exchangeType, row.key, row.args), row.refusal)
	}
}
