// Package auth decides who a client is and what it may do: users and their passwords, and the
// permissions of a vhost. It takes no lock and knows no connection. The engine keeps the accounts, and asks here.
package auth

import (
	"cmp"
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
