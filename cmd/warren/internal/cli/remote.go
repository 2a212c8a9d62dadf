package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/cmd/warren/internal/kube"
	"github.com/warrenmq/warren/cmd/warren/internal/text"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/tenancy"
)

const (
	urlVariable = "WARREN_URL"
	// vhostVariable counts only where urlVariable does.
	vhostVariable = "WARREN_VHOST"
)

// remote is a running broker, and the vhost in it that a command is about.
type remote struct {
	*brokerclient.Client
	vhost string
}

func (s *source) notify(format string, args ...any) { notify(s.cmd, format, args...) }

// onBroker runs use on the broker at the URL, or else on the one in the cluster.
func (s *source) onBroker(use func(remote) error) error {
	return s.withClient(kube.Purpose{Vhost: s.vhost, ReadOnly: s.completing}, func(client *brokerclient.Client, access *kube.Access) error {
		vhost, err := s.vhostOn(client, access)
		if err != nil {
			return err
		}
		err = use(remote{client, vhost})
		if errors.As(err, new(*brokerclient.RefusedError)) && len(s.otherVhosts) > 0 {
			return fmt.Errorf("%w; --vhost chooses another: %s", err, text.Names(s.otherVhosts))
		}
		return err
	})
}

func (s *source) withClient(purpose kube.Purpose, use func(*brokerclient.Client, *kube.Access) error) error {
	purpose.Notify = s.notify
	access, err := s.findBroker(purpose)
	if err != nil {
		return err
	}
	defer access.Close()
	location := access.Location
	client, err := brokerclient.Connect(s.cmd.Context(), location, access.Dial)
	unavailable, _ := errors.AsType[*brokerclient.UnavailableError](err)
	switch refusal, byProxy := errors.AsType[*kube.ProxyError](err); {
	case byProxy:
		return refusal
	case unavailable != nil:
		return fmt.Errorf("the broker at %s cannot serve: %s", location.Management, text.Safe(unavailable.Reason))
	case errors.Is(err, brokerclient.ErrLogin) && location.Via != nil:
		return fmt.Errorf("%s refused the login of user %q; only Warren takes one through the API server, so reach a RabbitMQ with --url", location.Management, location.AMQP.Username)
	case errors.Is(err, brokerclient.ErrLogin):
		return fmt.Errorf("%s refused the login of user %q: check the password, and that the user has a management tag", location.Management, location.AMQP.Username)
	case err != nil:
		return fmt.Errorf("no management API answers at %s: %s", location.Management, strings.ReplaceAll(err.Error(), "managementUri", "it"))
	}
	defer client.Close()
	return use(client, access)
}

// vhostOn gives the vhost that is named, or else the namespace's. A URL knows no namespaces: there it is the vhost
// named for -n if the broker has that, or the only one that the user may see, or "/".
func (s *source) vhostOn(client *brokerclient.Client, access *kube.Access) (string, error) {
	if s.vhost != "" {
		return s.vhost, nil
	}
	if named := os.Getenv(vhostVariable); named != "" && s.url == "" && s.address() != "" {
		return named, nil
	}
	visible, err := client.VhostNames(s.cmd.Context())
	switch own := tenancy.NamespaceVhost(s.cluster.Namespace); {
	case err != nil:
		return "", err
	case slices.Contains(visible, access.Vhost):
		return access.Vhost, nil
	case access.Vhost != "":
		return "", fmt.Errorf("namespace %q has nothing on this broker, so its vhost %s does not exist: choose another namespace with -n, or a vhost with --vhost",
			access.Namespace, text.Name(access.Vhost))
	case slices.Contains(visible, own):
		return own, nil
	case len(visible) == 1:
		return visible[0], nil
	default:
		s.otherVhosts = slices.DeleteFunc(visible, func(name string) bool { return name == v1beta1.DefaultVhost })
		return v1beta1.DefaultVhost, nil
	}
}

// address is the broker's URL, or empty for the cluster's broker.
func (s *source) address() string {
	// Naming a cluster is more deliberate than a variable that was left set.
	if s.url == "" && s.cluster == (kube.Options{}) {
		return os.Getenv(urlVariable)
	}
	return s.url
}

func (s *source) findBroker(purpose kube.Purpose) (*kube.Access, error) {
	if s.secretDir != "" {
		return accessInFolder(s.secretDir)
	}
	address := s.address()
	if address == "" {
		access, err := kube.Connect(s.cmd.Context(), s.cluster, purpose)
		return access, s.withAlternatives(err)
	}
	endpoint, err := endpointAt(address)
	if err == nil && s.caFile != "" {
		var pem []byte
		pem, err = os.ReadFile(s.caFile)
		endpoint.CA = string(pem)
	}
	if err != nil {
		return nil, err
	}
	location, err := endpoint.Parse()
	return &kube.Access{Location: location}, err
}

func accessInFolder(folder string) (*kube.Access, error) {
	var endpoint brokerclient.Endpoint
	for key, into := range map[string]*string{"uri": &endpoint.URI, "managementUri": &endpoint.ManagementURI, "ca.crt": &endpoint.CA} {
		value, err := os.ReadFile(filepath.Join(folder, key))
		if *into = string(value); err != nil && (key != "ca.crt" || !errors.Is(err, fs.ErrNotExist)) {
			return nil, fmt.Errorf("reading the Broker's Secret: %w", err)
		}
	}
	location, err := endpoint.Parse()
	return &kube.Access{Location: location}, err
}

// withAlternatives adds, to the error that there is no cluster, what else the command works on.
func (s *source) withAlternatives(err error) error {
	switch {
	case !errors.Is(err, kube.ErrNoCluster):
		return err
	case s.cmd.Flags().Lookup("filename") != nil:
		return fmt.Errorf("%w; or give files with -f, or a broker with --url", err)
	}
	return fmt.Errorf("%w; or give a broker with --url, such as http://localhost:15672", err)
}

// endpointAt logs in as guest if the URL has no user. Its errors never repeat the URL, which may hold a password.
func endpointAt(address string) (brokerclient.Endpoint, error) {
	if address = strings.TrimSpace(address); !strings.Contains(address, "://") {
		address = "http://" + address
	}
	// A browser's address bar has the page's own place after the #.
	address, _, _ = strings.Cut(address, "/#/")
	parsed, err := url.Parse(address)
	switch {
	case err != nil || strings.Contains(parsed.EscapedPath()+parsed.RawQuery+parsed.Fragment, "@"):
		return brokerclient.Endpoint{}, errors.New("the URL cannot be read: percent-encode any / ? # % or space in its user and password")
	case parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "":
		return brokerclient.Endpoint{}, errors.New("the URL must be that of the management API, such as http://USER:PASSWORD@HOST:15672")
	}
	// Only HTTP is spoken, so the AMQP address serves for the login alone.
	login := url.URL{Scheme: "amqp", User: cmp.Or(parsed.User, url.UserPassword("guest", "guest")), Host: parsed.Host}
	return brokerclient.Endpoint{URI: login.String(), ManagementURI: address}, nil
}
