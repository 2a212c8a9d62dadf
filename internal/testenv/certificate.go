package testenv

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"time"
)

// Certificate is valid for ten days, for 127.0.0.1 and its own names, as a server, a client or an authority.
type Certificate struct {
	TLS             tls.Certificate
	CertPEM, KeyPEM []byte
}

// NewCertificate makes one that signs itself.
func NewCertificate(commonName string, dnsNames ...string) Certificate {
	return Certificate{}.Issue(commonName, dnsNames...)
}

// Issue makes a certificate that c signs. It panics at a name that no certificate can hold.
func (c Certificate) Issue(commonName string, dnsNames ...string) Certificate {
	return c.IssueUntil(time.Now().AddDate(0, 0, 10), commonName, dnsNames...)
}

// IssueUntil is Issue, with another end.
func (c Certificate) IssueUntil(end time.Time, commonName string, dnsNames ...string) Certificate {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: commonName}, DNSNames: dnsNames, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: end, BasicConstraintsValid: true,
	}
	key := sure(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	parent, signer := c.TLS.Leaf, c.TLS.PrivateKey
	if parent == nil {
		template.IsCA, parent, signer = true, template, key
	}
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: sure(x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer))})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: sure(x509.MarshalPKCS8PrivateKey(key))})
	return Certificate{sure(tls.X509KeyPair(certPEM, keyPEM)), certPEM, keyPEM}
}

// Write stores the certificate and its key, in PEM.
func (c Certificate) Write(certPath, keyPath string) error {
	return errors.Join(os.WriteFile(certPath, c.CertPEM, 0o600), os.WriteFile(keyPath, c.KeyPEM, 0o600))
}

// ServerConfig presents the certificate.
func (c Certificate) ServerConfig() *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{c.TLS}}
}

// ClientConfig trusts the certificate, and those that it has issued.
func (c Certificate) ClientConfig() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(c.TLS.Leaf)
	return &tls.Config{RootCAs: roots}
}

func sure[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
