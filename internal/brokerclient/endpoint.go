package brokerclient

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Endpoint says where a broker is and how to log in to it.
type Endpoint struct {
	// URI is amqp[s]://user:password@host:port.
	URI string
	// ManagementURI is http[s]://host:port, perhaps with a path prefix. Without a user of its own it takes the URI's.
	ManagementURI string
	// CA, in PEM, replaces the system's roots. Certificate and Key, in PEM, are shown to a broker that asks.
	CA, Certificate, Key string
}

// Location is a checked Endpoint.
type Location struct {
	// AMQP is the URI, taken apart.
	AMQP amqp.URI
	// Management is the root of the management API, without /api and without a user.
	Management *url.URL
	// Via, if set, carries the requests for Management in place of a connection of the client's own.
	Via http.RoundTripper

	managementUser *url.Userinfo
	tls            *tls.Config
}

// Parse checks the endpoint. Its errors never repeat a password.
func (e Endpoint) Parse() (Location, error) {
	uri, err := parseURL("uri", e.URI, "amqp")
	if err != nil {
		return Location{}, err
	}
	var location Location
	if location.AMQP, err = amqp.ParseURI(uri.String()); err != nil {
		return Location{}, errors.New("uri is not of the form amqp[s]://user:password@host:port")
	}
	management, err := parseURL("managementUri", e.ManagementURI, "http")
	if err != nil {
		return Location{}, err
	}
	location.Management = &url.URL{
		Scheme: management.Scheme,
		Host:   management.Host,
		Path:   strings.TrimSuffix(strings.TrimRight(management.Path, "/"), "/api"),
	}
	location.managementUser = management.User
	if management.User == nil {
		location.managementUser = url.UserPassword(location.AMQP.Username, location.AMQP.Password)
	}
	location.tls, err = e.tlsConfig()
	return location, err
}

func parseURL(name, text, scheme string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return nil, fmt.Errorf("%s is missing", name)
	}
	parsed, err := url.Parse(text)
	switch {
	case err != nil, strings.Contains(parsed.EscapedPath()+parsed.RawQuery+parsed.Fragment, "@"):
		return nil, fmt.Errorf("%s is not a URL: percent-encode any / ? # %% or space in its user and password", name)
	case parsed.Scheme != scheme && parsed.Scheme != scheme+"s", parsed.Hostname() == "":
		return nil, fmt.Errorf("%s must start with %s:// or %[2]ss:// and name a host", name, scheme)
	}
	return parsed, nil
}

func (e Endpoint) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if e.CA != "" {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(e.CA)) {
			return nil, errors.New("the CA holds no certificate in PEM form")
		}
	}
	if e.Certificate != "" || e.Key != "" {
		pair, err := tls.X509KeyPair([]byte(e.Certificate), []byte(e.Key))
		if err != nil {
			return nil, fmt.Errorf("the client certificate is unusable: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
