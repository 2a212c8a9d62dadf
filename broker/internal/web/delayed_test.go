package web_test

import (
	"net/http"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

const listedBodies = ".messages td button"

func dueIn(hours int, body string) amqp.Publishing {
	return amqp.Publishing{Headers: amqp.Table{"x-opt-delivery-delay": hours * 3_600_000}, Body: []byte(body)}
}

func TestDelayedMessagesAreListedReleasedAndPurged(t *testing.T) {
	p := newPage(t)
	ch := p.broker.Channel()
	p.declareQueue(ch, "q", nil)
	p.declareQueue(ch, "other", nil)
	p.publish(ch, "q", dueIn(3, "c"), dueIn(1, "a"), amqp.Publishing{Body: []byte("now")}, dueIn(2, "b <b>"), dueIn(5, "e"), dueIn(4, "d"))
	p.open("queues")
	p.sees("main thead", "Delayed")
	p.click(firstCell, "q")
	p.lists(listedBodies, "now")
	p.click("main button", "Purge")
	p.sees("dialog", "1 ready and 5 delayed at the moment")
	p.click("dialog button", "Cancel")

	p.click(".segments button", "Delayed 5")
	p.lists(listedBodies, "a", "b <b>", "c", "d", "e")
	p.sees("aside", "Due")
	p.click(".messages input", "Select message 3")
	p.click("main button", "Release 1 selected")
	p.sees("dialog", "This takes 1 ticked message")
	p.submit("Released 1 message.")
	p.lists(listedBodies, "a", "b <b>", "d", "e")

	p.click("main button", "Copy all")
	p.fill("queue", "other")
	p.submit("Copied 4 messages.")
	p.fill("contains", "<b>")
	p.click("main button", "Search")
	p.lists(listedBodies, "b <b>")
	p.click("main button", "Release all that match")
	p.sees("dialog", "1 of the 4 delayed messages")
	p.submit("Released 1 message.")
	p.sees("main", "No delayed message matches")
	p.click("main button", "Purge delayed")
	p.sees("dialog", "(3 at the moment), whatever is selected or searched for")
	p.submit("Purged 3 delayed messages.")
	p.expectDepths(ch, map[string]int{"q": 3, "other": 0})

	p.visit("queue?name=other&show=delayed")
	p.lists(listedBodies, "a", "b <b>", "d", "e")
	p.click("main button", "Release all")
	p.sees("dialog", "all of the 4 delayed messages")
	p.submit("Released 4 messages.")
	p.expectDepths(ch, map[string]int{"other": 4})
}

func TestAQueueShowsItsRetriesAndWhatIsWrongWithIt(t *testing.T) {
	p := newPage(t)
	ch := p.broker.Channel()
	p.declareQueue(ch, "q", amqp.Table{
		"x-delayed-retry-type": "all", "x-delayed-retry-min": 3_600_000, "x-delayed-retry-max": 86_400_000, "x-delayed-retry-backoff": "exponential",
		"x-delivery-limit": 7, "x-consumer-timeout": 20, "x-deduplication-window": 600_000, "x-dead-letter-exchange": "<dlx>",
	})
	// A consumer stays timed out only while its queue has another.
	for priority := range 2 {
		_, err := ch.Consume("q", "", false, false, false, false, amqp.Table{"x-priority": priority})
		testenv.Must(t, err)
	}
	job := amqp.Publishing{MessageId: "a", Body: []byte("job")}
	p.publish(ch, "q", job, job)
	p.open("queue?name=q&show=delayed")
	p.lists(listedBodies, "1 attemptjob")
	p.sees("main .notice", "dead-letter exchange <dlx> does not exist")
	p.sees("[aria-label=Settings]", "waits 1 h, then twice as long each time, up to 1 day", "At most 8", "20 ms · 1 message taken back",
		"By message id, for 10 min", "1 duplicate dropped")
	p.sees("[aria-label=Consumers] tbody tr", "timed out", "20 ms")
	p.click("nav a", "Queues")
	p.sees("main tbody tr", "dead-letter exchange missing")
}

func TestThePluginsExchangesAreDeclaredAndARouteShowsWaitsAndDuplicates(t *testing.T) {
	p := newPage(t)
	ch := p.broker.Channel()
	p.open("exchanges")
	p.click("main button", "Declare an exchange")
	p.fill("name", "once")
	p.choose("type", "x-message-deduplication")
	p.fill("cacheSize", "50")
	p.submit("Declared the exchange once.")
	p.sees("[aria-label=Settings]", "x-cache-size50")
	p.click("nav a", "Exchanges")
	p.click("main button", "Declare an exchange")
	p.fill("name", "later")
	p.choose("type", "x-delayed-message")
	p.choose("delayedType", "fanout")
	p.submit("Declared the exchange later.")
	p.sees("[aria-label=Settings]", `x-delayed-type"fanout"`)

	for queue, arguments := range map[string]amqp.Table{"plain": nil, "strict": {"x-deduplication-window": 600_000}} {
		p.declareQueue(ch, queue, arguments)
		testenv.Must(t, ch.QueueBind(queue, "", "later", false, nil))
	}
	p.publish(ch, "strict", amqp.Publishing{MessageId: "a"})
	p.visit("topology?exchange=later")
	p.fill("headers", "x-delay:=90000")
	p.sees("[aria-label=Route]", "It would wait 90 s in: plain, strict")
	p.fill("id", "a")
	p.sees("[aria-label=Route]", "It would wait 90 s in: plain", "would not be put in: strict")
	p.lists(".graph .queue.lit small span:first-child", "waits 90 s", "duplicate")
}

func TestAnExchangeShowsItsUnroutableKeysToWhoMayReadIt(t *testing.T) {
	p := newPage(t)
	ch := p.broker.Channel()
	p.declareQueue(ch, "payments", nil)
	testenv.Must(t, ch.QueueBind("payments", "payment.#", "amq.topic", false, nil))
	testenv.Must(t, ch.Publish("amq.topic", "payments.<card>", false, false, amqp.Publishing{}))
	p.open("exchange?name=amq.topic")
	const card = "[aria-label='Unroutable messages']"
	p.sees(card, "1 message reached no queue", "payments.<card>", "payment.# → payments", `word 1 is "payments"`)
	p.click(card+" a", "payments.<card>")
	p.sees("[aria-label=Route]", "It reaches no queue")

	p.expected = []string{"/unroutable"}
	p.api.Do(http.MethodPut, "/permissions/%2F/guest", `{"configure": "", "write": "", "read": "^payments$"}`)
	p.visit("exchange?name=amq.topic")
	p.sees(card, "1 message reached no queue", "Their keys are not shown", "read access")
}
