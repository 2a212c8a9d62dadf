package importer

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/text/unicode/norm"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/tenancy"
)

// maxMadeName leaves room for a hash within the 63 characters that a label's value can have.
const maxMadeName = 54

// names has the resource names that are given out, as NAMESPACE/KIND/NAME.
type names map[string]bool

var (
	accents   = regexp.MustCompile(`\p{Mn}+`)
	forbidden = regexp.MustCompile(`[^a-z0-9]+`)
)

// preferredName is the name on the broker if that will do, and otherwise words that recall the object.
func preferredName(key brokerclient.Key) (name string, exact bool) {
	if _, reserved := tenancy.NamespaceOf(key.Vhost); reserved {
		key.Vhost = v1beta1.DefaultVhost
	}
	inDefaultVhost := key.Vhost == "" || key.Vhost == v1beta1.DefaultVhost
	if key.Kind != brokerclient.KindBinding && key.Exchange == "" && inDefaultVhost && len(validation.IsDNS1123Subdomain(key.Name)) == 0 {
		return key.Name, true
	}
	if key == brokerclient.VhostKey(v1beta1.DefaultVhost) {
		return "default", false
	}
	name = plainLetters(key.Vhost) + "-" + cmp.Or(plainLetters(key.Name), string(key.Kind))
	if key.Kind == brokerclient.KindBinding {
		name += "-to-" + cmp.Or(plainLetters(key.Destination), string(key.DestinationKind))
	}
	if key.Exchange != "" {
		name += "-on-" + cmp.Or(plainLetters(key.Exchange), "exchange")
	}
	return strings.Trim(name[:min(len(name), maxMadeName)], "-"), false
}

func plainLetters(name string) string {
	return strings.Trim(forbidden.ReplaceAllString(strings.ToLower(accents.ReplaceAllString(norm.NFD.String(name), "")), "-"), "-")
}

// assign gives each key a valid name that no other resource of its kind has in its namespace. Where several
// would have the same, each gets a hash of its key, so that no name depends on the order of an export.
func (taken names) assign(keys []brokerclient.Key, namespaceOf func(brokerclient.Key) string) map[brokerclient.Key]string {
	id := func(key brokerclient.Key, name string) string {
		return namespaceOf(key) + "/" + string(key.Kind) + "/" + name
	}
	claims := map[string]int{}
	for _, key := range keys {
		name, _ := preferredName(key)
		claims[id(key, name)]++
	}
	assigned := map[brokerclient.Key]string{}
	for _, key := range keys {
		name, exact := preferredName(key)
		if taken[id(key, name)] || !exact && claims[id(key, name)] > 1 {
			stem := strings.TrimRight(name[:min(len(name), maxMadeName)], "-.")
			for sum := sha256.Sum256([]byte(key.String())); taken[id(key, name)] || claims[id(key, name)] > 0; sum = sha256.Sum256(sum[:]) {
				name = fmt.Sprintf("%s-%x", stem, sum[:3])
			}
		}
		assigned[key], taken[id(key, name)] = name, true
	}
	return assigned
}
