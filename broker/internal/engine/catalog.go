package engine

import (
	"encoding/json"
	"strconv"

	"github.com/warrenmq/warren/broker/internal/message"
)

// The store's catalog holds one JSON record for each durable object. A key is the object's kind and
// its quoted identity. The JSON names of these records, and of the exported types among them, are
// part of the data folder's format.
const (
	kindSeeded          = "seeded"
	kindParameter       = "parameter"
	kindVhost           = "vhost"
	kindUser            = "user"
	kindPermission      = "permission"
	kindTopicPermission = "topic-permission"
	kindPolicy          = "policy"
	kindExchange        = "exchange"
	kindBinding         = "binding"
	kindImport          = "import"
	kindRetained        = "retained"
)

type exchangeRecord struct {
	Vhost string `json:"vhost"`
	Exchange
	Edited []string `json:"edited,omitempty"`
}

type queueRecord struct {
	Vhost string `json:"vhost"`
	Queue
	Edited         []string     `json:"edited,omitempty"`
	Parked         parkedRecord `json:"parked,omitzero"`
	ImportsDropped int64        `json:"imports_dropped,omitempty"`
	// Journal is set, in place of Queue, for what is no queue to clients.
	Journal journalKind `json:"journal,omitempty"`
}

type bindingRecord struct {
	Vhost string `json:"vhost"`
	Binding
	// By is the user who bound to the event exchange.
	By string `json:"by,omitempty"`
}

func catalogKey(kind string, identity ...string) string {
	key := []byte(kind)
	for _, part := range identity {
		key = strconv.AppendQuoteToASCII(append(key, ' '), part)
	}
	return string(key)
}

func vhostKey(name string) string { return catalogKey(kindVhost, name) }

func userKey(name string) string { return catalogKey(kindUser, name) }

func permissionKey(vhost, user string) string { return catalogKey(kindPermission, vhost, user) }

func topicPermissionKey(vhost, user, exchange string) string {
	return catalogKey(kindTopicPermission, vhost, user, exchange)
}

func (k policyKey) catalogKey(vhost string) string {
	return catalogKey(kindPolicy, vhost, k.name, strconv.FormatBool(k.operator))
}

func exchangeKey(vhost, name string) string { return catalogKey(kindExchange, vhost, name) }

func bindingKey(vhost string, b Binding) string {
	return catalogKey(kindBinding, vhost, b.Source, b.destinationKind(), b.Destination, b.RoutingKey,
		string(b.Arguments.AppendCanonical(message.Table{})))
}

func importKey(i Import) string {
	return catalogKey(kindImport, i.Vhost, i.Destination, i.SourceVhost, i.Source, i.RoutingKey,
		string(i.Arguments.AppendCanonical(message.Table{})))
}

func encodeRecord(record any) []byte {
	encoded, err := json.Marshal(record)
	if err != nil {
		panic(err) // records hold only text, whole numbers and bytes
	}
	return encoded
}
