// Package auth decides who a client is and what it may do: users and their passwords, and the
// permissions of a vhost. It takes no lock and knows no connection. The engine keeps the accounts, and asks here.
package auth

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"fmt"
	"hash"
	"slices"

	"github.com/warrenmq/warren/broker/internal/catalog"
)

// The user tags that mean something to the broker.
const (
	TagAdministrator = "administrator"
	TagMonitoring    = "monitoring"
	TagPolicymaker   = "policymaker"
	TagManagement    = "management"
	TagImpersonator  = "impersonator"
)

// ManagementTags has the tags of which a user needs one to see anything over HTTP.
var ManagementTags = []string{TagManagement, TagPolicymaker, TagMonitoring, TagAdministrator}

// User is an account's settings. Once the engine has given one out, it is never changed.
type User struct {
	Name string `json:"name"`
	// PasswordHash is a 4-byte salt and the hash of salt and password. Empty allows no login by password.
	PasswordHash     []byte         `json:"password_hash,omitempty"`
	HashingAlgorithm string         `json:"hashing_algorithm,omitempty"`
	Tags             []string       `json:"tags,omitempty"`
	Limits           catalog.Limits `json:"limits,omitempty"`
}

// Key implements catalog.Record.
func (u User) Key() string { return catalog.KindUser.Key(u.Name) }

// HasTag reports whether the user has any of the tags.
func (u *User) HasTag(tags ...string) bool {
	return slices.ContainsFunc(u.Tags, func(tag string) bool { return slices.Contains(tags, tag) })
}

// SeesEveryVhost reports whether the user may watch all tenants.
func (u *User) SeesEveryVhost() bool { return u.HasTag(TagAdministrator, TagMonitoring) }

// Validate says why the user could not be stored.
func (u *User) Validate() error {
	return cmp.Or(catalog.CheckRequiredName("user name", u.Name), u.validateHash(), u.Limits.Validate(catalog.LimitConnections, catalog.LimitChannels))
}

// Update takes the wanted password and tags, and adds the wanted limits.
func (u *User) Update(wanted User) {
	u.PasswordHash, u.HashingAlgorithm, u.Tags = wanted.PasswordHash, wanted.HashingAlgorithm, wanted.Tags
	u.Limits = u.Limits.With(wanted.Limits)
}

// The password hashing algorithms, under RabbitMQ's names.
const (
	HashSHA256 = "rabbit_password_hashing_sha256"
	HashSHA512 = "rabbit_password_hashing_sha512"
)

const saltBytes = 4

var hashes = map[string]func() hash.Hash{HashSHA256: sha256.New, HashSHA512: sha512.New}

// Nobody is checked in place of an unknown user, so that a refusal takes as long either way.
var Nobody = User{HashingAlgorithm: HashSHA256, PasswordHash: make([]byte, saltBytes+sha256.Size)}

// SetPassword gives the user a password, unless it has that one already.
func (u *User) SetPassword(password string) {
	if u.HasPassword(password) {
		return
	}
	salt := make([]byte, saltBytes)
	_, _ = rand.Read(salt) // never fails
	if hashes[u.HashingAlgorithm] == nil {
		u.HashingAlgorithm = HashSHA256
	}
	u.PasswordHash = saltedHash(hashes[u.HashingAlgorithm](), salt, password)
}

// HasPassword checks a password, in constant time.
func (u *User) HasPassword(password string) bool {
	newHash := hashes[u.HashingAlgorithm]
	if newHash == nil || len(u.PasswordHash) < saltBytes || password == "" {
		return false
	}
	return subtle.ConstantTimeCompare(u.PasswordHash, saltedHash(newHash(), u.PasswordHash[:saltBytes], password)) == 1
}

func saltedHash(h hash.Hash, salt []byte, password string) []byte {
	h.Write(salt)
	h.Write([]byte(password))
	return h.Sum(salt[:saltBytes:saltBytes])
}

func (u *User) validateHash() error {
	if len(u.PasswordHash) > 0 && hashes[u.HashingAlgorithm] == nil {
		return fmt.Errorf("the hashing algorithm '%s' is not supported; use %s or %s",
			u.HashingAlgorithm, HashSHA256, HashSHA512)
	}
	return nil
}
