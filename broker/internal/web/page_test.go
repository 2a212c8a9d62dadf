package web_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/internal/testenv"
)

const (
	litNodes  = ".graph .node.lit strong"
	firstCell = "main tbody td:first-child a"
)

func (p *page) declareQueue(ch *amqp.Channel, name string, arguments amqp.Table) {
	p.t.Helper()
	_, err := ch.QueueDeclare(name, true, false, false, false, arguments)
	testenv.Must(p.t, err)
}

func (p *page) publish(ch *amqp.Channel, queue string, messages ...amqp.Publishing) {
	p.t.Helper()
	for _, message := range messages {
		testenv.Must(p.t, ch.Publish("", queue, false, false, message))
	}
	p.depth(ch, queue) // a round trip, after which they have arrived
}

func (p *page) depth(ch *amqp.Channel, queue string) int {
	p.t.Helper()
	state, err := ch.QueueDeclarePassive(queue, true, false, false, false, nil)
	testenv.Must(p.t, err)
	return state.Messages
}

func (p *page) expectDepths(ch *amqp.Channel, want map[string]int) {
	p.t.Helper()
	for queue, messages := range want {
		if got := p.depth(ch, queue); got != messages {
			p.t.Errorf("%s has %d messages, want %d", queue, got, messages)
		}
	}
}

func TestALoginOutlastsAReloadWithoutAStoredPassword(t *testing.T) {
	p := newPage(t)
	p.expected = []string{"status of 401"}
	p.api.Do(http.MethodPut, "/users/zo%C3%AB", `{"password": "pä:ss", "tags": "administrator"}`)
	p.do(chromedp.Navigate("http://" + p.broker.Addr("http")))
	p.logIn("zoë", "wrong")
	p.sees(".login", "does not accept")
	p.logIn("zoë", "pä:ss")
	p.sees("main", "Overview", "Message rates", "Replicas", "no alarm")
	p.until("only a ticket is stored", `!localStorage.length && !document.cookie && sessionStorage.length === 1 && sessionStorage.ticket.startsWith("Ticket ")`)

	var copied string
	testenv.Must(t, json.Unmarshal(p.until("the ticket is read", `sessionStorage.ticket`), &copied))
	statusOfCopy := func() int {
		request := p.api.Request(http.MethodGet, "/whoami", "")
		request.Header.Set("Authorization", copied)
		status, _ := brokertest.Send(t, request)
		return status
	}

	p.do(chromedp.Reload())
	p.sees("main", "Overview")
	before := statusOfCopy()
	p.click("header button", "Log out zoë")
	p.sees(".login")
	p.until("the ticket is gone", `!sessionStorage.length`)
	if after := statusOfCopy(); before != http.StatusOK || after != http.StatusUnauthorized {
		t.Errorf("a copy of the ticket gave %d before the logout, and %d after it", before, after)
	}

	p.logIn("zoë", "pä:ss")
	p.sees("main", "Overview")
	p.api.Do(http.MethodPut, "/users/zo%C3%AB", `{"password": "changed", "tags": "administrator"}`)
	p.click("nav a", "Queues")
	p.sees(".login")
}

func TestATenantBehindAProxyThatLogsItInSeesNoFormAndEveryView(t *testing.T) {
	p := newPage(t)
	p.api.Do(http.MethodPut, "/vhosts/ns.shop", "")
	p.api.Do(http.MethodPut, "/queues/ns.shop/orders", `{"durable": true}`)
	p.api.Do(http.MethodPost, "/bindings/ns.shop/e/amq.topic/q/orders", `{"routing_key": "order.#"}`)
	p.api.AddUser("shop.app", "management", "ns.shop")
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "http", Host: p.broker.Addr("http")})
		r.Out.SetBasicAuth("shop.app", "shop.app")
	}})
	t.Cleanup(proxy.Close)

	p.do(chromedp.Navigate(proxy.URL))
	p.sees("main", "Overview", "Replicas")
	p.sees("header", "shop.app")
	p.lists("header option", "ns.shop")
	p.lists("header button", "Theme")
	for _, view := range [][2]string{
		{"topology?exchange=amq.topic&key=order.paid", "orders"}, {"queues", "orders"}, {"exchanges", "amq.topic"}, {"exchange?name=amq.topic", "order.#"},
		{"bindings", "order.#"}, {"connections", "Connections"}, {"consumers", "Consumers"}, {"queue?name=orders", "No message is ready"},
	} {
		p.visit(view[0])
		p.sees("main", view[1])
		p.lists(".banners .notice")
	}
	p.click("main button", "Publish")
	p.fill("body", "through the proxy")
	p.submit("Published")
	p.sees("[aria-label=Message]", "through the proxy")
	p.until("nothing is stored", `!sessionStorage.length`)
}

