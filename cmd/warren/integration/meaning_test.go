package integration_test

import (
	"context"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/cmd/warren/internal/cli"
	"github.com/warrenmq/warren/internal/testenv"
)

type object = map[string]any

// generator writes a definitions file as a person might, leaving out whatever has a default.
type generator struct {
	*rand.Rand
	// prefix starts the name of each vhost and user, since other tests use the same RabbitMQ.
	prefix string
	file   map[string][]object
}

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// some adds about one in three of the optional fields to an object.
func (g *generator) some(into, optional object) object {
	for _, key := range slices.Sorted(maps.Keys(optional)) {
		if g.IntN(3) == 0 {
			into[key] = optional[key]
		}
	}
	return into
}

func (g *generator) add(section string, o object) { g.file[section] = append(g.file[section], o) }

func (g *generator) generate() []byte {
	g.file = map[string][]object{}
	salt := []byte("salt")
	short, long := sha256.Sum256(append(salt, "right"...)), sha512.Sum512(append(salt, "right"...))
	for i, password := range []object{
		{"password": "right"}, {"password_hash": ""}, {},
		{"password_hash": base64.StdEncoding.EncodeToString(append(salt, short[:]...))},
		{"password_hash": base64.StdEncoding.EncodeToString(append(salt, long[:]...)), "hashing_algorithm": "rabbit_password_hashing_sha512"},
	} {
		password["name"], password["tags"] = fmt.Sprint(g.prefix, "user ", i), pick[any](g, "management", []string{"management", "policymaker"})
		g.add("users", g.some(password, object{"limits": object{"max-connections": 7}}))
	}
	for _, queueType := range []string{"classic", "quorum"} {
		vhost := g.prefix + queueType
		g.add("vhosts", object{"name": vhost, "metadata": g.some(object{"default_queue_type": queueType}, object{"tags": []string{"eu"}})})
		g.add("parameters", object{"vhost": vhost, "component": "vhost-limits", "name": "limits", "value": object{"max-queues": 100 + g.IntN(9)}})
		g.addRights(vhost)
		g.addPolicies(vhost)
		g.addRouting(vhost, queueType)
	}
	text, _ := json.Marshal(g.file)
	return text
}

func (g *generator) addRights(vhost string) {
	pattern := func() string { return pick(g, "", ".*", `^a\.`, `^{username}\.`, `^(?!amq\.)`) }
	for _, user := range g.file["users"] {
		g.add("permissions", object{"vhost": vhost, "user": user["name"], "configure": pattern(), "write": pattern(), "read": pattern()})
		for _, exchange := range []string{"amq.topic", "a.1"}[:g.IntN(3)] {
			g.add("topic_permissions", object{"vhost": vhost, "user": user["name"], "exchange": exchange, "write": pattern(), "read": pattern()})
		}
	}
}

// addPolicies gives no two the same priority, since RabbitMQ does not say which of those wins.
func (g *generator) addPolicies(vhost string) {
	g.add("policies", object{"vhost": vhost, "name": "rest", "pattern": ".*", "definition": object{"message-ttl": 60000}})
	for priority := 1; priority <= 8; priority++ {
		choices := []object{{"max-length": 5}, {"delivery-limit": 3}, {"queue-mode": "lazy"}, {"alternate-exchange": "amq.fanout"}, {"dead-letter-exchange": "a.0"}}
		choices = append(choices, object{"max-age": "1D"}, object{"stream-filter-size-bytes": 32}, object{"queue-version": 2}, object{"expires": 600000})
		definition := g.some(pick(g, choices...), object{"max-length-bytes": 1000 * priority})
		g.add("policies", g.some(
			object{"vhost": vhost, "name": fmt.Sprint("p", priority), "pattern": pick(g, `^a\.`, `^b\.`, "0$", "1$", "[23]$"), "priority": priority, "definition": definition},
			object{"apply-to": pick(g, "queues", "exchanges", "classic_queues", "quorum_queues", "streams", "all")}))
	}
	for priority := range 3 {
		definition := pick(g, object{"max-length": 2 + 4*priority}, object{"message-ttl": 30000 << priority}, object{"delivery-limit": 2, "max-length": 9})
		g.add("parameters", object{"vhost": vhost, "component": "operator_policy", "name": fmt.Sprint("p", priority), "value": object{
			"pattern": pick(g, "", `^a\.`, "[12]$"), "priority": priority, "definition": definition, "apply-to": pick(g, "queues", "all", "classic_queues"),
		}})
	}
}

func (g *generator) addRouting(vhost, defaultType string) {
	for i := range 8 {
		name := fmt.Sprint(string("ab"[i%2]), ".", i/2)
		g.add("exchanges", g.some(
			object{"vhost": vhost, "name": name, "type": pick(g, "direct", "topic", "fanout", "headers"), "arguments": g.some(object{}, object{"alternate-exchange": "amq.direct"})},
			object{"durable": g.IntN(2) == 0, "internal": true}))
		args := g.some(object{}, object{"x-max-length": 4, "x-message-ttl": 45000, "x-dead-letter-exchange": "b.0", "x-queue-type": pick(g, "classic", "quorum")})
		if i%3 == 2 {
			args = g.some(object{"x-queue-type": "stream"}, object{"x-max-age": "36h", "x-max-length-bytes": 5 << 20, "x-stream-max-segment-size-bytes": 1 << 20})
		}
		optional := object{"durable": true, "auto_delete": false}
		if queueType := args["x-queue-type"]; queueType == "classic" || queueType == nil && defaultType == "classic" {
			optional = object{"durable": g.IntN(2) == 0, "auto_delete": true}
		}
		g.add("queues", g.some(object{"vhost": vhost, "name": name, "arguments": args}, optional))
		g.add("bindings", object{
			"vhost": vhost, "source": name, "destination": pick(g, "a.0", name), "destination_type": pick(g, "queue", "exchange"),
			"routing_key": pick(g, "", "k.#"), "arguments": g.some(object{}, object{"size": 3}),
		})
	}
}

