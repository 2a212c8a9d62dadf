package brokerclient

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// KindShovel is the Kind of a Shovel.
const KindShovel Kind = "shovel"

// The keys of a shovel's definition that say what it moves, and where to.
const (
	ShovelSrcURI          = "src-uri"
	ShovelSrcQueue        = "src-queue"
	ShovelSrcExchange     = "src-exchange"
	ShovelSrcExchangeKey  = "src-exchange-key"
	ShovelSrcDeleteAfter  = "src-delete-after"
	ShovelDestURI         = "dest-uri"
	ShovelDestQueue       = "dest-queue"
	ShovelDestExchange    = "dest-exchange"
	ShovelDestExchangeKey = "dest-exchange-key"
	ShovelAckMode         = "ack-mode"
)

// The states of a shovel. One that is terminated is tried again after its reconnect delay.
const (
	ShovelStarting   = "starting"
	ShovelRunning    = "running"
	ShovelTerminated = "terminated"
)

// ShovelBlocked is the Flow of a shovel whose destination takes nothing.
const ShovelBlocked = "blocked"

// ShovelAuthorityKeys are the keys, Warren's own, with the PEM text of those who may sign a remote end's certificate.
var ShovelAuthorityKeys = []string{"src-cacert", "dest-cacert"}

func init() {
	// A shovel's rate may be worked out here, and then falls as time passes.
	readers[KindShovel] = reader{read: readShovel, list: listShovels, unmarshal: unmarshalShovel, timeBound: true}
}

// Shovel is a dynamic shovel. Client.Create makes or changes one, and Client.Delete removes it.
type Shovel struct {
	Vhost string `json:"vhost"`
	Name  string `json:"name"`
	// Definition has RabbitMQ's keys. Its URIs may hold passwords: show only that of Redacted.
	Definition Table `json:"value"`

	// Status is that of a shovel that was read from a broker.
	Status ShovelStatus `json:"-"`

	redacted bool
}

// ShovelStatus is how a shovel fares.
type ShovelStatus struct {
	// State is empty if the broker does not report on shovels: RabbitMQ needs the plugin rabbitmq_shovel_management.
	State string `json:"state"`
	// Reason says why it does not run, or is blocked. It holds no password.
	Reason string `json:"reason"`
	// Flow is "running", or else "flow" or "blocked" while the destination holds it back.
	Flow string `json:"blocked_status"`
	// Forwarded counts the messages since it last started. Older RabbitMQs give none.
	Forwarded *int64 `json:"forwarded"`
	// Rate is in messages a second. RabbitMQ gives none, so the client works it out from its own earlier calls.
	Rate *float64 `json:"rate"`
}

// ShovelKey identifies a shovel.
func ShovelKey(vhost, name string) Key { return Key{Kind: KindShovel, Vhost: vhost, Name: name} }

// Key implements Object.
func (s Shovel) Key() Key { return ShovelKey(s.Vhost, s.Name) }

// URIs gives those under ShovelSrcURI or ShovelDestURI, where there may be one or a list.
func (s Shovel) URIs(key string) (uris []string) {
	list, isList := s.Definition[key].([]any)
	if !isList {
		list = []any{s.Definition[key]}
	}
	for _, item := range list {
		if uri, isText := item.(string); isText {
			uris = append(uris, uri)
		}
	}
	return uris
}

// WithURIs gives the shovel with these under ShovelSrcURI or ShovelDestURI. With none, the key is left out.
func (s Shovel) WithURIs(key string, uris ...string) Shovel {
	definition := Table{}
	maps.Copy(definition, s.Definition)
	switch len(uris) {
	case 0:
		delete(definition, key)
	case 1:
		definition[key] = uris[0]
	default:
		list := make([]any, len(uris))
		for i, uri := range uris {
			list[i] = uri
		}
		definition[key] = list
	}
	s.Definition = definition
	return s
}

// Redacted gives the shovel with nothing of its connections but where they lead.
func (s Shovel) Redacted() Shovel {
	for _, key := range []string{ShovelSrcURI, ShovelDestURI} {
		uris := s.URIs(key)
		for i, uri := range uris {
			uris[i] = RedactURI(uri)
		}
		s = s.WithURIs(key, uris...)
	}
	for _, key := range ShovelAuthorityKeys {
		delete(s.Definition, key)
	}
	s.redacted = true
	return s
}

// IsRedacted reports whether the shovel comes from Redacted or from a record, so that its accounts are not known.
func (s Shovel) IsRedacted() bool { return s.redacted }

