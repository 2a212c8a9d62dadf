package topology

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
)

// maxShovelURIs is how many URIs one end may have, and maxShovelURIBytes how long they may be together.
const (
	maxShovelURIs     = 16
	maxShovelURIBytes = 16 << 10
)

const onConfirm = "on-confirm"

var (
	// ShovelURIKeys are the keys of a definition that a Shovel takes from its Secret.
	ShovelURIKeys = []string{brokerclient.ShovelSrcURI, brokerclient.ShovelDestURI}

	// olderShovelKeys leads from each to the key that has replaced it.
	olderShovelKeys = map[string]string{
		"prefetch-count": "src-prefetch-count", "delete-after": brokerclient.ShovelSrcDeleteAfter, "add-forward-headers": "dest-add-forward-headers",
		"add-timestamp-header": "dest-add-timestamp-header", "publish-properties": "dest-publish-properties",
	}
	// shovelDefaults has the values that say no more than leaving the key out.
	shovelDefaults = map[string][]any{
		brokerclient.ShovelAckMode: {onConfirm}, brokerclient.ShovelSrcDeleteAfter: {"never"}, brokerclient.ShovelSrcExchangeKey: {""},
		"src-protocol": {"amqp091", "local"}, "dest-protocol": {"amqp091", "local"},
	}

	capital    = regexp.MustCompile(`[A-Z]`)
	afterDash  = regexp.MustCompile(`-[a-z]`)
	beforeAURI = regexp.MustCompile(`,\s*(amqps?://)`)
)

func shovelKey(field string) string { return strings.ToLower(capital.ReplaceAllString(field, "-$0")) }

// ShovelField gives the field of a Shovel, or the key of its Secret, that stands for a key of the definition.
func ShovelField(key string) string {
	return afterDash.ReplaceAllStringFunc(key, func(pair string) string { return strings.ToUpper(pair[1:]) })
}

// Shovel gives the shovel that a resource asks for. With a uriSecret it has no URIs until ConnectShovel gives it those.
// With an error, it still has its key.
func Shovel(resource *v1beta1.Shovel, vhost string) (brokerclient.Shovel, error) {
	shovel := brokerclient.Shovel{Vhost: vhost, Name: cmp.Or(string(resource.Spec.Name), resource.Name), Definition: brokerclient.Table{}}
	text, err := json.Marshal(resource.Spec.ShovelSettings)
	if err != nil {
		return shovel, err
	}
	fields, err := table("the settings", &runtime.RawExtension{Raw: text})
	for field, value := range fields {
		shovel.Definition[shovelKey(field)] = value
	}
	shovel.Definition = ShovelSettings(shovel)
	// It is spelt out, so that it does not depend on a broker's default.
	shovel.Definition[brokerclient.ShovelAckMode] = cmp.Or(resource.Spec.AckMode, onConfirm)
	if count, notNumber := strconv.ParseInt(shovelText(shovel, brokerclient.ShovelSrcDeleteAfter), 10, 64); notNumber == nil {
		shovel.Definition[brokerclient.ShovelSrcDeleteAfter] = count
	}
	if err = cmp.Or(err, checkShovelProtocols(shovel)); err != nil || resource.Spec.URISecret != nil {
		return shovel, err
	}
	local := brokerclient.LocalURI(vhost)
	return ConnectShovel(shovel, func(key string) string { return map[string]string{"srcUri": local, "destUri": local}[key] })
}

