package web_test

import (
	"net/http"
	"testing"

	"github.com/chromedp/chromedp"
)

func TestShovelsAreListedWithWhyTheyDoNotRun(t *testing.T) {
	p := newPage(t)
	p.api.Do(http.MethodPut, "/parameters/shovel/%2F/orders", `{"value": {"src-uri": "amqp://someone:hunter2@`+p.broker.Addr("amqp")+
		`", "src-queue": "<b>old</b>", "dest-uri": "amqp://", "dest-queue": "new"}}`)
	p.do(chromedp.Navigate("http://" + p.broker.Addr("http")))
	p.logIn("guest", "guest")
	p.sees("main", "Overview")
	p.visit("shovels")
	p.sees("tbody tr", "orders", "<b>old</b>", "new", "terminated", "Login was refused")
	p.hides("hunter2")
}
