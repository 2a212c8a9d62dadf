package broker_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/internal/backupfile"
	"github.com/warrenmq/warren/internal/testenv"
)

var newBackup = flag.String("write-backup", "", "write a backup of a new format there, to be added to testdata")

func (a *app) backUp() string {
	a.t.Helper()
	return a.broker.API().Do(http.MethodGet, "/warren/backup", "")
}

func (a *app) restore(backup, query string) (restored backupfile.Restored) {
	a.t.Helper()
	a.must(json.Unmarshal([]byte(a.broker.API().Do(http.MethodPost, "/warren/restore"+query, backup)), &restored))
	return restored
}

// refusesToRestore also checks that nothing has changed.
func (a *app) refusesToRestore(backup, query, cause string) {
	a.t.Helper()
	before := a.definitions()
	if status, reply := a.broker.API().Call(http.MethodPost, "/warren/restore"+query, backup); status != http.StatusBadRequest || !strings.Contains(reply, cause) {
		a.t.Fatalf("got %d %s, want a refusal with %q", status, reply, cause)
	}
	a.equal("the definitions after a refusal", a.definitions(), before)
}

func (a *app) definitions() (all map[string]any) {
	a.t.Helper()
	a.broker.API().Get("/definitions", &all)
	var parameters []any
	for _, p := range all["global_parameters"].([]any) {
		if p.(map[string]any)["name"] != "internal_cluster_id" {
			parameters = append(parameters, p)
		}
	}
	all["global_parameters"] = parameters
	delete(all, "original_cluster_name")
	for _, user := range all["users"].([]any) {
		if user := user.(map[string]any); user["name"] == "guest" {
			delete(user, "password_hash") // each broker has its own salt
		}
	}
	return all
}

// emptyBroker gives a channel to a new one.
func (a *app) emptyBroker(options ...func(*broker.Config)) *app {
	a.t.Helper()
	return connectApp(a.t, brokertest.Start(a.t, options...)).confirming()
}

func once(id string) amqp.Publishing { return withHeader(id, "x-deduplication-header", id) }

func (a *app) fillForBackup() {
	for _, definition := range storedDefinitions {
		a.callAPI(http.MethodPut, definition.path, definition.body)
	}
	a.must(a.ExchangeDeclare("front", "topic", false, false, false, false, nil))
	a.boundQueue("mixed", "front", "eu.#", nil)
	a.sendAs("mixed", "t1", transient)
	a.send("mixed", "acked p2")
	a.sendAs("mixed", "t3", transient)
	a.take("mixed")
	a.must(a.take("mixed").Ack(false))
	a.transientQueue("passing", false, false, nil)
	a.transientQueue("exclusive", false, true, nil)
	a.send("passing", "m")
	a.send("exclusive", "m")

	a.queue("windowed", amqp.Table{"x-deduplication-window": 7 * 24 * anHour})
	a.publish("", "windowed", once("seen"))
	a.must(a.take("windowed").Ack(false))
	a.queue("unique", amqp.Table{"x-message-deduplication": true})
	for _, id := range []string{"gone", "first", "second"} {
		a.publish("", "unique", once(id))
	}
	a.must(a.take("unique").Ack(false))
	a.queue("later")
	a.publish("", "later", withHeader("delayed", "x-opt-delivery-delay", 7*24*anHour))
	a.queue("poison", quorum, amqp.Table{"x-delivery-limit": 1}, deadLettersTo("missing"))
	a.send("poison", "parked counted")
	for range 3 {
		a.must(a.take("poison").Reject(true))
	}

	orders, billing := a.in("orders"), a.in("billing")
	orders.exchange("events", "fanout", nil)
	billing.importing("invoices", orders, "")
	orders.announce("", "before")
	a.sync()
}

// checkRestored leaves out what depends on the time that has passed.
func (a *app) checkRestored() {
	a.equal("an exclusive queue is there", a.hasQueue("exclusive"), false)
	a.publish("front", "eu.fr", persistent("routed"))
	a.drains("mixed", "t1* p2* t3* routed")
	a.drains("passing", "m*")
	for _, id := range []string{"gone", "first", "second"} {
		a.publish("", "unique", once(id))
	}
	a.must(a.take("unique").Ack(false))
	a.publish("", "unique", once("second"))
	a.publish("", "unique", once("first"))
	a.drains("unique", "second* gone first")
	var poison struct {
		Parked int `json:"messages_parked"`
	}
	a.broker.API().Get("/queues/%2F/poison", &poison)
	a.equal("messages parked from a queue", poison.Parked, 1)
	a.drains("warren.parked", "parked*")
	a.equal("the delivery count", a.take("poison").Headers["x-delivery-count"], int64(1))
	a.in("orders").announce("", "after")
	a.in("billing").drains("invoices", "before* after")
	a.equal("the clerk's vhost", a.broker.DialAs("clerk", "till", "shop").Config.Vhost, "shop")
}