// withoutSecrets makes a broker's words fit to show. RabbitMQ quotes a URI that it refuses, whole and in parts.
func (s Shovel) withoutSecrets(text string) string {
	if strings.Contains(text, "not a valid URI") {
		return "one of its URIs is not valid: check the escapes, and the parameters after the ?"
	}
	uris := slices.Concat(s.URIs(ShovelSrcURI), s.URIs(ShovelDestURI))
	for _, uri := range uris {
		if uri != "" {
			text = strings.ReplaceAll(text, uri, RedactURI(uri))
		}
	}
	for _, uri := range uris {
		for _, password := range passwordsIn(uri) {
			text = strings.ReplaceAll(text, password, "***")
		}
	}
	return strings.Join(strings.Fields(text), " ")
}

func (s Shovel) path() string { return path("parameters", "shovel", s.Vhost, s.Name) }

func (s Shovel) create(ctx context.Context, c *Client) error {
	// A local end acts with the rights of the account that makes the shovel.
	for _, uri := range slices.Concat(s.URIs(ShovelSrcURI), s.URIs(ShovelDestURI)) {
		if vhost, local := LocalVhost(uri); local {
			if err := c.admitSelf(ctx, vhost, c.location.managementUser.Username()); err != nil {
				return err
			}
		}
	}
	err := c.send(ctx, http.MethodPut, s.path(), s)
	refused, isRefused := errors.AsType[*RefusedError](err)
	switch {
	case !isRefused:
		return err
	case strings.Contains(refused.Reason, "component shovel not found"):
		return &RefusedError{c.Info.Product + " has no shovels: enable the plugins rabbitmq_shovel and rabbitmq_shovel_management"}
	default:
		return &RefusedError{s.withoutSecrets(refused.Reason)}
	}
}

func (s Shovel) remove(ctx context.Context, c *Client) error {
	return c.send(ctx, http.MethodDelete, s.path(), nil)
}

// Shovel gives one shovel with its status, or ErrNotFound. One with a src-delete-after removes itself when it is done.
func (c *Client) Shovel(ctx context.Context, vhost, name string) (Shovel, error) {
	shovels := []Shovel{{Vhost: vhost, Name: name}}
	if err := c.get(ctx, shovels[0].path(), &shovels[0]); err != nil {
		return Shovel{}, err
	}
	err := c.addStatus(ctx, shovels)
	return shovels[0], err
}

// Shovels gives those of every vhost, with their status.
func (c *Client) Shovels(ctx context.Context) (shovels []Shovel, err error) {
	if err := c.call(ctx, listTimeout, http.MethodGet, path("parameters", "shovel"), nil, &shovels); err != nil || len(shovels) == 0 {
		return nil, ignoreNotFound(err)
	}
	return shovels, c.addStatus(ctx, shovels)
}

func (c *Client) addStatus(ctx context.Context, shovels []Shovel) error {
	var reports []struct {
		Vhost string `json:"vhost"`
		Name  string `json:"name"`
		ShovelStatus
	}
	// Without its plugin RabbitMQ answers 404 here, but a bare 400 on the route of one vhost.
	if err := c.get(ctx, path("shovels"), &reports); err != nil {
		return ignoreNotFound(err)
	}
	statuses := make(map[Key]ShovelStatus, len(reports))
	for _, report := range reports {
		// A node of a RabbitMQ cluster may still report a shovel that has since started on another.
		if key := ShovelKey(report.Vhost, report.Name); statuses[key].State != ShovelRunning {
			statuses[key] = report.ShovelStatus
		}
	}
	c.addRates(statuses)
	for i, shovel := range shovels {
		status := statuses[shovel.Key()]
		switch status.State {
		case "":
			status.State = ShovelStarting
		case "flow":
			status.State, status.Flow = ShovelRunning, status.State
		}
		if unquoted, err := strconv.Unquote(status.Reason); err == nil {
			status.Reason = unquoted // RabbitMQ prints an Erlang string
		}
		status.Reason = shovel.withoutSecrets(status.Reason)
		shovels[i].Status = status
	}
	return nil
}

func unmarshalShovel(text []byte) (Object, error) {
	shovel := Shovel{redacted: true}
	if err := json.Unmarshal(text, &shovel); err != nil {
		return nil, err
	}
	return shovel, nil
}

func readShovel(ctx context.Context, c *Client, key Key) ([]Object, error) {
	shovel, err := c.Shovel(ctx, key.Vhost, key.Name)
	if err != nil {
		return nil, err
	}
	return []Object{shovel}, nil
}

func listShovels(ctx context.Context, c *Client) (objects []Object, err error) {
	shovels, err := c.Shovels(ctx)
	for _, shovel := range shovels {
		objects = append(objects, shovel)
	}
	return objects, err
}
