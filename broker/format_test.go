package broker_test

import (
	"flag"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/internal/arguments"
	"github.com/warrenmq/warren/internal/testenv"
)

var newFormat = flag.String("write-format", "", "write the data folder of a new format there, to be added to testdata")

// storedDefinitions has a request that makes each kind of definition.
var storedDefinitions = []struct{ path, body string }{
	{"vhosts/shop", `{"description":"The shop","tags":["retail"],"default_queue_type":"quorum"}`},
	{"users/clerk", `{"password":"till","tags":["monitoring"]}`},
	{"permissions/shop/clerk", `{"configure":"^clerk","write":".*","read":"^amq"}`},
	{"topic-permissions/shop/clerk", `{"exchange":"amq.topic","write":"^sale","read":"^stock"}`},
	{"vhost-limits/shop/max-queues", `{"value":70}`},
	{"user-limits/clerk/max-channels", `{"value":9}`},
	{"policies/shop/bounded", `{"pattern":"^b","apply-to":"queues","priority":3,"definition":{"max-length":500}}`},
	{"operator-policies/shop/capped", `{"pattern":".*","apply-to":"queues","priority":1,"definition":{"message-ttl":90000}}`},
	{"global-parameters/region", `{"value":"north"}`},
}

// callAPI makes a request of the management API as guest, which must succeed.
func (a *app) callAPI(method, path, body string) string {
	a.t.Helper()
	request, err := http.NewRequest(method, "http://guest:guest@"+a.broker.Addr("http")+"/api/"+path, strings.NewReader(body))
	a.must(err)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	a.must(err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	a.must(err)
	if response.StatusCode >= http.StatusMultipleChoices {
		a.t.Fatalf("%s %s: %s %s", method, path, response.Status, answer)
	}
	return string(answer)
}

func (a *app) storeOneOfEverything() {
	for _, definition := range storedDefinitions {
		a.callAPI(http.MethodPut, definition.path, definition.body)
	}
	a.exchange("front", "topic", amqp.Table{"alternate-exchange": "amq.fanout"})
	a.mortalQueue("ranked", amqp.Table{"x-max-priority": 2})
	a.mortalQueue("counted", quorum)
	a.must(a.QueueBind("dead", "#", "front", false, nil))

	a.send("ranked", "held acked rejected old")
	a.take("ranked")
	a.must(a.take("ranked").Ack(false))
	a.must(a.take("ranked").Reject(false))
	a.sendAs("ranked", "expired", expiring(1))
	// Enough dead weight to make the idle broker empty its log.
	a.queue("deleted")
	a.publish("", "deleted", amqp.Publishing{DeliveryMode: amqp.Persistent, Body: make([]byte, 4<<20)})
	a.must(a.take("deleted").Ack(false))
	testenv.Eventually(a.t, "the messages are in a backlog file", func() bool {
		files, err := filepath.Glob(filepath.Join(a.broker.Config.DataDir, "*.backlog"))
		return err == nil && len(files) > 0
	})

	// What follows stays in the log.
	a.exchange("back", "headers", nil)
	a.must(a.ExchangeBind("back", "eu.#", "front", false, nil))
	a.boundQueue("routed", "back", "", amqp.Table{"tier": 1})
	a.boundQueue("strays", "amq.fanout", "", nil)
	a.queue("edited", amqp.Table{"x-max-length": 5})
	a.callAPI(http.MethodPut, "warren/queues/%2F/edited/arguments", `{"arguments":{"x-max-length":1}}`)
	a.must(a.QueueUnbind("dead", "#", "front", nil))
	a.send("ranked", "new")
	a.sendAs("ranked", "high", prioritized(2))
	a.sendAs("counted", "returned", amqp.Publishing{MessageId: "m-1", Headers: amqp.Table{"BCC": []any{"blind"}}})
	a.must(a.take("counted").Reject(true))
	_, err := a.QueueDelete("deleted", false, false, false)
	a.must(err)
	a.must(a.broker.Close())
}

func (a *app) findsOneOfEverything() {
	for path, parts := range map[string][]string{
		"vhosts/shop":                   {`"description":"The shop"`, `"retail"`, `"default_queue_type":"quorum"`},
		"users/clerk":                   {`"monitoring"`, `"max-channels":9`},
		"permissions/shop/clerk":        {`"configure":"^clerk"`, `"write":".*"`, `"read":"^amq"`},
		"topic-permissions/shop/clerk":  {`"exchange":"amq.topic"`, `"write":"^sale"`, `"read":"^stock"`},
		"vhost-limits/shop":             {`"max-queues":70`},
		"policies/shop/bounded":         {`"pattern":"^b"`, `"apply-to":"queues"`, `"priority":3`, `"max-length":500`},
		"operator-policies/shop/capped": {`"message-ttl":90000`},
		"global-parameters/region":      {`"value":"north"`},
	} {
		answer := a.callAPI(http.MethodGet, path, "")
		for _, part := range parts {
			a.equal(path+" gives "+answer+", with "+part, strings.Contains(answer, part), true)
		}
	}
	a.broker.DialAs("clerk", "till", "shop")

	a.publish("front", "eu.fr", amqp.Publishing{Headers: amqp.Table{"tier": 1}, Body: []byte("routed")})
	a.publish("front", "us.ny", persistent("stray"))
	a.drains("routed", "routed")
	a.drains("strays", "stray")
	a.queue("edited", amqp.Table{"x-max-length": 5})
	a.send("edited", "dropped kept")
	a.drains("edited", "kept")
	a.equal("the deleted queue exists", a.hasQueue("deleted"), false)

	a.drains("ranked", "high held* old new")
	a.equal("an old dead letter", deathsOf(a.take("dead")), "ranked/rejected/1")
	a.drains("dead", "expired")
	d := a.take("counted")
	a.equal("a returned message", []any{marked(d), d.MessageId, d.Headers}, []any{"returned*", "m-1", amqp.Table{"x-delivery-count": int64(1)}})
}

// The folders in testdata were written by earlier releases, and must never be changed.
func TestTheDataFolderOfEveryReleasedFormatOpens(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"format-1", "format-2"} {
		t.Run(format, func(t *testing.T) {
			startApp(t, func(c *broker.Config) {
				testenv.Must(t, os.CopyFS(c.DataDir, os.DirFS(filepath.Join("testdata", format))))
			}).findsOneOfEverything()
		})
	}
}

