package web_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/internal/testenv"
)

var stopBrowser = func() {}

// sharedBrowser starts the one Chromium that all tests open their windows in.
var sharedBrowser = sync.OnceValues(func() (context.Context, error) {
	program, err := exec.LookPath("chromium")
	if err != nil {
		return nil, err
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU,
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	browser, closeBrowser := chromedp.NewContext(allocator)
	stopBrowser = func() { closeBrowser(); stop() }
	return browser, chromedp.Do(browser)
})

func TestMain(m *testing.M) {
	defer func() { stopBrowser() }()
	m.Run()
}

// page is a browser window on a broker of its own. Anything on its console fails the test: an
// exception, a breach of the content security policy, or a failed request that was not expected.
type page struct {
	t      *testing.T
	window context.Context
	broker *brokertest.Broker
	api    brokertest.API
	// expected has parts of the console lines that the test provokes.
	expected []string
}

func newPage(t *testing.T, options ...func(*broker.Config)) *page {
	if _, err := exec.LookPath("chromium"); err != nil && os.Getenv("CI") == "" {
		t.Skip("chromium is not on PATH")
	}
	browser, err := sharedBrowser()
	testenv.Must(t, err)
	p := &page{t: t, broker: brokertest.Start(t, options...)}
	p.api = p.broker.API()
	var closeWindow context.CancelFunc
	p.window, closeWindow = chromedp.NewContext(browser, chromedp.WithNewWindow(true))
	p.do(chromedp.EmulateViewport(1440, 900))

	var lines []string
	var reading sync.WaitGroup
	console := chromedp.Console(p.window)
	reading.Go(func() {
		for message, err := range console {
			if err == nil && message.Type != chromedp.ConsoleDebug {
				lines = append(lines, message.Text+" at "+message.URL)
			}
		}
	})
	t.Cleanup(func() {
		closeWindow()
		reading.Wait()
		p.checkConsole(lines)
	})
	return p
}

func (p *page) checkConsole(lines []string) {
	for _, line := range lines {
		// Each load asks whether a proxy has logged the page in.
		expected := strings.Contains(line, "status of 401") && strings.HasSuffix(line, "/api/whoami")
		for _, part := range p.expected {
			expected = expected || strings.Contains(line, part)
		}
		if !expected {
			p.t.Errorf("on the console: %s", line)
		}
	}
}

func (p *page) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	testenv.Must(p.t, chromedp.Do(p.window, steps...))
}

// open loads the page at a view, and logs guest in.
func (p *page) open(view string) {
	p.t.Helper()
	p.do(chromedp.Navigate("http://" + p.broker.Addr("http") + "/#/" + view))
	p.logIn("guest", "guest")
	p.sees("header", "Log out guest")
}

func (p *page) logIn(username, password string) {
	p.t.Helper()
	p.fill("username", username)
	p.fill("password", password)
	p.press(kb.Enter)
}

// visit goes to a view without loading the page again.
func (p *page) visit(view string) {
	p.t.Helper()
	p.until("the view is left", `document.querySelector("main").replaceChildren(), location.hash = %s`, "#/"+view)
}

// until evaluates a script, whose %s stand for the arguments, until its value is truthy.
func (p *page) until(what, script string, arguments ...any) (value json.RawMessage) {
	p.t.Helper()
	for i, argument := range arguments {
		text, err := json.Marshal(argument)
		testenv.Must(p.t, err)
		arguments[i] = text
	}
	script = "JSON.stringify((" + fmt.Sprintf(script, arguments...) + ") || null)"
	ctx, cancel := context.WithTimeout(context.Background(), testenv.Timeout)
	defer cancel()
	err := testenv.Poll(ctx, func() error {
		text, err := chromedp.Run(p.window, chromedp.Evaluate[string](script))
		if value = json.RawMessage(text); err == nil && text == "null" {
			return errors.New("it is still false")
		}
		return err
	})
	if err != nil {
		shown, _ := chromedp.Run(p.window, chromedp.Evaluate[string]("document.body.innerText"))
		p.t.Fatalf("gave up waiting until %s (%v). The page shows:\n%.3000s", what, err, shown)
	}
	return value
}

// sees waits for an element that has all the texts in it.
func (p *page) sees(selector string, texts ...string) {
	p.t.Helper()
	p.until(fmt.Sprintf("%s has %q", selector, texts),
		`[...document.querySelectorAll(%s)].some((e) => %s.every((text) => e.textContent.includes(text)))`, selector, append([]string{}, texts...))
}

// lists waits until the elements' texts are exactly these.
func (p *page) lists(selector string, texts ...string) {
	p.t.Helper()
	p.until(fmt.Sprintf("%s are %q", selector, texts),
		`JSON.stringify([...document.querySelectorAll(%s)].map((e) => e.textContent)) === JSON.stringify(%s)`, selector, append([]string{}, texts...))
}

// click clicks the first element with this text or label, once nothing covers it. It aims and clicks
// in one turn of the page, since a refresh may move the element at any other time.
func (p *page) click(selector, text string) {
	p.t.Helper()
	p.until(fmt.Sprintf("%s %q can be clicked", selector, text), `(() => {
		const target = [...document.querySelectorAll(%s)].find((e) => (e.ariaLabel ?? e.textContent).includes(%s));
		target.scrollIntoView({block: "nearest", inline: "nearest"});
		const box = target.getBoundingClientRect(), clientX = box.x + box.width / 2, clientY = box.y + box.height / 2;
		const hit = document.elementFromPoint(clientX, clientY);
		if (!target.contains(hit) || target.disabled) return false;
		target.focus();
		hit.dispatchEvent(new MouseEvent("click", {bubbles: true, cancelable: true, detail: 1, clientX, clientY}));
		return true;
	})()`, selector, text)
}

// control finds a form control, in the dialog if one is open.
const control = `(document.querySelector("dialog") ?? document).querySelector(":is(input, textarea, select)[name=" + %s + "]")`

// fill types over what a control holds.
func (p *page) fill(name, text string) {
	p.t.Helper()
	p.until(name+" has the focus", `((e) => (e.focus(), e.select(), e === document.activeElement))(`+control+`)`, name)
	_, err := chromedp.Call(p.window, input.InsertText, input.InsertTextParams{Text: text})
	testenv.Must(p.t, err)
}

func (p *page) choose(name, value string) {
	p.t.Helper()
	p.until(name+" offers "+value, `((e, value) => (e.value = value, e.value === value && e.dispatchEvent(new Event("change"))))(`+control+`, %s)`, name, value)
}

func (p *page) press(keys string) {
	p.t.Helper()
	p.do(chromedp.KeyEvent(keys))
}

// submit goes ahead with the open dialog, and waits for the report of its success.
func (p *page) submit(report string) {
	p.t.Helper()
	p.click("dialog button:not([type])", "")
	p.lists("dialog")
	p.sees(".toasts", report)
}

// isRefused goes ahead with the open dialog, and waits for the reason why it stays open.
func (p *page) isRefused(reason string) {
	p.t.Helper()
	p.click("dialog button:not([type])", "")
	p.sees("dialog [role=alert]", reason)
}
