package peer

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"slices"
	"strings"
	"testing"
)

func TestPeersAreReadAsPeopleTypeThem(t *testing.T) {
	want := []Peer{{"a", "[::1]:1"}, {"b", "b.example:25672"}}
	if got, err := Parse(" b = b.example:25672,\n a=[::1]:1, "); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	for list, words := range map[string]string{
		",":           "names no node",
		"a=h":         "is not NAME=HOST:PORT",
		"a=:1":        "is not NAME=HOST:PORT",
		"a=h:0":       "is not NAME=HOST:PORT",
		"=h:1":        "is not NAME=HOST:PORT",
		"a=h:1 b=h:2": "is not NAME=HOST:PORT",
		"a=h:1,a=h:2": "same name or address",
		"a=h:1,b=h:1": "same name or address",
		"a=h:1,b=h:2,c=h:3,d=h:4,e=h:5,f=h:6,g=h:7,h=h:8": "at most 7",
	} {
		if _, err := Parse(list); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%q gave %v, want %q", list, err, words)
		}
	}
}

func FuzzPeersReadTheSameOnceWritten(f *testing.F) {
	f.Add("a=h:1, b=[::1]:2")
	f.Fuzz(func(t *testing.T, list string) {
		peers, err := Parse(list)
		if err != nil {
			return
		}
		var written []string
		for _, p := range peers {
			written = append(written, p.Name+"="+p.Address)
		}
		if again, err := Parse(strings.Join(written, ",")); err != nil || !slices.Equal(again, peers) {
			t.Errorf("%v became %v, %v", peers, again, err)
		}
	})
}

func FuzzAHelloIsReadOrRefused(f *testing.F) {
	var seed bytes.Buffer
	if err := writeJSON(&seed, Hello{Client: &Client{}, Snapshot: &SnapshotHeader{}}); err != nil {
		f.Fatal(err)
	}
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		var h Hello
		if readJSON(bytes.NewReader(data), &h) == nil {
			if err := writeJSON(io.Discard, h); err != nil {
				t.Error(err)
			}
		}
	})
}

func TestThePeerPortAdmitsOnlyThoseWithTheSecret(t *testing.T) {
	network, err := Listen("127.0.0.1:0", "right")
	if err != nil {
		t.Fatal(err)
	}
	defer network.Close()
	dialWith := func(secret string) *tls.Config {
		config, err := peerTLS(secret)
		if err != nil {
			t.Fatal(err)
		}
		config.VerifyConnection = nil // it is the port's own check that is tried here
		return config
	}
	withoutCertificate := dialWith("right")
	withoutCertificate.Certificates = nil
	for config, want := range map[*tls.Config]bool{dialWith("right"): true, dialWith("wrong"): false, withoutCertificate: false} {
		go func() {
			if conn, err := (&tls.Dialer{Config: config}).DialContext(context.Background(), "tcp", network.Addr().String()); err == nil {
				_ = WriteAck(conn, true) // the other end tells
				conn.Close()
			}
		}()
		conn, err := network.Accept()
		if err != nil {
			t.Fatal(err)
		}
		if err := ReadAck(conn); (err == nil) != want {
			t.Errorf("admitted: %v, want %v", err, want)
		}
		conn.Close()
	}
}
