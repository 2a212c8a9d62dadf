// Package credentials lays out the Secrets through which clients find a broker and log in.
package credentials

import (
	"crypto/rand"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/topology"
)

// The keys of the Secrets that the operator reads and writes.
const (
	UsernameKey      = "username"
	PasswordKey      = "password"
	PasswordHashKey  = "passwordHash"
	URIKey           = "uri"
	ManagementURIKey = "managementUri"
	CAKey            = "ca.crt"
)

// AdminUsername is the operator's account on a broker that it runs. It never changes, so that a
// volume found again under a new Secret is not left with a second administrator.
const AdminUsername = "warren-admin"

// BrokerSecretName names the Secret of a Broker's administrator.
func BrokerSecretName(broker *v1beta1.Broker) string { return broker.Name + "-broker-credentials" }

// UserSecretName names the Secret that a User yields.
func UserSecretName(user *v1beta1.User) string { return user.Name + "-user-credentials" }

// NewPassword gives 128 random bits as text that needs no escaping.
func NewPassword() string { return rand.Text() }

// Address is where a broker's clients find it.
type Address struct {
	// Scheme is amqp or amqps.
	Scheme, Host string
	Port         int
	// TLSPort is set even if it is Port, so that closing the plain ports takes no key from the Secrets.
	TLSPort       int
	ManagementURI string
	// CA, in PEM, vouches for the broker's certificate.
	CA string
	// OtherPorts has the ports of further protocols, by their key in the Secrets.
	OtherPorts map[string]int32
}

// AdminSecret gives the data of a Broker's Secret.
func (a Address) AdminSecret(username, password string) map[string][]byte {
	data := a.login(username, password, "")
	data[ManagementURIKey] = []byte(a.ManagementURI)
	return data
}

// UserSecret gives the data of a User's Secret. Only a user with a tag has a use for the management API.
func (a Address) UserSecret(username, password, vhost string, tagged bool) map[string][]byte {
	data := a.login(username, password, "/"+escape(vhost))
	data["vhost"], data["virtual-host"] = []byte(vhost), []byte(vhost)
	// MQTT has no other place for the vhost.
	data["mqttUsername"] = []byte(vhost + ":" + username)
	if tagged {
		data[ManagementURIKey] = []byte(a.ManagementURI)
	}
	return data
}

// login follows the Service Binding layout. It leaves out a password that is not known.
func (a Address) login(username, password, path string) map[string][]byte {
	account := escape(username)
	if password != "" {
		account += ":" + escape(password)
	}
	uri := func(scheme string, port int) []byte {
		return fmt.Appendf(nil, "%s://%s@%s%s", scheme, account, net.JoinHostPort(a.Host, strconv.Itoa(port)), path)
	}
	data := map[string][]byte{
		"type":      []byte("rabbitmq"),
		"host":      []byte(a.Host),
		"port":      []byte(strconv.Itoa(a.Port)),
		UsernameKey: []byte(username),
		URIKey:      uri(a.Scheme, a.Port),
	}
	if password != "" {
		data[PasswordKey] = []byte(password)
	}
	if a.TLSPort != 0 {
		data["tlsUri"] = uri("amqps", a.TLSPort)
	}
	for key, port := range a.OtherPorts {
		data[key] = fmt.Append(nil, port)
	}
	if a.CA != "" {
		data[CAKey] = []byte(a.CA)
	}
	return data
}

// escape encodes more than a URI needs, since client libraries disagree about + and the like.
func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// Value reads one line of text from a Secret.
func Value(secret *corev1.Secret, key string) string {
	return topology.SecretText(string(secret.Data[key]))
}