func TestARestoreBringsBackAllThatTheBrokerHad(t *testing.T) {
	a := startApp(t)
	a.fillForBackup()
	backup := a.backUp()
	if *newBackup != "" {
		a.must(os.WriteFile(*newBackup, []byte(backup), 0o600))
	}
	for name, after := range map[string]func(*app){"at once": func(*app) {}, "after a restart": (*app).handOver} {
		t.Run(name, func(t *testing.T) {
			b := startApp(t)
			b.queue("shifts the numbers")
			_, err := b.QueueDelete("shifts the numbers", false, false, false)
			b.must(err)
			restored := b.restore(backup, "")
			b.equal("the default vhost", restored.Vhosts[0], backupfile.Vhost{Name: "/", Queues: 7, Messages: 9})
			b.equal("what was kept", restored.Kept, []string{`user "guest"`})
			after(b)
			b.equal("the definitions", b.definitions(), a.definitions())
			b.publish("", "windowed", once("seen"))
			b.equal("second copies, and delayed messages", []int{b.ready("windowed"), b.delayedIn("later")}, []int{0, 1})
			b.checkRestored()
		})
	}
}

func TestABackupOfEveryFormatIsRestored(t *testing.T) {
	for format := 1; format <= backupfile.Format; format++ {
		t.Run(fmt.Sprint(format), func(t *testing.T) {
			a := startApp(t)
			backup, err := os.ReadFile(filepath.Join("testdata", fmt.Sprintf("format-%d.backup", format)))
			a.must(err)
			a.restore(string(backup), "")
			a.checkRestored()
		})
	}
}

func TestACrashAfterARestoreLosesOnlyWhatIsTransient(t *testing.T) {
	a := startApp(t)
	a.fillForBackup()
	b := a.emptyBroker()
	b.restore(a.backUp(), "")
	b.restart()
	b.equal("what is transient", []bool{b.hasExchange("front"), b.hasQueue("passing")}, []bool{false, false})
	b.drains("mixed", "p2*")
	b.in("billing").drains("invoices", "before*")
}

func TestARestoreFillsTheQueuesThatWereMadeAgainAndKeepsWhatIsThere(t *testing.T) {
	a := startApp(t)
	a.broker.API().AddUser("app", "", "/")
	a.boundQueue("q", "amq.fanout", "", nil)
	a.send("q", "one two")
	b := a.emptyBroker()
	b.broker.API().Do(http.MethodPut, "/users/app", `{"password": "new", "tags": ""}`)
	b.queue("newer")
	b.queue("q")
	b.send("q", "consumed")
	deliveries := b.subscribe("q", nil)
	b.must(b.receives(deliveries, "consumed").Ack(false))
	b.sync()

	b.equal("what was kept", b.restore(a.backUp(), "").Kept, []string{`user "app"`, `user "guest"`})
	b.publish("amq.fanout", "", persistent("three"))
	b.receives(deliveries, "one* two* three")
	b.broker.DialAs("app", "new", "/")
	b.restart()
	b.drains("q", "one* two* three*")
	b.equal("the newer queue is there", b.hasQueue("newer"), true)
}

func TestOneVhostIsRestoredIntoABrokerInUse(t *testing.T) {
	a := startApp(t)
	a.fillForBackup()
	a.broker.API().AddUser("biller", "", "billing", "orders")
	a.broker.API().AddUser("former-boss", "administrator", "billing")
	backup, b := a.backUp(), a.emptyBroker()
	b.queue("mixed")
	b.send("mixed", "live")
	b.in("orders").exchange("events", "fanout", nil)
	b.refusesToRestore(backup, "", "queue 'mixed' in vhost '/' holds messages (1)")
	b.refusesToRestore(backup, "?vhost=%2F", "queue 'mixed' in vhost '/' holds messages (1)")
	b.refusesToRestore(backup, "?vhost=biling", "no vhost 'biling'; it has '/', 'billing', 'orders', 'shop'")
	b.refusesToRestore(backup, "?vhosts=billing", "only the parameters vhost")
	b.refusesToRestore(backup, "?vhost=", "only the parameters vhost")

	restored := b.restore(backup, "?vhost=billing")
	b.equal("what was restored", []any{restored.Vhosts, restored.Users, len(restored.LeftOut)}, []any{[]backupfile.Vhost{{Name: "billing", Queues: 1, Messages: 1}}, 1, 2})
	b.refusesToRestore(backup, "?vhost=billing", "holds messages")
	b.restart()
	var users, permissions []struct{ Name, User, Vhost string }
	b.broker.API().Get("/users", &users)
	b.broker.API().Get("/permissions", &permissions)
	b.equal("users", fmt.Sprint(users), "[{biller  } {guest  }]")
	b.equal("permissions", fmt.Sprint(permissions), "[{ guest /} { biller billing} { guest billing} { guest orders}]")
	b.equal("imports", b.countImports(), 0)
	b.in("billing").drains("invoices", "before*")
	b.drains("mixed", "live")
}