// ConnectShovel gives a shovel its URIs, from the values of a Secret. Its errors repeat nothing of those.
func ConnectShovel(shovel brokerclient.Shovel, secret func(key string) string) (brokerclient.Shovel, error) {
	for _, key := range ShovelURIKeys {
		field := ShovelField(key)
		text := strings.TrimSpace(secret(field))
		if text == "" {
			return shovel, fmt.Errorf("its uriSecret has no %s: for the Shovel's own vhost, write %s", field, brokerclient.LocalURI(shovel.Vhost))
		}
		// A comma that starts no URI may be part of a password.
		uris := strings.Split(beforeAURI.ReplaceAllString(text, "\n$1"), "\n")
		if len(uris) > maxShovelURIs || len(text) > maxShovelURIBytes {
			return shovel, fmt.Errorf("the %s of its uriSecret is past the limit of %d URIs and %d bytes", field, maxShovelURIs, maxShovelURIBytes)
		}
		for i := range uris {
			uris[i] = strings.TrimSpace(uris[i])
			if err := brokerclient.CheckURI(uris[i]); err != nil {
				return shovel, fmt.Errorf("the %s of its uriSecret %w", field, err)
			}
		}
		shovel = shovel.WithURIs(key, uris...)
		if protocol := strings.TrimSuffix(key, "uri") + "protocol"; shovel.Definition[protocol] != nil && localVhost(shovel, key) != "" {
			return shovel, fmt.Errorf("%s amqp10 needs a uriSecret whose %s names a host", ShovelField(protocol), field)
		}
	}
	for _, key := range brokerclient.ShovelAuthorityKeys {
		if authorities := secret(ShovelField(key)); authorities != "" {
			shovel.Definition[key] = authorities
		}
	}
	return shovel, checkShovelLoop(shovel)
}

// AppliedShovel gives the shovel that a resource has on record. Its URIs say only where they lead.
func AppliedShovel(resource *v1beta1.Shovel) (shovel brokerclient.Shovel, recorded bool) {
	if record := resource.Status.Applied; record != nil {
		object, _ := brokerclient.Unmarshal(brokerclient.KindShovel, record.Object.Raw) // nil with an error
		shovel, recorded = object.(brokerclient.Shovel)
	}
	return shovel, recorded
}

// ShovelSettings gives a definition without its defaults and what a Secret gives, and with today's keys. Definitions that mean
// the same then are the same.
func ShovelSettings(shovel brokerclient.Shovel) brokerclient.Table {
	settings := brokerclient.Table{}
	maps.Copy(settings, shovel.Definition)
	for older, key := range olderShovelKeys {
		if settings[key] == nil {
			settings[key] = settings[older]
		}
		delete(settings, older)
	}
	maps.DeleteFunc(settings, func(key string, value any) bool {
		inSecret := slices.Contains(ShovelURIKeys, key) || slices.Contains(brokerclient.ShovelAuthorityKeys, key)
		return inSecret || value == nil || value == false || brokerclient.Canonical(value) == "[]" || slices.Contains(shovelDefaults[key], value)
	})
	return settings
}

func shovelText(shovel brokerclient.Shovel, key string) string {
	text, _ := shovel.Definition[key].(string)
	return text
}

// Completes reports whether an object is a shovel that removes itself once it has moved some messages.
func Completes(object brokerclient.Object) bool {
	shovel, isShovel := object.(brokerclient.Shovel)
	return isShovel && ShovelSettings(shovel)[brokerclient.ShovelSrcDeleteAfter] != nil
}

// SameJob reports whether two shovels differ only in what a Secret gives.
func SameJob(a, b brokerclient.Shovel) bool {
	return len(tableDifferences(ShovelSettings(a), ShovelSettings(b))) == 0
}

// SpeaksAMQP10 reports whether either end of a shovel has another protocol than the default.
func SpeaksAMQP10(shovel brokerclient.Shovel) bool {
	settings := ShovelSettings(shovel)
	return settings["src-protocol"] != nil || settings["dest-protocol"] != nil
}

// localVhost gives the vhost of an end that is on the shovel's own broker, or nothing.
func localVhost(shovel brokerclient.Shovel, key string) string {
	uris := shovel.URIs(key)
	if len(uris) != 1 {
		return ""
	}
	vhost, _ := brokerclient.LocalVhost(uris[0])
	return vhost
}

