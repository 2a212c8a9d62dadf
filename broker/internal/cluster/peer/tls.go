package peer

import (
	"context"
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"

	"github.com/warrenmq/warren/broker/internal/bulktls"
)

// Network connects a node to peers that have proved who they are. An accepted connection gives
// io.EOF only after the CloseWrite of the node that dialled, and not when that node closes it or dies.
type Network interface {
	net.Listener
	Dial(ctx context.Context, address string) (net.Conn, error)
}

// keyRounds slow down guessing at a short secret, whose public key anyone who connects can see.
const keyRounds = 100_000

var (
	errOtherSecret = errors.New("its --peer-secret is not the same")
	errHungUp      = errors.New("the peer hung up")
)

type tlsNetwork struct {
	net.Listener
	config *tls.Config
}

// Listen opens a peer port with TLS 1.3. All nodes derive the same key from the secret, and each
// end of a connection proves that it has that key.
func Listen(address, secret string) (Network, error) {
	config, err := peerTLS(secret)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	return &tlsNetwork{listener, config}, nil
}

func (t *tlsNetwork) Accept() (net.Conn, error) {
	conn, err := t.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return bulktls.Server(acceptedConn{conn}, t.config), nil
}

func (t *tlsNetwork) Dial(ctx context.Context, address string) (net.Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	conn := dialedConn{bulktls.Client(socket, t.config)}
	if err := conn.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// acceptedConn lies under TLS, which would take the end of the socket for a close_notify.
type acceptedConn struct{ net.Conn }

func (c acceptedConn) Read(into []byte) (int, error) {
	n, err := c.Conn.Read(into)
	if errors.Is(err, io.EOF) {
		err = errHungUp
	}
	return n, err
}

// dialedConn closes without a close_notify.
type dialedConn struct{ *bulktls.Conn }

func (c dialedConn) Close() error { return c.NetConn().Close() }

func peerTLS(secret string) (*tls.Config, error) {
	seed, err := pbkdf2.Key(sha256.New, secret, []byte("warren peer key"), keyRounds, ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	key := ed25519.NewKeyFromSeed(seed)
	certificate, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, key.Public(), key)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		// The key alone says who is a peer: there is no authority, name or date to check.
		InsecureSkipVerify: true,
		ClientAuth:         tls.RequireAnyClientCert,
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !key.Public().(ed25519.PublicKey).Equal(state.PeerCertificates[0].PublicKey) {
				return errOtherSecret
			}
			return nil
		},
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}, nil
}