func TestThePageHasOnlyItsUsersPermissions(t *testing.T) {
	p := newPage(t)
	p.expected = []string{"status of 401"}
	p.api.Do(http.MethodPut, "/vhosts/shop", "")
	p.api.Do(http.MethodPut, "/queues/shop/orders", `{"durable": true}`)
	p.api.AddUser("viewer", "management")
	p.api.Do(http.MethodPut, "/permissions/shop/viewer", `{"configure": "", "write": "", "read": ""}`)
	p.do(chromedp.Navigate("http://" + p.broker.Addr("http")))
	p.logIn("viewer", "viewer")
	p.sees("main", "Overview", "Replicas")
	p.lists("header option", "shop")
	p.visit("queue?vhost=shop&name=orders")
	p.sees(".browser .notice", "refused")
	p.click("main button", "Delete")
	p.isRefused("refused")
	p.visit("queues?vhost=%2F")
	p.sees(".banners", "The broker refused")
}

func TestDeclareBindPublishPurgeAndDelete(t *testing.T) {
	p := newPage(t)
	p.expected = []string{"status of 409", "status of 404"} // a refresh may cross a delete
	p.open("exchanges")
	p.click("main button", "Declare an exchange")
	p.fill("name", "logs")
	p.choose("type", "topic")
	p.submit("Declared the exchange logs")

	p.click("nav a", "Queues")
	p.click("main button", "Declare a queue")
	p.fill("name", "errors")
	p.fill("arguments", "x-max-length:=nine")
	p.isRefused("is not JSON")
	p.fill("arguments", "x-max-length:=9\nowner=7")
	p.submit("Declared the queue errors")
	p.lists("[aria-label=Settings] code", `"7"`, "9")
	p.click("main button", "Add a binding")
	p.fill("source", "logs")
	p.fill("key", "*.error")
	p.submit("Bound errors to logs")

	p.click("[aria-label=Bindings] a", "logs")
	p.sees("h1", "logs")
	p.click("main button", "Publish")
	p.fill("key", "disk.info")
	p.fill("body", "full")
	p.fill("headers", "id:=9007199254740993")
	p.isRefused("reached no queue")
	p.fill("key", "disk.error")
	p.submit("Published")

	p.click("[aria-label=Bindings] a", "errors")
	p.sees("[aria-label=Message]", "full", "disk.error", "9007199254740993")
	p.click("main button", "Delete")
	p.isRefused("was not deleted")
	p.press(kb.Escape)
	p.click("main button", "Purge")
	p.submit("Purged errors")
	p.sees(".browser", "No message is ready")
	p.click("main button", "Unbind")
	p.submit("Unbound errors from logs")
	p.sees("[aria-label=Bindings]", "Nothing is bound")
	p.click("main button", "Delete")
	p.submit("Deleted the queue errors")
	p.sees("main", "no queues yet")

	p.visit("exchange?name=logs")
	p.click("main button", "Delete")
	p.submit("Deleted the exchange logs")
	if status, _ := p.api.Call(http.MethodGet, "/exchanges/%2F/logs", ""); status != http.StatusNotFound {
		t.Errorf("the deleted exchange gives %d", status)
	}
}

func TestHostileNamesAndBodiesStayTextInEveryView(t *testing.T) {
	const hostile = `"'><img src=x onerror=alert(1)>/../%2F?a=b&c#d+`
	p := newPage(t)
	p.api.Do(http.MethodPut, brokertest.Path("vhosts", hostile), "")
	conn, err := amqp.DialConfig(p.broker.URL("guest", "guest", "/"), amqp.Config{Vhost: hostile, Properties: amqp.Table{"connection_name": hostile}})
	testenv.Must(t, err)
	defer conn.Close()
	ch, err := conn.Channel()
	testenv.Must(t, err)
	testenv.Must(t, ch.ExchangeDeclare(hostile, "topic", true, false, false, false, nil))
	for _, name := range []string{hostile, "__proto__", "pay\u202egnp", ".", "contents"} {
		p.declareQueue(ch, name, amqp.Table{hostile: hostile})
	}
	testenv.Must(t, ch.QueueBind(hostile, hostile, hostile, false, amqp.Table{hostile: hostile}))
	p.publish(ch, hostile, amqp.Publishing{Body: []byte(hostile), Type: hostile, Headers: amqp.Table{hostile: hostile}})
	_, err = ch.Consume("__proto__", hostile, false, false, false, false, nil)
	testenv.Must(t, err)

	name := url.QueryEscape(hostile)
	p.open("queues?vhost=" + name)
	p.sees(firstCell, `pay\u202egnp`)
	for _, view := range []struct{ address, selector string }{
		{"overview?", "td a"}, {"topology?exchange=" + name + "&key=" + name, ".label.lit"}, {"queues?", "td a"}, {"queue?name=" + name, "pre"},
		{"exchanges?", "td a"}, {"exchange?name=" + name, "h1"}, {"connections?", "td"}, {"consumers?", "td"}, {"bindings?", "code"},
	} {
		p.visit(view.address + "&vhost=" + name)
		p.sees("main "+view.selector, hostile)
		p.lists("main img")
	}
	p.click("main button", "Unbind")
	p.submit(hostile)
	p.sees("main", "no bindings yet")

	// To a browser, the path that purges "." is the one that deletes "contents".
	p.visit("queue?name=.&vhost=" + name)
	p.sees(".banners", "cannot address")
	p.lists("main .heading button")
}

