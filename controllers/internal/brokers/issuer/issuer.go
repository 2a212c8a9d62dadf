// Package issuer is the certificate authority of a Broker that has TLS and no certificate of its own.
// Its functions do no I/O and read no clock: each takes what is stored, and gives what should be.
package issuer

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"slices"
	"time"
)

const (
	day = 24 * time.Hour
	// An authority is renewed halfway, so a client's copy of it holds for five years at the least.
	authorityLife, authorityMargin = 3650 * day, 1825 * day
	// The margin is how long the operator may be away.
	serverLife, serverMargin = 365 * day, 120 * day
	// clockSkew is how long before it is made a certificate begins.
	clockSkew = time.Hour
	// handover is how long the pods are given to take up a new certificate.
	handover = day
)

// Pair is a certificate and its private key, in PEM.
type Pair struct{ Certificate, Key []byte }

// Authority signs a broker's certificates.
type Authority struct {
	Pair
	certificate *x509.Certificate
	key         crypto.Signer
}

// Server is what a broker serves, and the authorities that its clients should trust, in PEM.
type Server struct {
	Pair
	Trust []byte
}

func (p Pair) parse() (*x509.Certificate, crypto.Signer, error) {
	parsed, err := tls.X509KeyPair(p.Certificate, p.Key)
	if err != nil {
		return nil, nil, err
	}
	return parsed.Leaf, parsed.PrivateKey.(crypto.Signer), nil // as are all that X509KeyPair reads
}

// KeepAuthority gives the stored authority, renewed if that is due, or a new one for subject if none is stored.
// A renewal keeps the key and the name, so the earlier certificate vouches for all that the later one does.
func KeepAuthority(stored Pair, subject pkix.Name, now time.Time) (Authority, error) {
	template := &x509.Certificate{
		Subject: subject, NotBefore: now.Add(-clockSkew), NotAfter: now.Add(authorityLife),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	if len(stored.Certificate) == 0 && len(stored.Key) == 0 {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		if err != nil {
			return Authority{}, err
		}
		return selfSign(template, key)
	}
	certificate, key, err := stored.parse()
	switch {
	case err != nil:
		return Authority{}, err
	case !certificate.IsCA:
		return Authority{}, errors.New("the certificate is not that of an authority")
	case isCurrent(certificate, authorityMargin, now):
		return Authority{stored, certificate, key}, nil
	}
	template.RawSubject, template.SubjectKeyId = certificate.RawSubject, certificate.SubjectKeyId
	return selfSign(template, key)
}

func selfSign(template *x509.Certificate, key crypto.Signer) (Authority, error) {
	pair, err := Authority{certificate: template, key: key}.sign(template, key)
	if err != nil {
		return Authority{}, err
	}
	certificate, _, err := pair.parse()
	return Authority{pair, certificate, key}, err
}

func isCurrent(certificate *x509.Certificate, margin time.Duration, now time.Time) bool {
	return !now.Before(certificate.NotBefore) && now.Before(certificate.NotAfter.Add(-margin))
}

// KeepServer gives the stored certificate or, if that is unusable, due or not for these names, a new one.
//
// One from an earlier authority, whose key was lost, stays until it is due, so that clients have time to learn of the
// new authority. The earlier one is trusted for as long as a pod may still serve its certificate.
func (a Authority) KeepServer(stored Server, names []string, now time.Time) (Server, error) {
	earlier := a.othersIn(stored.Trust)
	certificate, _, err := stored.parse()
	signed := func(by *x509.Certificate) bool { return certificate.CheckSignatureFrom(by) == nil }
	switch {
	case err != nil, !isCurrent(certificate, serverMargin, now), !slices.Equal(certificate.DNSNames, names),
		!signed(a.certificate) && !slices.ContainsFunc(earlier, signed):
		if stored.Pair, err = a.issue(names, now); err != nil {
			return Server{}, err
		}
	case signed(a.certificate) && now.After(certificate.NotBefore.Add(clockSkew+handover)):
		earlier = nil
	}
	stored.Trust = encodeCertificate(a.certificate.Raw)
	for _, authority := range earlier {
		stored.Trust = append(stored.Trust, encodeCertificate(authority.Raw)...)
	}
	return stored, nil
}

// othersIn gives the authorities in a PEM bundle that have another key than this one.
func (a Authority) othersIn(bundle []byte) (others []*x509.Certificate) {
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		other, err := x509.ParseCertificate(block.Bytes)
		if err == nil && !bytes.Equal(other.RawSubjectPublicKeyInfo, a.certificate.RawSubjectPublicKeyInfo) {
			others = append(others, other)
		}
	}
	return others
}

func (a Authority) issue(names []string, now time.Time) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	return a.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: names[0]}, DNSNames: names, NotBefore: now.Add(-clockSkew), NotAfter: now.Add(serverLife),
		BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, key)
}

func (a Authority) sign(template *x509.Certificate, key crypto.Signer) (Pair, error) {
	certificate, err := x509.CreateCertificate(rand.Reader, template, a.certificate, key.Public(), a.key)
	if err != nil {
		return Pair{}, err
	}
	encodedKey, err := x509.MarshalPKCS8PrivateKey(key)
	return Pair{encodeCertificate(certificate), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encodedKey})}, err
}

func encodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}
