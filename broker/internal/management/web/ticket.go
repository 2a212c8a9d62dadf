package web

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"net/http"
	"strings"
	"time"
)

const (
	ticketLife   = 12 * time.Hour
	ticketScheme = "Ticket "
	expiryBytes  = 8
)

// tickets lets a login survive a reload without the browser storing a password. A ticket is an
// Authorization header and an expiry, sealed with a key that exists only in this process. It grants
// nothing by itself: the API checks the login inside it on every request.
type tickets struct{ seal cipher.AEAD }

func newTickets() tickets {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // none of these three can fail with such a key
	block, _ := aes.NewCipher(key)
	seal, _ := cipher.NewGCMWithRandomNonce(block)
	return tickets{seal}
}

func (t tickets) issue(authorization string, now time.Time) string {
	content := binary.BigEndian.AppendUint64(nil, uint64(now.Add(ticketLife).Unix()))
	return ticketScheme + base64.RawURLEncoding.EncodeToString(t.seal.Seal(nil, nil, append(content, authorization...), nil))
}

func (t tickets) serve(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(t.issue(r.Header.Get("Authorization"), time.Now())) // fails only if the client has gone
}

// redeem gives the request with the login that its ticket holds or, without a valid one, as it is.
func (t tickets) redeem(r *http.Request, now time.Time) *http.Request {
	ticket, given := strings.CutPrefix(r.Header.Get("Authorization"), ticketScheme)
	if !given {
		return r
	}
	sealed, err := base64.RawURLEncoding.DecodeString(ticket)
	if err != nil {
		return r
	}
	content, err := t.seal.Open(nil, nil, sealed, nil)
	if err != nil || now.Unix() > int64(binary.BigEndian.Uint64(content)) {
		return r
	}
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", string(content[expiryBytes:]))
	return r
}
