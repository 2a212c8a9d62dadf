package issuer

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
	"testing"
	"time"
)

var (
	names = []string{"warren", "warren.system.svc"}
	began = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
)

// secrets is what the operator stores.
type secrets struct {
	authority Pair
	server    Server
}

func (s secrets) keptAt(t testing.TB, now time.Time) secrets {
	t.Helper()
	authority, err := KeepAuthority(s.authority, pkix.Name{CommonName: "Test CA"}, now)
	if err != nil {
		t.Fatal(err)
	}
	server, err := authority.KeepServer(s.server, names, now)
	if err != nil {
		t.Fatal(err)
	}
	return secrets{authority.Pair, server}
}

func verify(served Server, trust []byte, now time.Time) error {
	certificate, _, err := served.parse()
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(trust)
	_, err = certificate.Verify(x509.VerifyOptions{Roots: roots, DNSName: names[1], CurrentTime: now})
	return err
}

func TestNoRenewalBreaksAClientThatReadTheAuthorityWithinFiveYears(t *testing.T) {
	const week, fiveYears = 7 * day, 5 * 365 * day
	type copied struct {
		trust []byte
		last  time.Time
	}
	var copies []copied
	now, renewals := began, 0
	s := secrets{}.keptAt(t, now)
	for ; now.Before(began.AddDate(16, 0, 0)); now = now.Add(week) {
		before := s
		if s = s.keptAt(t, now); !bytes.Equal(before.server.Certificate, s.server.Certificate) {
			renewals++
		}
		if len(copies) == 0 || !bytes.Equal(before.server.Trust, s.server.Trust) {
			copies = append(copies, copied{trust: s.server.Trust})
		}
		copies[len(copies)-1].last = now
		// A pod may still serve the certificate before, and the operator may now be away for 16 weeks.
		for _, c := range copies {
			if now.Sub(c.last) < fiveYears {
				if err := verify(s.server, c.trust, now); err != nil {
					t.Fatalf("on %v, with the authority as it was on %v: %v", now, c.last, err)
				}
			}
		}
		if err := verify(before.server, s.server.Trust, now.Add(16*week)); err != nil {
			t.Fatalf("on %v, the certificate before: %v", now, err)
		}
	}
	if len(copies) != 4 || renewals < 20 || renewals > 25 {
		t.Errorf("16 years had %d certificates of the authority, and %d renewals of the server's", len(copies), renewals)
	}
}

func TestALostAuthorityIsReplacedWithTimeForClientsToLearnOfIt(t *testing.T) {
	first := secrets{}.keptAt(t, began)
	second := secrets{server: first.server}.keptAt(t, began.Add(day)).keptAt(t, began.Add(100*day))
	if !bytes.Equal(second.server.Certificate, first.server.Certificate) {
		t.Error("the certificate that clients trust was replaced before it was due")
	}
	due := began.Add(serverLife - serverMargin)
	renewed := second.keptAt(t, due).keptAt(t, due.Add(time.Hour))
	if err := verify(renewed.server, second.server.Trust, due); err != nil || bytes.Equal(renewed.server.Certificate, first.server.Certificate) {
		t.Errorf("the certificate was not renewed, or not by the authority that clients have learnt of: %v", err)
	}
	if err := verify(first.server, renewed.server.Trust, due); err != nil {
		t.Errorf("a pod that has not taken up the new certificate is not trusted: %v", err)
	}
	if later := due.Add(2 * handover); verify(first.server, renewed.keptAt(t, later).server.Trust, later) == nil {
		t.Error("the lost authority is still trusted")
	}
}

func TestACertificateThatWouldNotDoIsReplaced(t *testing.T) {
	good, foreign := secrets{}.keptAt(t, began), secrets{}.keptAt(t, began)
	authority, _ := KeepAuthority(good.authority, pkix.Name{}, began)
	misnamed, _ := authority.issue([]string{"other"}, began)
	early, _ := authority.issue(names, began.Add(30*day))
	for what, pair := range map[string]Pair{
		"another's key": {good.server.Certificate, foreign.server.Key}, "an unknown authority's": foreign.server.Pair,
		"another name": misnamed, "from a clock that was ahead": early, "no PEM": {[]byte("x"), []byte("y")},
	} {
		kept := secrets{good.authority, Server{pair, good.server.Trust}}.keptAt(t, began)
		if err := verify(kept.server, good.server.Trust, began); err != nil {
			t.Errorf("%s: %v", what, err)
		}
	}
}

func TestAnUnusableAuthorityIsNotSilentlyReplaced(t *testing.T) {
	good := secrets{}.keptAt(t, began)
	for what, pair := range map[string]Pair{"no key": {Certificate: good.authority.Certificate}, "no authority": good.server.Pair} {
		if _, err := KeepAuthority(pair, pkix.Name{}, began); err == nil {
			t.Errorf("%s was taken", what)
		}
	}
}

func FuzzWhateverIsStoredTheServerIsTrusted(f *testing.F) {
	good := secrets{}.keptAt(f, began)
	f.Add(good.server.Certificate, good.server.Key, good.server.Trust)
	f.Add(good.authority.Certificate, good.authority.Key, good.server.Certificate)
	f.Fuzz(func(t *testing.T, certificate, key, trust []byte) {
		kept := secrets{good.authority, Server{Pair{certificate, key}, trust}}.keptAt(t, began)
		if err := verify(kept.server, kept.server.Trust, began); err != nil {
			t.Error(err)
		}
	})
}
