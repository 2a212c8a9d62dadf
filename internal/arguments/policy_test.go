package arguments

import "testing"

func TestPoliciesAreTakenOrRefusedWithTheFix(t *testing.T) {
	limit := fields{"max-length": int64(1)}
	for _, row := range []struct {
		applyTo    string
		definition fields
		refusal    string
	}{
		{"quorum_queues", limit, ""},
		{ApplyToAll, fields{"alternate-exchange": "spare", "dead-letter-routing-key": "k", "delivery-limit": int64(-1)}, ""},
		{ApplyToQueues, fields{"queue-mode": "lazy", "queue-version": int64(2), "queue-leader-locator": "balanced", "target-group-size": int64(3)}, ""},
		{"queue", limit, "apply-to must be all, exchanges, queues, classic_queues, quorum_queues or streams"},
		{"streams", limit, ""},
		{ApplyToAll, nil, "the definition is empty"},
		{ApplyToAll, fields{"expires": int64(0)}, "expires must be at least 1"},
		{ApplyToAll, fields{"message-ttl": "1000"}, "write 1000 without quotes"},
		{ApplyToAll, fields{"x-message-ttl": int64(1)}, "did you mean message-ttl?"},
		{ApplyToAll, fields{"max-priority": int64(1)}, "as the argument x-max-priority"},
		{ApplyToAll, fields{"colour": "red"}, `"colour" is not a policy key`},
		{ApplyToAll, fields{"ha-mode": "all"}, "ha-mode is for mirrored queues"},
		{ApplyToAll, fields{"federation-upstream-set": "all"}, "is for federation"},
		{ApplyToAll, fields{"consumer-timeout": int64(-1)}, "consumer-timeout must be at least 0"},
		{ApplyToAll, fields{"delayed-retry-type": "all"}, "needs delayed-retry-min"},
		{ApplyToAll, fields{"delayed-retry-type": "all", "delayed-retry-min": "500", "x-message-deduplication": true, "x-cache-ttl": int64(1)}, ""},
		{ApplyToAll, fields{"max-age": "1d"}, "max-age must be a whole number and one of the units"},
	} {
		expectError(t, row, ValidatePolicy(row.applyTo, row.definition), row.refusal)
	}
}

func TestWhichQueuesAPolicyFits(t *testing.T) {
	for _, row := range []struct {
		applyTo, key    string
		classic, quorum bool
	}{
		{ApplyToAll, "max-length", true, true},
		{ApplyToExchanges, "max-length", false, false},
		{"classic_queues", "max-length", true, false},
		{"quorum_queues", "max-length", false, true},
		{ApplyToQueues, "delivery-limit", false, true},
		{ApplyToQueues, "queue-mode", true, false},
		{ApplyToQueues, "queue-version", true, true},
	} {
		definition := fields{"expires": int64(1), row.key: int64(1)}
		if PolicyFitsQueue(row.applyTo, definition, Classic) != row.classic || PolicyFitsQueue(row.applyTo, definition, Quorum) != row.quorum {
			t.Errorf("wrong for %+v", row)
		}
	}
}

func TestTheStricterOfAPolicyAndAnOperatorPolicyWins(t *testing.T) {
	for _, row := range []struct {
		key                     string
		regular, operator, want any
	}{
		{"max-length", int64(5), int64(9), int64(5)},
		{"max-length", int64(9), int64(5), int64(5)},
		{"max-length", int64(0), int64(5), int64(0)},
		{"delivery-limit", int64(-1), int64(5), int64(5)},
		{"delivery-limit", int64(5), int64(-1), int64(5)},
		{"consumer-timeout", int64(0), int64(5), int64(5)},
		{"consumer-timeout", int64(5), int64(0), int64(5)},
		{"delayed-retry-min", int64(5), int64(9), int64(9)},
		{"delayed-retry-min", int64(9), int64(5), int64(9)},
		{"overflow", "drop-head", "reject-publish", "reject-publish"},
	} {
		merged := MergePolicies(fields{row.key: row.regular, "expires": int64(7)}, fields{row.key: row.operator})
		if merged[row.key] != row.want || merged["expires"] != int64(7) {
			t.Errorf("%s of %v under %v gives %v, want %v", row.key, row.regular, row.operator, merged, row.want)
		}
	}
}
