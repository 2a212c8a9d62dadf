package brokerclient

import (
	"context"
	"errors"
	"sync"
	"time"
)

type attempt struct {
	number int
	client *Client
	stream *eventStream
	err    error
}

// connect returns the first attempt that succeeds, or nil once ctx ends.
func (s *Session) connect(ctx context.Context, ticker *time.Ticker) (*Client, *eventStream) {
	var attempts sync.WaitGroup
	defer attempts.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make(chan attempt)
	started, newestFailed := 0, 0
	start := func() {
		started++
		result := attempt{number: started}
		attempts.Go(func() {
			result.client, result.stream, result.err = s.attempt(ctx)
			select {
			case results <- result:
			case <-ctx.Done():
				if result.err == nil {
					result.client.Close()
				}
			}
		})
	}
	for start(); ; {
		select {
		case <-ctx.Done():
			return nil, nil
		case <-ticker.C:
			ticker.Reset(attemptInterval)
			start()
		case result := <-results:
			if result.err == nil {
				return result.client, result.stream
			}
			if result.number > newestFailed && ctx.Err() == nil {
				newestFailed = result.number
				s.report(Health{Err: result.err})
			}
			if errors.Is(result.err, ErrLogin) {
				ticker.Reset(refusedLoginPause)
			}
		}
	}
}

// attempt only logs in to both ports. Anything dearer, done by overlapping attempts, could keep a slow broker down.
func (s *Session) attempt(ctx context.Context) (*Client, *eventStream, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	client := newClient(s.location, s.options.Dial)
	var stream *eventStream
	err := client.checkAccount(ctx)
	if err == nil {
		stream, err = client.dialEventStream(ctx)
	}
	if err != nil {
		client.Close()
		return nil, nil, err
	}
	return client, stream, nil
}