func TestThePresentFormatKeepsOneOfEverything(t *testing.T) {
	a := startApp(t)
	a.storeOneOfEverything()
	if *newFormat != "" {
		a.must(os.CopyFS(*newFormat, os.DirFS(a.broker.Config.DataDir)))
	}
	a.restart()
	a.findsOneOfEverything()
}

// The delays and the window are as long as they may be. The test holds after their end too.
func (a *app) storeWaitingMessagesAndIDs() {
	a.queue("waiting", retrying("all", arguments.MaxMilliseconds), amqp.Table{"x-deduplication-window": arguments.MaxMilliseconds})
	a.queue("coalesced", amqp.Table{"x-message-deduplication": true})
	a.sendEach("", "coalesced", "job", byHeader)
	a.sendEach("", "waiting", "retried", byID)
	a.must(a.take("waiting").Nack(false, true))
	a.publish("", "waiting", delayed("delayed", arguments.MaxMilliseconds-hour))
	a.must(a.broker.Close())
}

func (a *app) findsWaitingMessagesAndIDs() {
	a.sendEach("", "coalesced", "job", byHeader)
	a.drains("coalesced", "job")
	a.sendEach("", "coalesced", "job", byHeader)
	a.drains("coalesced", "job")
	if a.ready("waiting") == 0 {
		a.sendEach("", "waiting", "retried", byID)
	}
	a.callAPI(http.MethodPost, "warren/queues/%2F/waiting/release", "{}")
	a.drains("waiting", "delayed retried*")
}

func TestWaitingMessagesAndIDsOpenAsFormat2StoredThem(t *testing.T) {
	if *newFormat != "" {
		b := connectApp(t, brokertest.Start(t)).confirming()
		b.storeWaitingMessagesAndIDs()
		b.must(os.CopyFS(*newFormat+"-waiting", os.DirFS(b.broker.Config.DataDir)))
	}
	startApp(t, func(c *broker.Config) {
		testenv.Must(t, os.CopyFS(c.DataDir, os.DirFS("testdata/format-2-waiting")))
	}).findsWaitingMessagesAndIDs()
}
