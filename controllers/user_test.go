package controllers_test

import (
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestUserYieldsASecretWhoseURIWorks(t *testing.T) {
	w := newWorld(t)
	permission := w.create("Permission", "p", "userReference: {name: app}, permissions: {configure: ^mine}").is("WaitingForDependency", `User "app"`)
	user := w.create("User", "app", "tags: [management], limits: {connections: 3}").ready()
	permission.ready()
	secret := w.readSecret(user.field("status", "binding", "name").(string))
	w.expect("Secret", []string{"rabbitmq", w.amqpProxy.address, w.namespace + ".app"}, []string{secret["type"], secret["host"] + ":" + secret["port"], secret["username"]})
	w.expect("password in the resource or its Events", false, strings.Contains(fmt.Sprint(user.read(), user.hasEvent("Normal Created").events()), secret["password"]))

	conn := must(amqp.Dial(secret["uri"]))
	defer conn.Close()
	must(must(conn.Channel()).QueueDeclare("mine", true, false, false, false, nil))
	w.expect("declared in the User's vhost", true, w.has("queues", "mine"))
	_, err := must(conn.Channel()).QueueDeclare("theirs", true, false, false, false, nil)
	w.expect("refused outside its rights", true, err != nil)

	permission.delete().gone()
	w.expect("rights left", false, w.has("permissions", secret["username"]))
	user.delete().gone()
	w.expect("user left", false, w.get("users/%s", secret["username"]) != nil)
}

func TestImportedPasswordAndNameAreFollowedAndTheRightsMove(t *testing.T) {
	w := newWorld(t)
	first, second, awkward := w.unique("first"), w.unique("second/ü"), "p@ss:w/rd+ %#?"
	user := w.create("User", "app", "importCredentialsSecret: {name: login}").is("WaitingForDependency", `Secret "login"`)
	w.secret("login", "user", first)
	user.is("Rejected", "username")
	w.secret("login", "username", first+"\n", "password", "one\r\n")
	permission := w.create("Permission", "p", "userReference: {name: app}, permissions: {read: '.*'}").ready()
	w.expect("first password works", true, w.canLogIn(first, "one"))

	w.secret("login", "username", first, "password", awkward)
	w.await("password in the Secret", awkward, func() any { return w.readSecret("app-user-credentials")["password"] })
	user.hasEvent("Normal Updated", "password")
	w.expect("old and new password work", "false true", fmt.Sprint(w.canLogIn(first, "one"), w.canLogIn(first, awkward)))

	w.secret("login", "username", second, "password", awkward)
	w.await("new user can log in", true, func() any { return w.canLogIn(second, awkward) })
	permission.ready()
	w.expect("old user left", false, w.get("users/%s", first) != nil)
	check(must(amqp.Dial(w.readSecret("app-user-credentials")["uri"])).Close())
}

func TestGeneratedSecretIsFollowedAndRestored(t *testing.T) {
	w := newWorld(t)
	name := w.namespace + ".app"
	w.create("User", "app", "")
	w.create("Permission", "p", "user: %s, permissions: {}", name).ready()
	w.deleteSecret("app-user-credentials")
	w.await("a new Secret works", true, func() any { return w.canLogIn(name, w.readSecret("app-user-credentials")["password"]) })

	w.patch(w.kubernetes("v1", "Secret", "app-user-credentials"), "stringData: {password: chosen}")
	w.await("uri has the chosen password", true, func() any { return strings.Contains(w.readSecret("app-user-credentials")["uri"], ":chosen@") })
	w.expect("the chosen password works", true, w.canLogIn(name, "chosen"))
}

func TestPasswordEditedInTheMiddleOfAReconcileIsNotOverwritten(t *testing.T) {
	w := newWorld(t)
	user := w.create("User", "app", "").ready()
	edit := sync.OnceFunc(func() {
		w.patch(w.kubernetes("v1", "Secret", "app-user-credentials"), "stringData: {password: chosen}")
	})
	// The finalizer is put back between the reading of the Secret and its writing.
	apiWrites.refuse.Store(w.namespace, func(line string) bool {
		if strings.HasSuffix(line, "/users/app") {
			edit()
		}
		return false
	})
	w.patch(user.read(), "metadata: {finalizers: null}")
	w.await("uri has the chosen password", true, func() any { return strings.Contains(w.readSecret("app-user-credentials")["uri"], ":chosen@") })
}

func TestUserDoesNotOverwriteSomebodyElsesSecret(t *testing.T) {
	w := newWorld(t)
	w.secret("app-user-credentials", "precious", "data")
	user := w.create("User", "app", "").is("Conflict", "app-user-credentials")
	w.expect("Secret", "map[precious:data]", w.readSecret("app-user-credentials"))
	w.deleteSecret("app-user-credentials")
	user.ready()
}

func TestUserIsAdoptedIfItsPasswordIsKnown(t *testing.T) {
	w := newWorld(t)
	w.put(`{"password": "known", "tags": "management"}`, "users/%s", w.unique("app"))
	w.secret("login", "username", w.unique("app"), "password", "known")
	w.create("User", "app", "importCredentialsSecret: {name: login}, tags: [management]").ready().hasEvent("Normal Adopted")
}

func TestImportedHashIsThePasswordAndAnEmptyOneIsNone(t *testing.T) {
	w := newWorld(t)
	name, sum := w.unique("app"), sha512.Sum512([]byte("salthashed"))
	hash := base64.StdEncoding.EncodeToString(append([]byte("salt"), sum[:]...))
	w.secret("login", "username", name, "passwordHash", hash[:28])
	user := w.create("User", "app", "importCredentialsSecret: {name: login}").is("Rejected", "passwordHash", "SHA-512")
	w.secret("login", "username", name, "passwordHash", hash+"\n")
	w.create("Permission", "p", "userReference: {name: app}, permissions: {}").ready()
	w.expect("the hashed password works", true, w.canLogIn(name, "hashed"))
	w.expect("uri", "amqp://"+name+"@"+w.amqpProxy.address+"/"+w.vhost, w.readSecret("app-user-credentials")["uri"])
	w.put(`{"password": "changed", "tags": ""}`, "users/%s", name)
	stored := func() any { return w.get("users/%s", name)["password_hash"] }
	w.await("the hash after a change", hash, stored)

	w.secret("login", "username", name, "passwordHash", hash, "password", "hashed")
	w.await("a password that fits is passed on", "hashed", func() any { return w.readSecret("app-user-credentials")["password"] })
	w.secret("login", "username", name, "passwordHash", "", "password", "placeholder")
	user.is("Ready", "is not used").hasEvent("Normal Updated", "password")
	w.await("the hash with no password", "", stored)
	w.put(`{"password": "changed", "tags": ""}`, "users/%s", name)
	w.await("the hash after a password was set", "", stored)

	told := fmt.Sprint(user.read(), user.events())
	w.expect("a secret in the resource or its Events", false, strings.Contains(told, hash[:20]) || strings.Contains(told, "placeholder"))
}

func TestOnlyTheBrokersNamespaceAdoptsAUserThatHasNoPassword(t *testing.T) {
	platform, team, _ := newTeams(t)
	name := platform.unique("device")
	platform.put(`{"password_hash": "", "tags": ""}`, "users/%s", name)
	team.secret("login", "username", name, "passwordHash", "")
	team.create("User", "app", "importCredentialsSecret: {name: login}").is("NotAllowed", "without its password").delete().gone()
	platform.secret("login", "username", name, "passwordHash", "")
	platform.create("User", "app", "importCredentialsSecret: {name: login}").ready().hasEvent("Normal Adopted")
	team.secret("login", "username", team.unique("device"), "passwordHash", "")
	team.create("User", "own", "importCredentialsSecret: {name: login}").ready()
}

func TestPermissionNamesAllThatIsMissing(t *testing.T) {
	w := newWorld(t).in("nowhere")
	w.create("Permission", "by-name", "user: nobody, permissions: {}").is("WaitingForDependency", `vhost "nowhere"`, `user "nobody"`)
	w.create("Permission", "by-reference", "userReference: {name: nobody}, permissions: {}").is("WaitingForDependency", `vhost "nowhere"`, `User "nobody"`)
}
