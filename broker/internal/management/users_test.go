package management_test

import (
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/broker/internal/brokertest"
)

func TestUsersLogInWithEitherHash(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	// Base64 of the salt "salt" and of the digest of "salt" and "open sesame".
	for algorithm, hash := range map[string]string{
		"sha256": "c2FsdLvS25LbSYh8fPEA4iTr5tkdkb7THtL+ML69vn+U3jwk",
		"sha512": "c2FsdMNlCgQKzR+1dp/A4alxBqg3uNbbFe3gngCZYpeEWZn3WeelE0+ShN9TSghQTdGoZcAaQQtt4Cx8zABV9RQQJfg=",
	} {
		b.API().Do(http.MethodPut, "/users/u",
			`{"tags": "management", "password_hash": "`+hash+`", "hashing_algorithm": "rabbit_password_hashing_`+algorithm+`"}`)
		run(t, b.APIAs("u", "open sesame"), step{"GET /whoami?columns=name,tags", "", 200, `{"name": "u", "tags": ["management"]}`})
		run(t, b.APIAs("u", "open sesamE"), step{"GET /whoami", "", 401, ""})
		run(t, b.APIAs("u", hash), step{"GET /whoami", "", 401, ""})
	}
	run(t, b.API(),
		step{"PUT /users/u", `{"password": "p"}`, 400, `\"tags\" is missing`},
		step{"PUT /users/u", `{"tags": "", "password_hash": "not base64"}`, 400, "password_hash is not base64"},
		step{"PUT /users/u", `{"tags": "", "password_hash": "AAAAAAAA", "password": "p"}`, 400, "not both"},
		step{"PUT /users/u", `{"tags": "", "password_hash": "AAAAAAAA", "hashing_algorithm": "rabbit_password_hashing_md5"}`, 400, "md5' is not supported"},
		step{"PUT /users/u", `{"tags": "management, extra"}`, 204, ""},
		step{"GET /users/u?columns=tags,password_hash", "", 200, `{"tags": ["management", "extra"], "password_hash": ""}`},
	)
	run(t, b.APIAs("u", ""), step{"GET /whoami", "", 401, ""})
}

func TestFailedLoginsAreLoggedWithoutThePassword(t *testing.T) {
	t.Parallel()
	logFile, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	defer logFile.Close()
	b := brokertest.Start(t, func(c *broker.Config) {
		c.Logger = slog.New(slog.NewTextHandler(logFile, &slog.HandlerOptions{Level: slog.LevelDebug}))
	})
	b.API().Do(http.MethodPut, "/users/u", `{"password": "hunter2-right", "tags": "management"}`)
	b.APIAs("u", "hunter2-right").Do(http.MethodGet, "/whoami", "")
	_, unknown := b.APIAs("nobody", "hunter2-wrong").Call(http.MethodGet, "/whoami", "")
	if _, known := b.APIAs("u", "hunter2-wrong").Call(http.MethodGet, "/whoami", ""); known != unknown {
		t.Errorf("the answer tells whether a user exists: %s, %s", known, unknown)
	}
	if _, err := amqp.Dial(b.URL("u", "hunter2-wrong", "/")); err == nil {
		t.Error("a wrong password was let in")
	}
	must(t, b.Close())
	log, err := os.ReadFile(logFile.Name())
	must(t, err)
	if text := string(log); strings.Contains(text, "hunter2") || strings.Count(text, `msg="login refused" user=u from=127.0.0.1`) != 2 {
		t.Errorf("the log is:\n%s", text)
	}
}

func TestTheConfiguredAdministratorIsResetAtEveryStartAndPassesLimits(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "username"), []byte("root\n"), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "password"), []byte("first\r\n"), 0o600))
	b := brokertest.Start(t, func(c *broker.Config) { c.AdminCredentials = dir })
	run(t, b.API(), step{"GET /whoami", "", 401, ""})
	run(t, b.APIAs("root", "first"),
		step{"PUT /vhost-limits/%2F/max-connections", `{"value": 0}`, 204, ""},
		step{"PUT /users/root", `{"password": "second", "tags": ""}`, 204, ""})
	b.RestartWithoutHandover()
	run(t, b.APIAs("root", "first"), step{"GET /users?columns=name,tags", "", 200, `[{"name": "root", "tags": ["administrator"]}]`})
	b.DialAs("root", "first", "/")
}
