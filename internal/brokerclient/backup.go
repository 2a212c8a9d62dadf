package brokerclient

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

const (
	backupExtension = "backup"
	// stallTimeout is how long a backup, a restore or a tail may move nothing. As a whole they have no time limit.
	stallTimeout = 2 * time.Minute
)

// Backup passes the stream of a backup to read.
func (c *Client) Backup(ctx context.Context, read func(io.Reader) error) error {
	return c.streamBackup(ctx, http.MethodGet, path("warren", "backup"), nil, 0, func(response *http.Response) error {
		if response.StatusCode != http.StatusOK {
			return readReply(response, nil)
		}
		return read(response.Body)
	})
}

// RestoreOptions say what of a backup to restore. An empty Vhost stands for all.
type RestoreOptions struct {
	Vhost   string
	Shovels bool
}

// Restore sends a backup of that size, or of a negative one if it is not known.
func (c *Client) Restore(ctx context.Context, backup io.Reader, size int64, options RestoreOptions, reply any) error {
	query := url.Values{"shovels": {strconv.FormatBool(options.Shovels)}}
	if options.Vhost != "" {
		query.Set("vhost", options.Vhost)
	}
	route := path("warren", "restore") + "?" + query.Encode()
	return c.streamBackup(ctx, http.MethodPost, route, backup, size, func(response *http.Response) error { return readReply(response, reply) })
}

func (c *Client) streamBackup(ctx context.Context, method, route string, body io.Reader, size int64, read func(*http.Response) error) error {
	if !c.Info.has(backupExtension) {
		return &RefusedError{c.Info.Product + " " + c.Info.Version + " has no backups: they need a newer Warren, and warren migrate moves from RabbitMQ"}
	}
	return c.stream(ctx, method, route, body, size, read)
}

func (c *Client) stream(ctx context.Context, method, route string, body io.Reader, size int64, read func(*http.Response) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stalled := time.AfterFunc(stallTimeout, func() { cancel(errTimeout) })
	defer stalled.Stop()
	request, err := c.request(ctx, method, route, nil)
	if err != nil {
		return err
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/octet-stream")
		request.Body, request.GetBody, request.ContentLength = watchedBody{io.NopCloser(body), stalled}, nil, size
	}
	response, err := c.do(request)
	if err == nil {
		defer response.Body.Close()
		response.Body = watchedBody{response.Body, stalled}
		err = read(response)
	}
	if err != nil && errors.Is(context.Cause(ctx), errTimeout) {
		return noAnswer("HTTP", errTimeout)
	}
	return err
}

// watchedBody puts off a timer for as long as it is being read.
type watchedBody struct {
	io.ReadCloser
	stalled *time.Timer
}

func (b watchedBody) Read(into []byte) (int, error) {
	b.stalled.Reset(stallTimeout)
	return b.ReadCloser.Read(into)
}
