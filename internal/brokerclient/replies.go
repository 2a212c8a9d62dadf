package brokerclient

import (
	"context"
	"hash/maphash"
	"io"
	"net/http"
)

var digestSeed = maphash.MakeSeed()

// replyDigest tells whether the broker gives the same reply again, and takes no memory for it.
type replyDigest struct {
	route  string
	status int // 0 if there was no reply
	body   maphash.Hash
}

type repliesKey struct{}

// notingReplies has each call that is made with the context add the digest of its reply. They must come one at a time.
func notingReplies(ctx context.Context, replies *[]*replyDigest) context.Context {
	return context.WithValue(ctx, repliesKey{}, replies)
}

// noteReply gives the digest for a call to fill in, or nil if none is wanted.
func noteReply(ctx context.Context, route string) *replyDigest {
	replies, wanted := ctx.Value(repliesKey{}).(*[]*replyDigest)
	if !wanted {
		return nil
	}
	d := &replyDigest{route: route}
	d.body.SetSeed(digestSeed)
	*replies = append(*replies, d)
	return d
}

// follow has what is read of a response go into the digest.
func (d *replyDigest) follow(response *http.Response) {
	if d != nil {
		d.status = response.StatusCode
		response.Body = struct {
			io.Reader
			io.Closer
		}{io.TeeReader(response.Body, &d.body), response.Body}
	}
}

func (d *replyDigest) equal(other *replyDigest) bool {
	return d.status != 0 && d.route == other.route && d.status == other.status && d.body.Sum64() == other.body.Sum64()
}

// repliesAgain reports whether the broker, asked again, gives the same replies.
func (c *Client) repliesAgain(ctx context.Context, replies []*replyDigest) bool {
	for _, before := range replies {
		var now []*replyDigest
		err := c.roundTrip(notingReplies(ctx, &now), listTimeout, http.MethodGet, before.route, nil, func(response *http.Response) error {
			_, err := io.Copy(io.Discard, io.LimitReader(response.Body, maxReply))
			return err
		})
		if err != nil || !now[0].equal(before) {
			return false
		}
	}
	return true
}
