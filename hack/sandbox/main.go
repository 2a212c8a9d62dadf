// Command sandbox is `make run`: an API server, the operator, a broker and the samples, on loopback until Ctrl-C.
// It runs from the repository's root, with etcd, kube-apiserver and kubectl in KUBEBUILDER_ASSETS.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	controllerlog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/controllers"
	"github.com/warrenmq/warren/internal/testenv/apiserver"
)

func main() {
	log.SetFlags(0)
	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// Whatever Ctrl-C cuts short is no failure.
	if err := run(interrupted, os.Stdout); interrupted.Err() == nil {
		log.Fatal(err)
	}
	stop()
}

// run returns when something fails or ctx ends, with everything stopped and the data removed.
func run(ctx context.Context, out io.Writer) (err error) {
	dir, err := os.MkdirTemp("", "warren-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	logFile, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		return err
	}
	defer logFile.Close()
	handler := slog.NewTextHandler(logFile, nil)
	controllerlog.SetLogger(logr.FromSlogHandler(handler))
	klog.SetLogger(logr.FromSlogHandler(handler))

	fmt.Fprintln(out, "Starting etcd, kube-apiserver, the broker and the operator.")
	cluster, err := apiserver.Start(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	b, err := broker.Open(broker.Config{
		DataDir: filepath.Join(dir, "data"),
		AMQP:    loopback("5672"),
		HTTP:    loopback("15672"),
		Metrics: loopback("15692"),
		MQTT:    loopback("1883"),
		STOMP:   loopback("61613"),
		Logger:  slog.New(handler),
	})
	if err != nil {
		return err
	}
	err = serve(ctx, tour{out: out, cluster: cluster, broker: b, logFile: logFile.Name()})
	return errors.Join(err, b.Close())
}

// serve runs the operator, gives the tour, and waits.
func serve(ctx context.Context, t tour) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return controllers.Run(ctx, t.cluster.Config, controllers.Options{
			DefaultBroker:  types.NamespacedName{Namespace: "default", Name: "warren"},
			MetricsAddress: "0",
			ProbeAddress:   "0",
		})
	})
	group.Go(func() error { return t.give(ctx) })
	group.Go(func() error {
		select {
		case err := <-t.broker.Failed():
			return err
		case <-ctx.Done():
			return nil
		}
	})
	return group.Wait()
}

// loopback returns the address of a protocol's usual port or, if that is in use, of any free one.
func loopback(usualPort string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:"+usualPort)
	if err != nil {
		return "127.0.0.1:0"
	}
	defer listener.Close()
	return listener.Addr().String()
}
