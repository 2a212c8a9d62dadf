package auth

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"fmt"
	"hash"
)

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
