package web_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

// unwell stands between the page and the broker, and makes the broker seem to hang or to be down.
type unwell struct {
	url string
	// down makes it answer as a proxy does that reaches no broker. loseAnswerTo does so only after the broker has acted.
	down         atomic.Bool
	loseAnswerTo atomic.Value
	held         atomic.Int64

	mu      sync.Mutex // guards the rest
	hangsOn string
	woken   chan struct{}
}

// openThroughTrouble is open, with such a proxy in between.
func (p *page) openThroughTrouble(view string) *unwell {
	p.expected = append(p.expected, "status of 502")
	u := &unwell{}
	u.loseAnswerTo.Store("none")
	broker := &httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: p.broker.Addr("http")}) },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		u.await(r.URL.Path)
		switch {
		case u.down.Load() && strings.HasPrefix(r.URL.Path, "/api/"):
			w.WriteHeader(http.StatusBadGateway)
		case strings.HasSuffix(r.URL.Path, u.loseAnswerTo.Load().(string)):
			broker.ServeHTTP(httptest.NewRecorder(), r)
			w.WriteHeader(http.StatusBadGateway)
		default:
			broker.ServeHTTP(w, r)
		}
	}))
	p.t.Cleanup(func() { u.wake(); proxy.CloseClientConnections(); proxy.Close() })
	u.url = proxy.URL
	p.do(chromedp.Navigate(proxy.URL + "/#/" + view))
	p.logIn("guest", "guest")
	p.sees("header", "Log out guest", "Updated")
	return u
}

// hang holds back the requests whose path has that in it.
func (u *unwell) hang(part string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.hangsOn, u.woken = part, make(chan struct{})
}

func (u *unwell) wake() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.woken != nil {
		close(u.woken)
	}
	u.woken = nil
}

func (u *unwell) await(path string) {
	u.mu.Lock()
	woken, hangs := u.woken, u.woken != nil && strings.Contains(path, u.hangsOn)
	u.mu.Unlock()
	if hangs {
		u.held.Add(1)
		<-woken
	}
}

func TestAHungBrokerIsShownWithTheAgeOfTheDataAndThePageRecovers(t *testing.T) {
	p := newPage(t)
	ch := p.broker.Channel()
	p.declareQueue(ch, "orders", nil)
	u := p.openThroughTrouble("queue?name=orders")
	p.sees(".browser", "No message is ready")
	u.hang("/api/")
	p.sees(".banners", "does not answer", "What is shown is from", "s ago")
	p.sees("main.stale")
	p.publish(ch, "orders", amqp.Publishing{Body: []byte("meanwhile")})
	u.wake()
	p.sees(".browser", "meanwhile")
	p.lists(".banners .notice")
}

func TestWhileTheBrokerIsDownNoQueueIsShownUnderAnothersAddress(t *testing.T) {
	p := newPage(t)
	ch := p.broker.Channel()
	for _, name := range []string{"first", "second"} {
		p.declareQueue(ch, name, nil)
		p.publish(ch, name, amqp.Publishing{Body: []byte("in " + name)})
	}
	u := p.openThroughTrouble("queue?name=first")
	p.sees(".browser", "in first")
	u.down.Store(true)
	p.click("main button", "Reload")
	p.sees(".browser", "did not answer")
	u.down.Store(false)
	p.sees(".browser", "in first")

	u.down.Store(true)
	p.until("the address changes", `location.hash = "#/queue?vhost=%%2F&name=second"`)
	p.sees(".banners", "does not answer", "nothing to show yet")
	p.until("only the second is named", `document.querySelector("main").innerText.replace(/\s+/g, " ") === "Queue second"`)

	p.do(chromedp.Reload())
	p.sees(".login", "does not answer")
	p.lists("input")
	u.down.Store(false)
	p.sees(".browser", "in second")
	p.lists(".banners .notice")

	p.expected = append(p.expected, "status of 401")
	p.broker.Restart()
	p.sees(".login", "Your login has ended")
}

func TestACancelledPurgeIsNotSentOrIsSaidToBeInDoubt(t *testing.T) {
	p := newPage(t)
	ch := p.broker.Channel()
	p.declareQueue(ch, "orders", nil)
	p.publish(ch, "orders", amqp.Publishing{})
	u := p.openThroughTrouble("queue?name=orders")
	purgeAndCancel := func(hangsOn string) {
		p.click("main button", "Purge")
		p.sees("dialog", "1 ready")
		u.held.Store(0)
		u.hang(hangsOn)
		p.click("dialog button:not([type])", "")
		testenv.Eventually(t, "a request hangs", func() bool { return u.held.Load() > 0 })
		p.click("dialog button", "Cancel")
		p.lists("dialog")
	}
	purgeAndCancel("/whoami")
	u.wake()
	p.click("main button", "Reload")
	p.sees(".browser", "(empty)")
	p.expectDepths(ch, map[string]int{"orders": 1})

	purgeAndCancel("/contents")
	p.sees(".toasts", "Purge orders", "not known yet")
	u.wake()
	p.lists(".toasts .notice", "Purged orders.Dismiss")
}

func TestAnActionWhoseAnswerIsLostIsNotDoneTwice(t *testing.T) {
	p := newPage(t)
	ch := p.broker.Channel()
	p.declareQueue(ch, "orders", nil)
	p.declareQueue(ch, "spare", nil)
	p.publish(ch, "orders", make([]amqp.Publishing, 200)...)
	u := p.openThroughTrouble("queue?name=orders")
	u.loseAnswerTo.Store("/copy")
	p.click("main button", "Copy all")
	p.fill("queue", "spare")
	p.isRefused("More may have been sent")
	u.loseAnswerTo.Store("/publish")
	p.do(chromedp.Reload())
	p.click("main button", "Copy all")
	p.sees("dialog", "An earlier try did not finish")
	p.fill("queue", "spare")
	p.submit("Copied 200 messages.")
	p.expectDepths(ch, map[string]int{"orders": 200, "spare": 200})

	p.click("main button", "Publish")
	p.isRefused("It is not known whether this was done")
	p.lists("dialog button", "Close")
	p.press(kb.Enter)
	p.lists("dialog")
}
