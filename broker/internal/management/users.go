package management

import (
	"cmp"
	"encoding/base64"
	"slices"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/engine"
)

// userDefinition is a user as it is listed, made, exported and imported.
type userDefinition struct {
	Name             string   `json:"name"`
	Password         *string  `json:"password,omitempty"`
	PasswordHash     string   `json:"password_hash"`
	HashingAlgorithm string   `json:"hashing_algorithm"`
	Tags             tagList  `json:"tags"`
	Limits           limitSet `json:"limits"`
}

func defineUser(listed **auth.User) userDefinition {
	u := *listed
	d := userDefinition{Name: u.Name, PasswordHash: base64.StdEncoding.EncodeToString(u.PasswordHash),
		HashingAlgorithm: cmp.Or(u.HashingAlgorithm, auth.HashSHA256), Tags: u.Tags, Limits: limitSet(u.Limits)}
	if d.Limits == nil {
		d.Limits = limitSet{}
	}
	return d
}

// spec gives a user who cannot log in by password if there is neither a password nor a hash.
func (d *userDefinition) spec() (auth.User, error) {
	user := auth.User{Name: d.Name, Tags: d.Tags, Limits: catalog.Limits(d.Limits), HashingAlgorithm: cmp.Or(d.HashingAlgorithm, auth.HashSHA256)}
	var err error
	if user.PasswordHash, err = base64.StdEncoding.DecodeString(d.PasswordHash); err != nil {
		return user, badRequest("password_hash is not base64")
	}
	if d.Password != nil && *d.Password != "" {
		if d.PasswordHash != "" {
			return user, badRequest("give password or password_hash, not both")
		}
		user.SetPassword(*d.Password)
	}
	return user, nil
}

func (r *request) whoami() (any, error) {
	return map[string]any{"name": r.user.Name, "tags": tagList(r.user.Tags), "is_internal_user": true}, nil
}

func (r *request) hashPassword() (any, error) {
	var user auth.User
	user.SetPassword(r.parameters["password"])
	return object{"ok": base64.StdEncoding.EncodeToString(user.PasswordHash)}, nil
}

func (r *request) listUsers() (any, error) { return mapSlice(r.Engine.Users(), defineUser), nil }

func (r *request) listUsersWithoutPermissions() (any, error) {
	permissions, err := r.permissions()
	permitted := map[string]bool{}
	for _, p := range permissions {
		permitted[p.User] = true
	}
	return mapSlice(slices.DeleteFunc(r.Engine.Users(), func(u *auth.User) bool { return permitted[u.Name] }), defineUser), err
}

func (r *request) getUser() (any, error) {
	user, err := r.Engine.User(r.parameters["user"])
	if err != nil {
		return nil, err
	}
	return defineUser(&user), nil
}

func (r *request) putUser() (any, error) {
	var body userDefinition
	if err := r.decode(&body, "tags"); err != nil {
		return nil, err
	}
	wanted, err := body.spec()
	if err != nil {
		return nil, err
	}
	return putResult(r.Engine.PutUser(r.user.Name, r.parameters["user"], func(user *auth.User, _ bool) error {
		user.Update(wanted)
		return nil
	}))
}

func (r *request) deleteUser() (any, error) {
	return nil, r.Engine.DeleteUser(r.user.Name, r.parameters["user"])
}

func (r *request) deleteUsers() (any, error) {
	var body struct {
		Users []string `json:"users"`
	}
	if err := r.decode(&body, "users"); err != nil {
		return nil, err
	}
	for _, name := range body.Users {
		if err := r.Engine.DeleteUser(r.user.Name, name); err != nil && engine.KindOf(err) != engine.NotFound {
			return nil, err
		}
	}
	return nil, r.Engine.Sync() // a user that it did not find may have been deleted a moment ago
}
