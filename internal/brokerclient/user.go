package brokerclient

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"hash"
	"net/http"
	"slices"
)

// A password hash is base64 of a salt and of the digest of that salt and the password.
const (
	saltSize   = 4
	hashSHA256 = "rabbit_password_hashing_sha256"
	hashSHA512 = "rabbit_password_hashing_sha512"
)

var digests = map[string]func() hash.Hash{hashSHA256: sha256.New, hashSHA512: sha512.New}

// KindUser is the Kind of a User.
const KindUser Kind = "user"

func init() { registerCollection[User](KindUser, "users", "") }

// User is an account on a broker.
type User struct {
	Name   string   `json:"name"`
	Tags   []string `json:"tags,omitempty"`
	Limits Limits   `json:"limits,omitempty"`

	// Password is known only of a user that is asked for. It never leaves the process: the broker gets a hash.
	Password         string `json:"-"`
	PasswordHash     string `json:"password_hash,omitempty"`
	HashingAlgorithm string `json:"hashing_algorithm,omitempty"`
}

// Key implements Object.
func (u User) Key() Key { return UserKey(u.Name) }

// HasPassword reports whether this is the user's password.
func (u User) HasPassword(password string) bool {
	if u.Password != "" {
		return subtle.ConstantTimeCompare([]byte(u.Password), []byte(password)) == 1
	}
	stored, err := base64.StdEncoding.DecodeString(u.PasswordHash)
	digest := digests[u.HashingAlgorithm]
	if err != nil || digest == nil || len(stored) < saltSize {
		return false
	}
	return subtle.ConstantTimeCompare(stored, saltedHash(digest(), stored[:saltSize], password)) == 1
}

func saltedHash(digest hash.Hash, salt []byte, password string) []byte {
	digest.Write(salt)
	digest.Write([]byte(password))
	return digest.Sum(slices.Clone(salt))
}

func (u User) create(ctx context.Context, c *Client) error {
	if u.Password != "" {
		salt := make([]byte, saltSize)
		rand.Read(salt)
		u.PasswordHash = base64.StdEncoding.EncodeToString(saltedHash(sha256.New(), salt, u.Password))
		u.HashingAlgorithm = hashSHA256
	}
	body := map[string]any{"password_hash": u.PasswordHash, "hashing_algorithm": u.HashingAlgorithm, "tags": append([]string{}, u.Tags...)}
	if err := c.send(ctx, http.MethodPut, path("users", u.Name), body); err != nil {
		return err
	}
	return c.setLimits(ctx, path("user-limits", u.Name), u.Limits)
}

func (u User) remove(ctx context.Context, c *Client) error {
	return c.send(ctx, http.MethodDelete, path("users", u.Name), nil)
}
