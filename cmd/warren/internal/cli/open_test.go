package cli_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warrenmq/warren/cmd/warren/internal/cli"
	"github.com/warrenmq/warren/internal/testenv"
)

// startOpen runs warren open until the test ends, and gives its link.
func startOpen(t *testing.T, args ...string) (link string, out *transcript) {
	t.Helper()
	ctx, stop := context.WithCancel(context.Background())
	out, exit := &transcript{}, make(chan int, 1)
	go func() { exit <- cli.Run(ctx, append([]string{"warren", "open"}, args...), nil, out, out) }()
	t.Cleanup(func() {
		if stop(); <-exit != 0 {
			t.Errorf("open failed:\n%s", out)
		}
	})
	testenv.Eventually(t, "open has printed its link", func() bool { return strings.Contains(out.String(), "Ctrl-C") || len(exit) > 0 })
	link, _, _ = strings.Cut(out.String(), "\n")
	return link, out
}

// tab is a browser, as far as cookies and redirects go.
type tab struct {
	*testing.T
	*http.Client
	// place is where the link has led.
	place *url.URL
}

func newTab(t *testing.T) *tab {
	jar, err := cookiejar.New(nil)
	must(t, err)
	return &tab{T: t, Client: &http.Client{Jar: jar}, place: &url.URL{}}
}

// fetch takes an address relative to the page, and pairs of a header and its value.
func (b *tab) fetch(method, address string, headers ...string) (int, string) {
	b.Helper()
	target, err := b.place.Parse(address)
	must(b.T, err)
	request, err := http.NewRequestWithContext(b.Context(), method, target.String(), nil)
	must(b.T, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := b.Do(request)
	must(b.T, err)
	defer response.Body.Close()
	if b.place.Host == "" {
		b.place = response.Request.URL
	}
	body, err := io.ReadAll(response.Body)
	must(b.T, err)
	return response.StatusCode, string(body)
}

func (b *tab) gets(status int, text, method, address string, headers ...string) {
	b.Helper()
	if got, body := b.fetch(method, address, headers...); got != status || !strings.Contains(body, text) {
		b.Errorf("%s %s %q gave %d %s, want %d with %q", method, address, headers, got, body, status, text)
	}
}

func TestOpenServesThePageLoggedIn(t *testing.T) {
	b := startBroker(t)
	b.call(http.MethodPut, "vhosts/shop%20eu", "")
	b.call(http.MethodPut, "users/ann", `{"password": "sesame", "tags": "management"}`)
	b.call(http.MethodPut, "permissions/shop%20eu/ann", `{"configure": ".*", "write": ".*", "read": ".*"}`)
	link, out := startOpen(t, "--url", strings.Replace(b.url, "//", "//ann:sesame@", 1))

	browser := newTab(t)
	browser.gets(http.StatusOK, "<title>Warren</title>", http.MethodGet, link)
	if browser.place.Hostname() != "127.0.0.1" || browser.place.Fragment != "/overview?vhost=shop+eu" {
		t.Errorf("the link leads to %s", browser.place)
	}
	browser.gets(http.StatusOK, "startShell", http.MethodGet, "main.js")
	browser.gets(http.StatusOK, `"name":"ann"`, http.MethodGet, "api/whoami", "Authorization", "Basic Z3Vlc3Q6Z3Vlc3Q=", "X-Warren-Authorization", "Basic Z3Vlc3Q6Z3Vlc3Q=")
	browser.gets(http.StatusCreated, "", http.MethodPut, "api/queues/shop%20eu/a%2Fb", "Origin", "http://"+browser.place.Host, "Sec-Fetch-Site", "same-origin")
	if status, _ := b.call(http.MethodGet, "queues/shop%20eu/a%2Fb", ""); status != http.StatusOK {
		t.Errorf("the queue that the page declared gives %d", status)
	}
	// A ticket would be a login that outlasts the command.
	browser.gets(http.StatusForbidden, "", http.MethodPost, "api/warren/ticket")
	if strings.Contains(out.String(), "sesame") {
		t.Errorf("the password is in:\n%s", out)
	}
}

func TestOpenServesNobodyElse(t *testing.T) {
	link, _ := startOpen(t, "--url", startBroker(t).url)
	root, _, _ := strings.Cut(link, "?")
	for _, address := range []string{root, root + "?token=", root + "?token=guess", root + "api/whoami"} {
		newTab(t).gets(http.StatusForbidden, "Run the command again", http.MethodGet, address)
	}
	newTab(t).gets(http.StatusForbidden, "", http.MethodGet, link, "Host", "rebound.example")

	browser := newTab(t)
	browser.gets(http.StatusOK, "", http.MethodGet, link, "Sec-Fetch-Site", "cross-site")
	newTab(t).gets(http.StatusForbidden, "once", http.MethodGet, link)
	newTab(t).gets(http.StatusForbidden, "", http.MethodGet, browser.place.JoinPath("api", "whoami").String())
	newTab(t).gets(http.StatusForbidden, "", http.MethodGet, browser.place.JoinPath("api", "whoami").String(), "Cookie", "warren-open=guess")
	for _, headers := range [][]string{
		{"Origin", "http://127.0.0.1:1"}, {"Origin", "null"}, {"Sec-Fetch-Site", "same-site"}, {"Sec-Fetch-Site", "cross-site"},
	} {
		browser.gets(http.StatusForbidden, "", http.MethodGet, "api/whoami", headers...)
	}
	if sent := browser.Jar.Cookies(&url.URL{Scheme: "http", Host: "127.0.0.1:1", Path: "/"}); len(sent) > 0 {
		t.Errorf("a server on another port would get %v", sent)
	}
	browser.gets(http.StatusOK, `"name":"guest"`, http.MethodGet, "api/whoami")
}

func TestOpenKeepsTheLinkOutOfTheBrowsersArguments(t *testing.T) {
	dir := t.TempDir()
	program := save(t, dir, "browser", "#!/bin/sh\necho \"$@\" > \"$0.part\" && mv \"$0.part\" \"$0.arguments\"\n")
	must(t, os.Chmod(program, 0o700))
	t.Setenv("BROWSER", program)
	link, _ := startOpen(t, "--url", startBroker(t).url)
	var arguments []byte
	testenv.Eventually(t, "the browser has started", func() bool {
		arguments, _ = os.ReadFile(program + ".arguments")
		return arguments != nil
	})
	file := strings.TrimSpace(string(arguments))
	document, err := os.ReadFile(file)
	must(t, err)
	folder, err := os.Stat(filepath.Dir(file))
	if must(t, err); !strings.Contains(string(document), link) || folder.Mode().Perm() != 0o700 {
		t.Errorf("the browser got %s, in a folder of mode %s, with %s", file, folder.Mode(), document)
	}
}

func TestOpenSaysWhyTheBrokerDoesNotAnswer(t *testing.T) {
	warren(t, "open", "--url", strings.Replace(startBroker(t).url, "//", "//ann:sesame@", 1)).exits(2, `refused the login of user "ann"`)

	browser := newTab(t)
	var link string
	outer := t
	t.Run("while it runs", func(t *testing.T) { link, _ = startOpen(outer, "--url", startBroker(t).url) })
	status, body := browser.fetch(http.MethodGet, link)
	var reply struct{ Reason string }
	if must(t, json.Unmarshal([]byte(body), &reply)); status != http.StatusBadGateway || !strings.HasPrefix(reply.Reason, "HTTP: ") {
		t.Errorf("a broker that has gone gives %d %s", status, body)
	}
}
