// Command warren-operator runs Warren's Kubernetes controllers. As `warren-operator install-crds`
// it creates or upgrades the resource definitions instead, and ends.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/warrenmq/warren/config/crd"
	"github.com/warrenmq/warren/controllers"
)

const installCRDs = "install-crds"

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "warren-operator:", err)
		os.Exit(1)
	}
}

func run() error {
	var options controllers.Options
	var level slog.Level
	flag.Usage = func() {
		fmt.Fprintf(flag.CommandLine.Output(), "Usage: warren-operator [%s] [flags]\n", installCRDs)
		flag.PrintDefaults()
	}
	flag.StringVar(&options.BrokerImage, "broker-image", "", "the `image` of Brokers that name none")
	flag.Func("default-broker", "the Broker, as `NAMESPACE/NAME`, for resources with no brokerRef", func(text string) error {
		namespace, name, _ := strings.Cut(text, "/")
		if text != "" && (namespace == "" || name == "" || strings.Contains(name, "/")) {
			return errors.New("write it as NAMESPACE/NAME")
		}
		options.DefaultBroker = types.NamespacedName{Namespace: namespace, Name: name}
		return nil
	})
	flag.BoolVar(&options.LeaderElect, "leader-elect", false, "work only while holding a lease, so that several copies can run")
	flag.StringVar(&options.LeaderElectionNamespace, "leader-election-namespace", "", "the lease's `namespace` (default: that of the pod, or of the kubeconfig's context)")
	flag.StringVar(&options.Deployment.Name, "deployment", "", "the `name` of the operator's own Deployment; when that is deleted, the operator removes its finalizers")
	flag.BoolVar(&options.RemovalGuard, "removal-guard", false, "apply an admission policy that refuses to delete the CRDs, and the namespace and rights of --deployment")
	flag.StringVar(&options.MetricsAddress, "metrics-bind-address", "0", "`HOST:PORT` for Prometheus metrics over HTTP, or 0 for none")
	flag.StringVar(&options.ProbeAddress, "health-probe-bind-address", "0", "`HOST:PORT` for /healthz and /readyz, or 0 for none")
	flag.TextVar(&level, "log-level", slog.LevelInfo, "debug, info, warn or error")
	flag.Parse()
	install := flag.Arg(0) == installCRDs
	if install {
		// The command line's flag set ends the program on an error.
		_ = flag.CommandLine.Parse(flag.Args()[1:])
	}
	if flag.NArg() > 0 {
		return fmt.Errorf("unknown argument %q: the only command is %s", flag.Arg(0), installCRDs)
	}
	if options.RemovalGuard && options.Deployment.Name == "" {
		return errors.New("--removal-guard needs --deployment")
	}

	logger := logr.FromSlogHandler(&lazyHandler{Handler: slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: level})})
	log.SetLogger(logger)
	klog.SetLogger(logger)
	restConfig, err := config.GetConfig()
	if err != nil {
		return fmt.Errorf("finding the cluster (see --kubeconfig): %w", err)
	}
	if install {
		return crd.Install(signals.SetupSignalHandler(), restConfig)
	}
	if options.LeaderElect && options.LeaderElectionNamespace == "" {
		if options.LeaderElectionNamespace, err = ownNamespace(); err != nil {
			return fmt.Errorf("finding a namespace for the lease (see --leader-election-namespace): %w", err)
		}
	}
	if options.Deployment.Name != "" {
		if options.Deployment.Namespace, err = ownNamespace(); err != nil {
			return fmt.Errorf("finding the namespace of --deployment: %w", err)
		}
	}
	if os.Getenv("GOGC") == "" {
		paceCollector()
	}
	options.MemoryLimit = keepWithinMemoryLimit()
	return controllers.Run(signals.SetupSignalHandler(), restConfig, options)
}

// ownNamespace is the one that kubectl would use in this place.
func ownNamespace() (string, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = flag.Lookup(config.KubeconfigFlagName).Value.String()
	namespace, _, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{}).Namespace()
	return namespace, err
}