func TestARestoreIsRefusedWhereAnObjectDiffers(t *testing.T) {
	a := startApp(t)
	a.exchange("x", "topic", nil)
	a.queue("q")
	a.send("q", "one two")
	backup := a.backUp()
	for cause, declare := range map[string]func(*app){
		"'x-max-length' for queue 'q'": func(b *app) { b.queue("q", amqp.Table{"x-max-length": 1}) },
		"'durable' for queue 'q'":      func(b *app) { b.transientQueue("q", false, false, nil) },
		"'exclusive' for queue 'q'":    func(b *app) { b.transientQueue("q", false, true, nil) },
		"'type' for exchange 'x'":      func(b *app) { b.exchange("x", "direct", nil) },
	} {
		b := a.emptyBroker()
		declare(b)
		b.refusesToRestore(backup, "", cause)
	}
	a.publish("", "q", amqp.Publishing{Body: make([]byte, 2<<20)})
	a.emptyBroker(func(c *broker.Config) { c.MaxMessageSize = 1 << 20 }).refusesToRestore(a.backUp(), "", "--max-message-size")
}

func TestACutOrDamagedBackupChangesNothingAndLeavesNoDiskInUse(t *testing.T) {
	a := startApp(t)
	a.fillForBackup()
	for range 40 {
		a.publish("", "later", amqp.Publishing{Body: make([]byte, 100<<10)})
	}
	backup, b := a.backUp(), a.emptyBroker()
	b.refusesToRestore(backup[:len(backup)-1], "", "the backup is cut short")
	b.refusesToRestore(backup[:len(backup)/2]+"?"+backup[len(backup)/2+1:], "", "the backup is damaged")
	b.refusesToRestore("{}", "", "the backup is not a backup")
	testenv.Eventually(t, "the staged messages are gone", func() bool { return b.storedBytes() < 1<<20 })
	b.restore(backup, "")
	b.equal("messages", b.ready("later"), 40)
}

// storedBytes is the size of the backlog files and the log.
func (a *app) storedBytes() (total int64) {
	files, _ := filepath.Glob(filepath.Join(a.broker.Config.DataDir, "*log"))
	for _, file := range files {
		if data, err := os.ReadFile(file); err == nil {
			total += int64(len(bytes.TrimRight(data, "\x00")))
		}
	}
	return total
}

func TestAMessageInManyQueuesIsInABackupOnce(t *testing.T) {
	const queues, messages, size = 30, 100, 20 << 10
	for name, mode := range map[string]uint8{"persistent": amqp.Persistent, "transient": amqp.Transient} {
		t.Run(name, func(t *testing.T) {
			a := startApp(t)
			for i := range queues {
				a.boundQueue(fmt.Sprint(i), "amq.fanout", "", nil)
			}
			for i := range messages {
				a.publish("amq.fanout", "", amqp.Publishing{DeliveryMode: mode, Body: bytes.Repeat([]byte{byte(i + 1)}, size)})
			}
			consumed := func(queue int) int { return queue * 7 % 10 }
			for i := range queues {
				for range consumed(i) {
					a.must(a.take(fmt.Sprint(i)).Ack(false))
				}
			}
			a.sync()
			backup, b := a.backUp(), a.emptyBroker()
			b.restore(backup, "")
			if limit := 2 * messages * size; len(backup) > limit || b.storedBytes() > 3*int64(limit) {
				t.Errorf("%d bytes of bodies take %d in the backup, and %d once restored", messages*size, len(backup), b.storedBytes())
			}
			for _, queue := range []int{0, 7, queues - 1} {
				for i := consumed(queue); i < messages; i++ {
					b.equal("the next message", b.take(fmt.Sprint(queue)).Body[size-1], byte(i+1))
				}
				b.equal("messages left", b.ready(fmt.Sprint(queue)), 0)
			}
		})
	}
}

func TestShovelsAreRestoredOnlyIfTheyAreAskedFor(t *testing.T) {
	a := startApp(t)
	a.queue("from")
	a.queue("to")
	a.broker.API().Do(http.MethodPut, "/parameters/shovel/%2F/s", `{"value": {"src-uri": "amqp://", "src-queue": "from", "dest-uri": "amqp://", "dest-queue": "to"}}`)
	backup, b := a.backUp(), a.emptyBroker()
	b.equal("what is left out", len(b.restore(backup, "").LeftOut), 1)
	b.equal("shovels", b.broker.API().Do(http.MethodGet, "/shovels", ""), "[]")
	b.equal("what is left out", b.restore(backup, "?shovels=true").LeftOut, []string{})
	b.send("from", "m")
	b.drains("to", "m")
}

func TestOnlyAnAdministratorMayBackUpOrRestore(t *testing.T) {
	a := startApp(t)
	a.broker.API().AddUser("watcher", "monitoring,policymaker", "/")
	watcher := a.broker.APIAs("watcher", "watcher")
	backUp, _ := watcher.Call(http.MethodGet, "/warren/backup", "")
	restore, _ := watcher.Call(http.MethodPost, "/warren/restore", a.backUp())
	a.equal("statuses", []int{backUp, restore}, []int{http.StatusUnauthorized, http.StatusUnauthorized})
}
