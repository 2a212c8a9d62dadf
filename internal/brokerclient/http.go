package brokerclient

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// maxReply is the most bytes read of one reply: a list of some 300,000 objects.
const maxReply = 64 << 20

var (
	errLongReply    = fmt.Errorf("a reply reached the limit of %d MiB", maxReply>>20)
	errForeignReply = errors.New("the reply is not that of a management API")
)

// path joins the segments of a route under /api. Each stays one segment, whatever it holds.
func path(segments ...string) string {
	var joined strings.Builder
	for _, segment := range segments {
		joined.WriteByte('/')
		if segment == "." || segment == ".." {
			joined.WriteString(strings.Repeat("%2E", len(segment)))
		} else {
			joined.WriteString(strings.ReplaceAll(url.QueryEscape(segment), "+", "%20"))
		}
	}
	return joined.String()
}

func (c *Client) get(ctx context.Context, route string, reply any) error {
	return c.call(ctx, callTimeout, http.MethodGet, route, nil, reply)
}

func (c *Client) send(ctx context.Context, method, route string, body any) error {
	return c.call(ctx, callTimeout, method, route, body, nil)
}

func (c *Client) checkRoute(route string) error {
	// RabbitMQ resolves these segments even when they are escaped, and would act on another object.
	if strings.Contains(route, "/%2E") && !c.Info.IsWarren() {
		return &RefusedError{c.Info.Product + ` cannot be asked about the names "." and "..": choose another`}
	}
	return nil
}

// roundTrip sends a request, and has read take the response within the same time limit.
func (c *Client) roundTrip(ctx context.Context, timeout time.Duration, method, route string, body any, read func(*http.Response) error) error {
	digest := noteReply(ctx, route)
	if err := c.checkRoute(route); err != nil {
		return err
	}
	ctx, cancel := c.withTimeout(ctx, timeout)
	defer cancel()
	request, err := c.request(ctx, method, route, body)
	if err != nil {
		return err
	}
	response, err := c.do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	digest.follow(response)
	return read(response)
}

func (c *Client) call(ctx context.Context, timeout time.Duration, method, route string, body, reply any) error {
	return c.roundTrip(ctx, timeout, method, route, body, func(response *http.Response) error { return readReply(response, reply) })
}

func readReply(response *http.Response, reply any) error {
	text, err := io.ReadAll(io.LimitReader(response.Body, maxReply))
	switch {
	case err != nil:
		return noAnswer("HTTP", err)
	case len(text) == maxReply:
		return noAnswer("HTTP", errLongReply)
	case response.StatusCode >= http.StatusMultipleChoices:
		return httpFailure(response.StatusCode, text)
	case reply != nil && json.Unmarshal(text, reply) != nil:
		return noAnswer("HTTP", errForeignReply)
	}
	return nil
}

// getEach gets a list, and hands on each item as it arrives, so that a long one is never in memory twice.
func getEach[T any](ctx context.Context, c *Client, route string, take func(T)) error {
	return c.roundTrip(ctx, listTimeout, http.MethodGet, route, nil, func(response *http.Response) error {
		if response.StatusCode >= http.StatusMultipleChoices {
			return readReply(response, nil)
		}
		body := &io.LimitedReader{R: response.Body, N: maxReply}
		err := decodeEach(json.NewDecoder(body), take)
		switch {
		case err == nil:
			return nil
		case body.N == 0:
			err = errLongReply
		case errors.As(err, new(*json.SyntaxError)), errors.As(err, new(*json.UnmarshalTypeError)):
			err = errForeignReply
		}
		return noAnswer("HTTP", err)
	})
}

// decodeEach reads an array, and on to the end of the text.
func decodeEach[T any](decoder *json.Decoder, take func(T)) error {
	if opening, err := decoder.Token(); opening != json.Delim('[') {
		return cmp.Or(err, errForeignReply)
	}
	for decoder.More() {
		var item T
		if err := decoder.Decode(&item); err != nil {
			return err
		}
		take(item)
	}
	if _, err := decoder.Token(); err != nil {
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return cmp.Or(err, errForeignReply)
	}
	return nil
}

func (c *Client) request(ctx context.Context, method, route string, body any) (*http.Request, error) {
	text, encoded := body.(json.RawMessage)
	if body != nil && !encoded {
		var err error
		if text, err = json.Marshal(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.location.Management.String()+"/api"+route, bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	return request, nil
}

// do adds the login to a request and sends it. It follows no redirect, which could take the login elsewhere.
func (c *Client) do(request *http.Request) (*http.Response, error) {
	password, _ := c.location.managementUser.Password()
	request.SetBasicAuth(c.location.managementUser.Username(), password)
	response, err := cmp.Or(c.location.Via, c.http.Transport).RoundTrip(request)
	if err != nil {
		return nil, noAnswer("HTTP", err)
	}
	return response, nil
}

// RoundTrip sends a request of the web page's, with the client's login. Of its URL only the path and the query count.
func (c *Client) RoundTrip(request *http.Request) (*http.Response, error) {
	target, err := url.Parse(c.location.Management.String() + request.URL.RequestURI())
	if err != nil {
		return nil, err
	}
	request = request.Clone(request.Context())
	request.URL, request.Host = target, ""
	return c.do(request)
}

func httpFailure(status int, text []byte) error {
	var reply struct {
		Error  string    `json:"error"`
		Reason any       `json:"reason"`
		Queues []Backlog `json:"queues"`
	}
	// A proxy's page is not JSON, and leaves only the status to go by.
	_ = json.Unmarshal(text, &reply)
	reason, _ := reply.Reason.(string)
	if terms, isList := reply.Reason.([]any); isList && len(terms) > 0 {
		reason = fmt.Sprint(terms[0]) // an Erlang term, of which only the first part is words
	}
	switch {
	case status == http.StatusNotFound:
		return ErrNotFound
	case status == http.StatusUnauthorized:
		return &NoAnswerError{ErrLogin}
	case reply.Error == "not_drained":
		return &InUseError{reply.Queues}
	case reason != "" && status < http.StatusInternalServerError:
		return &RefusedError{strings.TrimSpace(reason)}
	}
	failure := noAnswer("HTTP", fmt.Errorf("status %d %s", status, http.StatusText(status)))
	if reply.Error == "unavailable" {
		return &UnavailableError{reason, failure}
	}
	return failure
}