// ShovelEnds gives the queue or the exchange at each end. An end that is not known to be on the shovel's own broker
// has no Vhost. A destination has no Kind if each message goes to the exchange that it came by.
func ShovelEnds(shovel brokerclient.Shovel) (source, destination brokerclient.Key) {
	end := func(uri, queue, exchange string) brokerclient.Key {
		key := brokerclient.Key{Vhost: localVhost(shovel, uri)}
		if name, given := shovel.Definition[queue].(string); given {
			key.Kind, key.Name = brokerclient.KindQueue, name
		} else if name, given := shovel.Definition[exchange].(string); given {
			key.Kind, key.Name = brokerclient.KindExchange, name
		}
		return key
	}
	return end(brokerclient.ShovelSrcURI, brokerclient.ShovelSrcQueue, brokerclient.ShovelSrcExchange),
		end(brokerclient.ShovelDestURI, brokerclient.ShovelDestQueue, brokerclient.ShovelDestExchange)
}

// LocalEnds gives the queues and exchanges that a shovel names on its own broker.
func LocalEnds(shovel brokerclient.Shovel) []brokerclient.Key {
	source, destination := ShovelEnds(shovel)
	return slices.DeleteFunc([]brokerclient.Key{source, destination}, func(end brokerclient.Key) bool { return end.Vhost == "" || end.Name == "" })
}

// checkShovelProtocols refuses the fields that an end's protocol would ignore.
func checkShovelProtocols(shovel brokerclient.Shovel) error {
	onlyFor := map[bool][]string{
		true:  {"address", "properties", "application-properties", "message-annotations"},
		false: {"queue", "queue-args", "exchange", "exchange-key", "consumer-args", "publish-properties"},
	}
	for _, end := range []string{"src", "dest"} {
		amqp10 := shovel.Definition[end+"-protocol"] != nil
		for _, key := range onlyFor[!amqp10] {
			if shovel.Definition[end+"-"+key] != nil {
				return fmt.Errorf("%s does nothing with this %sProtocol: remove one of them", ShovelField(end+"-"+key), end)
			}
		}
		if amqp10 && shovel.Definition[end+"-address"] == nil {
			return fmt.Errorf("%sProtocol amqp10 needs %[1]sAddress", end)
		}
	}
	return nil
}

// validateShovel has what Warren refuses beyond that.
func validateShovel(shovel brokerclient.Shovel) error {
	if SpeaksAMQP10(shovel) {
		return errors.New("srcProtocol and destProtocol can only be amqp091: Warren's shovels do not speak AMQP 1.0")
	}
	if shovel.Definition[brokerclient.ShovelSrcDeleteAfter] == "queue-length" && shovel.Definition[brokerclient.ShovelSrcQueue] == nil {
		return errors.New("srcDeleteAfter can be queue-length only with a srcQueue")
	}
	return nil
}

// checkShovelLoop refuses a shovel that would take each message again, at full speed.
func checkShovelLoop(shovel brokerclient.Shovel) error {
	source, destination := ShovelEnds(shovel)
	if source.Vhost == "" || source.Vhost != destination.Vhost {
		return nil
	}
	key, rekeyed := shovel.Definition[brokerclient.ShovelDestExchangeKey].(string)
	switch {
	case source == destination && !rekeyed,
		source.Kind == brokerclient.KindQueue && destination.Kind == brokerclient.KindExchange && destination.Name == "" && key == source.Name:
		return fmt.Errorf("%s is both its source and its destination: change one", source)
	case destination.Kind == "" && !rekeyed:
		return errors.New("with both ends in one vhost, each message would come back to the source: give destQueue or destExchange")
	}
	return nil
}

func (c *comparison) shovels(current, wanted brokerclient.Shovel) {
	if current.IsRedacted() || wanted.IsRedacted() {
		current, wanted = current.Redacted(), wanted.Redacted()
	}
	for _, key := range ShovelURIKeys {
		vhost := localVhost(current, key)
		if !slices.Equal(current.URIs(key), wanted.URIs(key)) && (vhost == "" || vhost != localVhost(wanted, key)) {
			c.found = append(c.found, Difference{Property: ShovelField(key)})
		}
	}
	for _, key := range brokerclient.ShovelAuthorityKeys {
		if shovelText(current, key) != shovelText(wanted, key) {
			c.found = append(c.found, Difference{Property: ShovelField(key)})
		}
	}
	for _, d := range tableDifferences(ShovelSettings(current), ShovelSettings(wanted)) {
		d.Property = ShovelField(d.Property)
		c.found = append(c.found, d)
	}
}
