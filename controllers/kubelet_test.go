package controllers_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/broker"
)

const (
	// brokenImage cannot be pulled.
	brokenImage = "warren:broken"
	// unreadyAfter is how long a readiness probe must fail.
	unreadyAfter = 4 * time.Second
)

var podAddresses atomic.Int32

// kubelet does the part of the StatefulSet controller, the kubelet and the Service, with brokers in this process.
type kubelet struct {
	w     *world
	slots [5]slot
	// evicted has the ordinals whose pods cannot run, as bits. started counts the brokers that have been started.
	evicted, started atomic.Int32
	// wiped has the ordinals whose brokers find an empty volume at their next start, as bits.
	wiped atomic.Int32
}

// slot is what belongs to an ordinal.
type slot struct {
	name, volume, ip, peerAddress string
	process                       *testBroker
	lastReady                     time.Time
}

func runKubelet(w *world) *kubelet {
	if !onWarren() {
		w.Skip("it runs only brokers of its own")
	}
	k := &kubelet{w: w}
	for i := range k.slots {
		k.slots[i] = slot{name: fmt.Sprint("broker-", i), volume: w.TempDir(), ip: fmt.Sprint("10.0.0.", podAddresses.Add(1)), peerAddress: lastingAddress()}
	}
	var done sync.WaitGroup
	done.Go(func() {
		for ; w.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
			k.sync(context.Background())
		}
		for i := range k.slots {
			done.Go(k.slots[i].stop)
		}
	})
	w.Cleanup(done.Wait)
	return k
}

// lastingAddress has a free port below those that the system hands out, so that it stays free between restarts.
func lastingAddress() string {
	for {
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", 16000+rand.IntN(16000))); err == nil {
			check(listener.Close())
			return listener.Addr().String()
		}
	}
}

// sync ignores the API server's errors, since the next round starts afresh.
func (k *kubelet) sync(ctx context.Context) {
	set := &appsv1.StatefulSet{}
	if kube.Get(ctx, client.ObjectKey{Namespace: k.w.namespace, Name: "broker"}, set) != nil {
		return
	}
	revision := fmt.Sprintf("%x", sha256.Sum256([]byte(set.Spec.Template.String())))[:10]
	set.Status = appsv1.StatefulSetStatus{ObservedGeneration: set.Generation, UpdateRevision: revision, Replicas: *set.Spec.Replicas}
	for i := range k.slots {
		s, pod := &k.slots[i], &corev1.Pod{}
		exists := kube.Get(ctx, client.ObjectKey{Namespace: k.w.namespace, Name: s.name}, pod) == nil
		current := pod.Labels[appsv1.StatefulSetRevisionLabel] == revision
		switch wanted := i < int(*set.Spec.Replicas); {
		case !exists:
			if s.stop(); wanted {
				_ = kube.Create(ctx, newPod(set, s.name))
			}
		// As in early Kubernetes 1.35, a pod that is not ready is not updated.
		case !wanted, !current && s.probe() && set.Spec.UpdateStrategy.Type == appsv1.RollingUpdateStatefulSetStrategyType:
			_ = kube.Delete(ctx, pod)
		default:
			if s.process == nil && k.wiped.And(^(1<<i))&(1<<i) != 0 {
				check(os.RemoveAll(filepath.Join(s.volume, "data")))
			}
			if k.run(ctx, s, pod, k.evicted.Load()&(1<<i) != 0) {
				set.Status.ReadyReplicas++
			}
			if current {
				set.Status.UpdatedReplicas++
			}
		}
	}
	_ = kube.Status().Update(ctx, set)
}

func newPod(set *appsv1.StatefulSet, name string) *corev1.Pod {
	template := set.Spec.Template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.Name = set.Namespace, name
	pod.Labels = labels.Merge(pod.Labels, labels.Set{appsv1.StatefulSetRevisionLabel: set.Status.UpdateRevision})
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("StatefulSet"))}
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "data"})
	return pod
}

// run keeps a pod's broker running if it can, and reports whether it is ready.
func (k *kubelet) run(ctx context.Context, s *slot, pod *corev1.Pod, evicted bool) bool {
	container := pod.Spec.Containers[0]
	state := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	if evicted || container.Image == brokenImage {
		s.stop()
		state = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}
	} else if s.process == nil {
		s.process = openWarren(k.configure(ctx, s, container.Args))
		services.Store(s.ip+":15692", s.process.warren.Addr("metrics"))
		k.started.Add(1)
	}
	ready := corev1.ConditionFalse
	if s.probe() {
		ready = corev1.ConditionTrue
		services.Store(fmt.Sprintf("broker.%s.svc:5672", k.w.namespace), s.process.amqp)
		services.Store(fmt.Sprintf("broker.%s.svc:15672", k.w.namespace), s.process.http)
	}
	status := corev1.PodStatus{
		PodIP: s.ip, QOSClass: pod.Status.QOSClass, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}},
		ContainerStatuses: []corev1.ContainerStatus{{Name: container.Name, State: state}},
	}
	if len(pod.Status.ContainerStatuses) == 0 || pod.Status.ContainerStatuses[0].State.String() != state.String() || pod.Status.Conditions[0].Status != ready {
		pod.Status = status
		_ = kube.Status().Update(ctx, pod)
	}
	return ready == corev1.ConditionTrue
}

func (k *kubelet) configure(ctx context.Context, s *slot, args []string) broker.Config {
	mount := func(name string) string {
		secret, dir := &corev1.Secret{}, filepath.Join(s.volume, name)
		check(kube.Get(ctx, client.ObjectKey{Namespace: k.w.namespace, Name: name}, secret))
		check(os.MkdirAll(dir, 0o700))
		for key, value := range secret.Data {
			check(os.WriteFile(filepath.Join(dir, key), value, 0o600))
		}
		return dir
	}
	config := broker.Config{DataDir: filepath.Join(s.volume, "data"), Node: s.name, Metrics: "127.0.0.1:0", AdminCredentials: mount("broker-broker-credentials")}
	if i := slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--peers=") }); i >= 0 {
		config.Peers, config.PeerListen = strings.TrimPrefix(args[i], "--peers="), s.peerAddress
		config.JoinOnly = slices.Contains(args, "--join-only")
		for _, arg := range args {
			if recovery, found := strings.CutPrefix(arg, "--recover-from="); found {
				config.RecoverFrom = recovery
			}
		}
		config.PeerSecret = filepath.Join(mount("broker-peer-secret"), "secret")
		for i := range k.slots {
			config.Peers = strings.Replace(config.Peers, fmt.Sprintf("broker-%d.broker-nodes.%s.svc:25672", i, k.w.namespace), k.slots[i].peerAddress, 1)
		}
	}
	return config
}

func (s *slot) probe() bool {
	if s.process == nil {
		return false
	}
	response, err := http.Get("http://" + s.process.warren.Addr("metrics") + "/readyz")
	check(err)
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		s.lastReady = time.Now()
	}
	return time.Since(s.lastReady) < unreadyAfter
}

func (s *slot) stop() {
	if s.process != nil {
		services.Delete(s.ip + ":15692")
		s.process.stop()
	}
	s.process, s.lastReady = nil, time.Time{}
}