// call gives the status of a request to the management API, and decodes a reply if one is wanted.
func (s server) call(t *testing.T, method, route string, reply any, login ...string) int {
	request, err := http.NewRequestWithContext(context.WithoutCancel(t.Context()), method, s.http+"/api/"+route, nil)
	must(t, err)
	if login != nil {
		request.SetBasicAuth(login[0], login[1])
	}
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	if reply != nil {
		must(t, json.NewDecoder(response.Body).Decode(reply))
	}
	return response.StatusCode
}

// settings describes, in sorted lines, all that is in effect in the vhosts and for the users with a prefix.
// It shares no code with the command.
func (s server) settings(t *testing.T, prefix string) (lines []string) {
	for route, fields := range map[string]string{
		"vhosts":            "name default_queue_type tags",
		"vhost-limits":      "vhost value",
		"users":             "name tags limits",
		"permissions":       "vhost user configure write read",
		"topic-permissions": "vhost user exchange write read",
		"exchanges":         "vhost name type durable auto_delete internal arguments policy",
		"queues":            "vhost name type durable auto_delete arguments policy operator_policy effective_policy_definition",
		"bindings":          "vhost source destination destination_type routing_key arguments",
	} {
		var objects []object
		s.call(t, http.MethodGet, route, &objects)
		for _, o := range objects {
			owner, _ := o[strings.Fields(fields)[0]].(string)
			// On purpose, Warren applies no policy to the trace exchange.
			if !strings.HasPrefix(owner, prefix) || o["user"] == "guest" || o["name"] == "" || o["name"] == "amq.rabbitmq.trace" {
				continue
			}
			line := route
			for field := range strings.FieldsSeq(fields) {
				line += fmt.Sprintf(" %s=%s", field, meaningOf(o[field]))
			}
			if route == "users" {
				for _, password := range []string{"right", "", owner} {
					line += fmt.Sprintf(" login(%q)=%d", password, s.call(t, http.MethodGet, "whoami", nil, owner, password))
				}
			}
			lines = append(lines, line)
		}
	}
	slices.Sort(lines)
	return lines
}

// meaningOf prints a value without what changes nothing for a client, and every empty one alike.
func meaningOf(value any) string {
	if table, isTable := value.(object); isTable {
		for _, key := range []string{"x-queue-type", "queue-version"} {
			delete(table, key)
		}
	}
	text := fmt.Sprint(value)
	if slices.Contains([]string{"<nil>", "map[]", "[]"}, text) {
		return ""
	}
	return text
}

// startDev runs warren dev on a file until the test ends.
func startDev(t *testing.T, content []byte) server {
	path := filepath.Join(t.TempDir(), "input.yaml")
	must(t, os.WriteFile(path, content, 0o600))
	events, stdout := io.Pipe()
	var stderr strings.Builder
	ended := make(chan int)
	go func() {
		code := cli.Run(t.Context(), []string{"warren", "dev", "-f", path, "--amqp", "127.0.0.1:0", "--http", "127.0.0.1:0", "-o", "json"}, nil, stdout, &stderr)
		stdout.Close()
		ended <- code
	}()
	t.Cleanup(func() {
		if events.Close(); <-ended != 0 {
			t.Errorf("dev failed:\n%s", &stderr)
		}
	})
	var ready struct{ AMQP, HTTP string }
	for decoder := json.NewDecoder(events); ready.HTTP == ""; {
		must(t, decoder.Decode(&ready))
	}
	return server{ready.AMQP, strings.Replace(ready.HTTP, "//", "//guest:guest@", 1)}
}

func TestAnImportedFileHasTheSameEffectiveSettings(t *testing.T) {
	seeds := []uint64{1, 2}
	if os.Getenv(rabbitVariable) == "" {
		seeds = seeds[:1]
	}
	for _, seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), prefix: fmt.Sprint("meaning ", seed, " ")}
			old, file := oldBroker(t), g.generate()
			t.Cleanup(func() {
				for _, section := range []string{"vhosts", "users"} {
					for _, o := range g.file[section] {
						old.call(t, http.MethodDelete, fmt.Sprint(section, "/", o["name"]), nil)
					}
				}
			})
			old.definitions(t, http.MethodPost, file)

			imported := (&cluster{T: t}).warren("import", "--url", old.http)
			targets := map[string]server{"the file": startDev(t, file), "the manifests of the export": startDev(t, []byte(imported))}
			targets["the broker's own import"] = startWarren(t)
			targets["the broker's own import"].definitions(t, http.MethodPost, file)
			for way, target := range targets {
				target.awaitSettingsOf(t, old, g.prefix, way)
			}
		})
	}
}

// awaitSettingsOf waits because RabbitMQ's listings lag.
func (s server) awaitSettingsOf(t *testing.T, old server, prefix, way string) {
	got := s.settings(t, prefix)
	if len(got) == 0 {
		t.Fatalf("%s gives nothing", way)
	}
	testenv.Await(t, func() error {
		if want := old.settings(t, prefix); !slices.Equal(got, want) {
			return fmt.Errorf("%s gives\n%s\nin the place of\n%s", way, without(got, want), without(want, got))
		}
		return nil
	})
}

func without(lines, others []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) }), "\n")
}
