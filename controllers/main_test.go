package controllers_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	crlog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"github.com/warrenmq/warren/controllers"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/testenv/apiserver"
)

// All tests share one API server, one operator and one broker. Each has a namespace, a Broker
// resource and a vhost of its own. A test that restarts the operator is not parallel.
var (
	kube client.Client
	// adminConfig may do anything. operatorConfig has the generated role and no more.
	adminConfig, operatorConfig *rest.Config
	shared                      *testBroker
	running                     *runningOperator
	apiWrites                   writeLog
	// afterRead maps an object's path to a func() that runs when the operator has just read it.
	afterRead sync.Map
	// services maps a Service's HOST:PORT to the local address that stands in for it.
	services    sync.Map
	stopCluster = func() {}
)

// usualOptions list brokers so rarely that only a watch or an event can explain what a test sees.
var usualOptions = controllers.Options{
	DefaultBroker:  types.NamespacedName{Namespace: "platform", Name: "main"},
	BrokerImage:    "warren:test",
	MetricsAddress: "0",
	ProbeAddress:   "0",
	Sessions:       brokerclient.SessionOptions{Resync: time.Hour, Dial: dialLocally},
}

func TestMain(m *testing.M) {
	// The tests mostly wait, so more run at once than there are cores.
	parallel := "12"
	if os.Getenv(rabbitVariable) != "" {
		parallel = "4" // with more, its events fall far behind
	}
	check(flag.Set("test.parallel", parallel))
	flag.Parse()
	logger := logr.Discard()
	if testing.Verbose() {
		logger = logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	}
	crlog.SetLogger(logger)
	klog.SetLogger(logger)
	if err := runTests(m); err != nil {
		log.Fatal(err)
	}
}

func runTests(m *testing.M) error {
	cluster, err := apiserver.Start(context.Background())
	if err != nil {
		return err
	}
	kube, adminConfig = cluster.Client, cluster.Config
	stopCluster = sync.OnceFunc(func() {
		if err := cluster.Stop(); err != nil {
			log.Print(err)
		}
	})
	defer stopCluster()
	operatorConfig = grantOperatorRole(cluster)

	dir := must(os.MkdirTemp("", "warren-controllers"))
	defer os.RemoveAll(dir)
	shared = sharedBroker(dir)
	defer shared.stop()
	running = startOperator(usualOptions)
	defer func() { running.stop() }()
	m.Run()
	return nil
}

func grantOperatorRole(cluster *apiserver.Server) *rest.Config {
	var role rbacv1.ClusterRole
	check(yaml.Unmarshal(must(os.ReadFile("../config/rbac/role.yaml")), &role))
	check(kube.Create(context.Background(), &role))
	check(kube.Create(context.Background(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: role.Name},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name},
		Subjects:   []rbacv1.Subject{{Kind: "User", Name: "operator"}},
	}))
	config := must(cluster.AddUser(envtest.User{Name: "operator"}, adminConfig)).Config()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			listsSecrets := request.Method == http.MethodGet && strings.HasSuffix(request.URL.Path, "/secrets")
			if listsSecrets && !strings.Contains(request.Header.Get("Accept"), "as=PartialObjectMetadata") {
				check(errors.New("the operator asked for the contents of all Secrets"))
			}
			if request.Method != http.MethodGet {
				if err := apiWrites.add(request); err != nil {
					return nil, err
				}
			}
			if hook, ok := afterRead.Load(request.URL.Path); ok && request.Method == http.MethodGet {
				defer hook.(func())()
			}
			return next.RoundTrip(request)
		})
	})
	return config
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// writeLog has the operator's writes to the API server, and can make some of them fail.
type writeLog struct {
	mu     sync.Mutex // guards lines
	lines  []string
	refuse sync.Map // from a namespace to a func(line string) bool
}

func (l *writeLog) add(request *http.Request) error {
	line := request.Method + " " + request.URL.Path
	_, after, _ := strings.Cut(line, "/namespaces/")
	namespace, _, _ := strings.Cut(after, "/")
	if refuses, ok := l.refuse.Load(namespace); ok && refuses.(func(string) bool)(line) {
		return fmt.Errorf("the test dropped %s", line)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, line)
	return nil
}

func (l *writeLog) in(namespace string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.lines), func(line string) bool { return !strings.Contains(line, "/namespaces/"+namespace+"/") })
}

// dialLocally keeps every connection on this machine.
func dialLocally(ctx context.Context, network, address string) (net.Conn, error) {
	if local, ok := services.Load(address); ok {
		address = local.(string)
	}
	if !strings.HasPrefix(address, "127.0.0.1:") {
		return nil, fmt.Errorf("nothing stands in for %s", address)
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

type runningOperator struct{ stop func() }

func startOperator(options controllers.Options) *runningOperator {
	return startOperatorAs(operatorConfig, options)
}

func startOperatorAs(config *rest.Config, options controllers.Options) *runningOperator {
	ctx, cancel := context.WithCancel(context.Background())
	var done sync.WaitGroup
	done.Go(func() {
		if err := controllers.Run(ctx, config, options); ctx.Err() == nil {
			check(fmt.Errorf("the operator ended: %w", err))
		}
	})
	return &runningOperator{stop: func() { cancel(); done.Wait() }}
}

// restartOperator does something while the operator is stopped.
func restartOperator(meanwhile func()) {
	running.stop()
	defer func() { running = startOperator(usualOptions) }()
	meanwhile()
}

// withOperator runs the rest of a test under other options.
func withOperator(t *testing.T, adjust func(*controllers.Options)) {
	options := usualOptions
	adjust(&options)
	running.stop()
	running = startOperator(options)
	t.Cleanup(func() { restartOperator(func() {}) })
}

// check is for what only a broken rig gets wrong. A panic skips TestMain's deferred calls, so it stops the API server itself.
func check(err error) {
	if err != nil {
		log.Printf("%v\n%s", err, debug.Stack()) // others may panic first, once the API server is gone
		stopCluster()
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
