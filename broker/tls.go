package broker

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"
)

// certificates gives each TLS handshake the files as they now are. Reading them costs little
// beside a handshake, and works however they are replaced.
type certificates struct {
	config *Config

	mu      sync.Mutex // guards the fields below
	files   [][]byte   // what was read last, good or bad
	current *tls.Config
}

// loadTLS gives nil if no certificate is configured.
func (c *Config) loadTLS() (*certificates, error) {
	switch {
	case c.TLSCert == "" && c.TLSKey == "" && c.TLSClientCA == "" && !c.TLSRequireClientCert:
		return nil, nil
	case c.TLSCert == "" || c.TLSKey == "":
		return nil, errors.New("TLS needs both --tls-cert and --tls-key")
	case c.TLSRequireClientCert && c.TLSClientCA == "":
		return nil, errors.New("--tls-require-client-cert needs --tls-client-ca")
	}
	certs := &certificates{config: c}
	return certs, certs.reload()
}

func (c *certificates) serverConfig() *tls.Config {
	forClient := func(*tls.ClientHelloInfo) (*tls.Config, error) { return c.latest(), nil }
	return &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: forClient}
}

// expiry is when the certificate in use ends, or the zero time without TLS.
func (c *certificates) expiry() time.Time {
	if c == nil {
		return time.Time{}
	}
	return c.latest().Certificates[0].Leaf.NotAfter
}

func (c *certificates) latest() *tls.Config {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.reload(); err != nil {
		c.config.Logger.Warn("the TLS files cannot be used, so the earlier ones stay", "error", err)
	}
	return c.current
}

func (c *certificates) reload() error {
	var files [][]byte
	for _, path := range []string{c.config.TLSCert, c.config.TLSKey, c.config.TLSClientCA} {
		if path == "" {
			continue
		}
		data, err := os.ReadFile(path)
		if err != nil {
			return fmt.Errorf("reading a TLS file: %w", err)
		}
		files = append(files, bytes.TrimPrefix(data, []byte("\ufeff")))
	}
	if slices.EqualFunc(files, c.files, bytes.Equal) {
		return nil
	}
	c.files = files
	pair, err := tls.X509KeyPair(files[0], files[1])
	if err != nil {
		return fmt.Errorf("%s and %s: %w", c.config.TLSCert, c.config.TLSKey, err)
	}
	// Full-sized records from the start: messages come in bulk, and no client can use half of one.
	loaded := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{pair}, DynamicRecordSizingDisabled: true}
	if len(files) > 2 {
		loaded.ClientCAs, loaded.ClientAuth = x509.NewCertPool(), tls.VerifyClientCertIfGiven
		if !loaded.ClientCAs.AppendCertsFromPEM(files[2]) {
			return fmt.Errorf("%s holds no PEM certificate", c.config.TLSClientCA)
		}
		if c.config.TLSRequireClientCert {
			loaded.ClientAuth = tls.RequireAndVerifyClientCert
		}
	}
	c.current = loaded
	return nil
}