func TestAConnectionIsFoundFromItsConsumerAndClosed(t *testing.T) {
	p := newPage(t)
	ch := p.broker.Channel()
	closed := ch.NotifyClose(make(chan *amqp.Error, 1))
	p.broker.Dial()
	p.declareQueue(ch, "work", nil)
	_, err := ch.Consume("work", "worker-1", false, false, false, false, nil)
	testenv.Must(t, err)

	p.open("consumers")
	p.sees("tbody tr", "work", "worker-1", "manually")
	p.click("td a", "127.0.0.1")
	p.lists("td button", "Close")
	p.click("td button", "Close")
	p.submit("Closed the connection")
	if reason := testenv.Receive(t, closed); reason.Code != amqp.ConnectionForced {
		t.Errorf("the client got %v", reason)
	}
}

func TestWhatTheOperatorManagesIsMarked(t *testing.T) {
	p := newPage(t)
	p.api.Do(http.MethodPut, "/queues/%2F/orders", `{"durable": true}`)
	p.api.Do(http.MethodPut, "/queues/%2F/scratch", `{"durable": true}`)
	p.api.Do(http.MethodPut, "/warren/marks/shop", `{"objects": [{"kind": "queue", "vhost": "/", "name": "orders", "managed_by": "Queue shop/orders"}]}`)
	p.open("topology")
	p.lists(".graph strong:has(.mark)", "orders")
	p.click("nav a", "Queues")
	p.lists("td:has(.managed) a", "orders")
	p.click("td a", "orders")
	p.click("main button", "Delete")
	p.sees("dialog", "Managed by Queue shop/orders")
}

func TestAnAlarmAndALostBrokerAreAnnounced(t *testing.T) {
	p := newPage(t, func(c *broker.Config) { c.DiskFreeLimit = 1 << 60 })
	p.expected = []string{"status of 503", "net::ERR_"}
	p.open("overview")
	p.sees(".banners", "publishers are blocked", "disk")
	p.lists(".banners strong", "Alarm: ")
	p.lists("main .badge.bad", "blocked", "alarm")
	p.broker.Config.HTTP = ""
	p.broker.RestartWithoutHandover()
	p.sees(".banners", "does not answer")
	p.click("header button", "Log out guest")
	p.sees(".toasts", "still logged in")
}

func TestTheKeyboardAloneWillDoAndKeepsItsPlaceInARefresh(t *testing.T) {
	p := newPage(t)
	p.open("queues")
	p.sees("main", "no queues yet")
	p.press(kb.Tab + kb.Enter + "jobs" + kb.Enter)
	p.sees("h1", "jobs")
	p.api.Do(http.MethodPut, "/queues/%2F/other", `{"durable": true}`)
	p.visit("topology")
	p.sees(".graph", "other")
	p.press("/" + kb.Backspace + "jobs") // unlike a real key, this slash is typed even though the page takes it
	p.lists(".graph .node strong", "(default)", "jobs")
	for range 8 { // past the route's four fields, its two buttons and the exchange
		p.press(kb.Tab)
	}
	p.press(kb.Enter)
	p.sees("aside", "Open the queue")
	p.publish(p.broker.Channel(), "jobs", amqp.Publishing{})
	p.sees(":focus[aria-pressed=true]", "jobs", "1 ready")
}

func TestBothThemesAreReadable(t *testing.T) {
	p := newPage(t)
	p.open("overview")
	// The least contrast between a colour of text and a background, as WCAG defines it, and whether the page is dark.
	const measure = `(() => {
		const luminance = (name) => {
			document.body.style.outlineColor = "var(--" + name + ")";
			const [r, g, b] = getComputedStyle(document.body).outlineColor.match(/\d+/g).map((v) => ((v / 255 + 0.055) / 1.055) ** 2.4);
			return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
		};
		const [texts, grounds] = [["text", "muted", "accent", "warn", "bad", "managed"], ["page", "surface", "sunken"]].map((names) => names.map(luminance));
		return {dark: grounds[0] < 0.5, contrast: Math.min(...texts.flatMap((a) => grounds.map((b) => Math.max(a / b, b / a))))};
	})()`
	expect := func(dark bool) {
		t.Helper()
		var got struct {
			Dark     bool
			Contrast float64
		}
		testenv.Must(t, json.Unmarshal(p.until("it is measured", measure), &got))
		if got.Dark != dark || got.Contrast < 4.5 {
			t.Errorf("got %+v, want dark %v and a contrast of 4.5", got, dark)
		}
	}
	p.prefer("dark")
	expect(true)
	p.click("header button", "Theme")
	expect(false)
}

func (p *page) prefer(scheme string) {
	_, err := chromedp.Call(p.window, emulation.SetEmulatedMedia,
		emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
	testenv.Must(p.t, err)
}
