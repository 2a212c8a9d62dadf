package brokerclient

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"errors"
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
	// Passwordless asks for a user that no password logs in. Without it, no Password and no PasswordHash leave the password open.
	Passwordless bool `json:"-"`
}

// Key implements Object.
func (u User) Key() Key { return UserKey(u.Name) }

// WithHash gives the user with a hash in the place of its password, or for an empty hash with no password at all.
// The hash's length tells its algorithm. Password stays only if it is the one that was hashed.
func (u User) WithHash(text string) (User, error) {
	password := u.Password
	u.Password, u.PasswordHash, u.HashingAlgorithm, u.Passwordless = "", "", "", text == ""
	if u.Passwordless {
		return u, nil
	}
	stored, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return u, errors.New("is not base64")
	}
	for algorithm, digest := range digests {
		if len(stored) == saltSize+digest().Size() {
			u.PasswordHash, u.HashingAlgorithm = base64.StdEncoding.EncodeToString(stored), algorithm
			if u.HasPassword(password) {
				u.Password = password
			}
			return u, nil
		}
	}
	return u, errors.New("is not a salted SHA-256 or SHA-512 hash")
}

// LeavesPasswordOpen reports whether the user says nothing of its password.
func (u User) LeavesPasswordOpen() bool {
	return u.Password == "" && u.PasswordHash == "" && !u.Passwordless
}

// HasPasswordOf reports whether the user has the password that another asks for, as far as that can be told.
func (u User) HasPasswordOf(wanted User) bool {
	switch {
	case wanted.Passwordless:
		return u.Password == "" && u.PasswordHash == ""
	case wanted.Password != "":
		return u.HasPassword(wanted.Password)
	case wanted.PasswordHash == "":
		return true
	case u.Password != "":
		return wanted.HasPassword(u.Password)
	default:
		return u.HashingAlgorithm == wanted.HashingAlgorithm && subtle.ConstantTimeCompare([]byte(u.PasswordHash), []byte(wanted.PasswordHash)) == 1
	}
}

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
	if u.Password != "" && u.PasswordHash == "" {
		salt := make([]byte, saltSize)
		rand.Read(salt)
		u.PasswordHash = base64.StdEncoding.EncodeToString(saltedHash(sha256.New(), salt, u.Password))
	}
	u.HashingAlgorithm = cmp.Or(u.HashingAlgorithm, hashSHA256)
	body := map[string]any{"password_hash": u.PasswordHash, "hashing_algorithm": u.HashingAlgorithm, "tags": append([]string{}, u.Tags...)}
	if err := c.send(ctx, http.MethodPut, path("users", u.Name), body); err != nil {
		return err
	}
	return c.setLimits(ctx, path("user-limits", u.Name), u.Limits)
}

func (u User) remove(ctx context.Context, c *Client) error {
	return c.send(ctx, http.MethodDelete, path("users", u.Name), nil)
}
