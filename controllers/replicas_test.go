package controllers_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/internal/testenv"
)

// members gives those in the Broker's status, with a ! after each that is not ready.
func (w *world) members() any {
	var all []string
	for _, member := range w.brokerStatus().Members {
		all = append(all, member.Name+map[bool]string{false: "!"}[member.Ready])
	}
	return all
}

func (w *world) brokerStatus() v1beta1.BrokerStatus {
	return awaitObject(w, "broker", &v1beta1.Broker{}).Status
}

// publishThroughService leaves a confirmed message in a queue.
func (w *world) publishThroughService(queue string) {
	address, _ := services.Load(fmt.Sprintf("broker.%s.svc:5672", w.namespace))
	login := w.readSecret("broker-broker-credentials")
	conn := must(amqp.Dial(fmt.Sprintf("amqp://%s:%s@%s", login["username"], login["password"], address)))
	c := channel{must(conn.Channel()), conn}
	defer c.Close()
	check(c.Confirm(false))
	c.publish("", queue, "kept", nil)
}

func TestScalingKeepsMessagesAndGoesOnAfterAnOperatorRestart(t *testing.T) {
	w := newBundled(t, "")
	k := runKubelet(w)
	queue := w.create("Queue", "q", "").ready()
	w.publishThroughService("q")

	w.brokerResource.edit("replicas: 3").ready()
	w.expect("members", "[broker-0 broker-1 broker-2]", w.members())
	secret := w.readSecret("broker-peer-secret")

	started := k.started.Load()
	w.brokerResource.edit("replicas: 5")
	w.await("a restart of an old pod", true, func() any { return k.started.Load() > started+2 })
	restartOperator(func() {})
	w.brokerResource.ready()
	w.expect("members", "[broker-0 broker-1 broker-2 broker-3 broker-4]", w.members())
	w.expect("starts of two new pods and three old", 5, k.started.Load()-started)

	w.brokerResource.edit("replicas: 3").ready()
	w.expect("pods and members", "[3 [broker-0 broker-1 broker-2]]", []any{*w.statefulSet().Spec.Replicas, w.members()})
	w.brokerResource.edit("replicas: 1").ready()
	w.expect("runs alone", false, strings.Contains(fmt.Sprint(w.container().Args), "--peers"))
	w.expect("the peer secret", secret, w.readSecret("broker-peer-secret"))
	w.await("messages", 1, func() any { return queue.ready().field("status", "messages") })
}

func TestShrinkingToAPodThatHasLostItsVolumeKeepsTheMessages(t *testing.T) {
	t.Parallel()
	w := newBundled(t, "replicas: 3")
	k := runKubelet(w)
	queue := w.create("Queue", "q", "").ready()
	w.brokerResource.ready()
	w.publishThroughService("q")

	k.evicted.Store(0b001)
	w.brokerResource.is("Degraded")
	k.wiped.Store(0b001)
	w.brokerResource.edit("replicas: 1").is("Progressing")
	w.await("pod 0 has the new peers", true, func() any {
		return !strings.Contains(fmt.Sprint(awaitObject(w, "broker-0", &corev1.Pod{}).Spec.Containers[0].Args), "broker-1")
	})
	k.evicted.Store(0)
	w.brokerResource.ready()
	w.expect("pods", 1, *w.statefulSet().Spec.Replicas)
	w.await("messages", 1, func() any { return queue.ready().field("status", "messages") })
}

func (w *world) podsAndJoinOnly() any {
	return []any{*w.statefulSet().Spec.Replicas, slices.Contains(w.container().Args, "--join-only")}
}

func TestClusterThatNeverFormedCanShrink(t *testing.T) {
	t.Parallel()
	w := newBundled(t, "replicas: 3")
	k := runKubelet(w)
	k.evicted.Store(0b110)
	w.brokerResource.is("WaitingForBroker").edit("replicas: 1").ready()
}

func TestPodsThatMayHoldTheDataAreRememberedWithoutThePeerSecret(t *testing.T) {
	t.Parallel()
	w := newNamespace(t, nil)
	w.bind(w.claim("data-broker-1", "10Gi", nil))
	w.create("Broker", "broker", "replicas: 1").is("WaitingForBroker", "set spec.replicas back to 3")
	w.expect("by the claims", "[3 true]", w.podsAndJoinOnly())

	w.brokerResource.edit("replicas: 5").is("WaitingForBroker")
	w.expect("with every pod listed", "[5 false]", w.podsAndJoinOnly())
	w.brokerResource.edit("replicas: 3").is("WaitingForBroker")
	w.deleteSecret("broker-peer-secret")
	w.expect("by the StatefulSet", "5", awaitObject(w, "broker-peer-secret", &corev1.Secret{}).Annotations["warrenmq.io/pods"])
	w.expect("while shrinking", "[5 true]", w.podsAndJoinOnly())
}

func TestCorrectedImageReachesASinglePod(t *testing.T) {
	t.Parallel()
	w := newBundled(t, fmt.Sprintf("image: %q", brokenImage))
	runKubelet(w)
	awaitObject(w, "broker-0", &corev1.Pod{})
	w.brokerResource.edit("image: null").ready()
}

func TestBadImageStopsAtOnePodAndIsUndone(t *testing.T) {
	t.Parallel()
	w := newBundled(t, "replicas: 3")
	k := runKubelet(w)
	w.brokerResource.ready().edit("image: %q", brokenImage).is("Progressing", "ImagePullBackOff")
	w.create("Queue", "q", "").ready()
	w.brokerResource.edit("image: null").ready()
	w.expect("starts of three pods, and of the broken one again", 4, k.started.Load())
	w.brokerResource.edit("resources: {limits: {memory: 1Gi}}").ready()
	w.expect("starts once a good change has reached each pod", 7, k.started.Load())
}

func TestStatusFollowsAFailoverAndALostMajority(t *testing.T) {
	t.Parallel()
	w := newBundled(t, "replicas: 3")
	k := runKubelet(w)
	queue := w.create("Queue", "q", "").ready()
	w.brokerResource.ready()
	leader := w.brokerStatus().Leader
	bit := int32(1) << slices.Index([]string{"broker-0", "broker-1", "broker-2"}, leader)

	k.evicted.Store(bit)
	w.brokerResource.is("Degraded", "2 of 3", leader)
	w.await("the old leader is not ready", true, func() any { return slices.Contains(w.members().([]string), leader+"!") })
	w.await("another leads", true, func() any { return !slices.Contains([]string{"", leader}, w.brokerStatus().Leader) })
	w.create("Queue", "during", "").ready()

	k.evicted.Store(0b011)
	w.brokerResource.is("NoMajority", "warren recover", "broker-0", "broker-1")
	w.expect("leader", "", w.brokerStatus().Leader)
	queue.is("BrokerUnreachable")

	k.evicted.Store(0)
	queue.ready()
	w.brokerResource.ready()
}

func TestRecoveryOnThePeerSecretBringsBackALostMajority(t *testing.T) {
	t.Parallel()
	w := newBundled(t, "replicas: 3")
	k := runKubelet(w)
	queue := w.create("Queue", "q", "").ready()
	w.brokerResource.ready()
	w.publishThroughService("q")
	survivor := w.brokerStatus().Leader
	lost := 0b111 &^ (int32(1) << slices.Index([]string{"broker-0", "broker-1", "broker-2"}, survivor))
	k.evicted.Store(lost)
	w.brokerResource.is("NoMajority")
	k.wiped.Store(lost)
	k.evicted.Store(0)

	order := func(value string) {
		w.patch(awaitObject(w, "broker-peer-secret", &corev1.Secret{}), fmt.Sprintf("metadata: {annotations: {%s: %q}}", v1beta1.RecoveryAnnotation, value))
	}
	order("other-0:1")
	w.brokerResource.is("Rejected", v1beta1.RecoveryAnnotation)
	order(survivor + ":1")
	w.brokerResource.ready()
	w.expect("members", "[broker-0 broker-1 broker-2]", w.members())
	w.await("messages", 1, func() any { return queue.ready().field("status", "messages") })
}

func TestNewPeerSecretRestartsAllPods(t *testing.T) {
	t.Parallel()
	w := newBundled(t, "replicas: 3")
	k := runKubelet(w)
	w.brokerResource.ready()
	w.deleteSecret("broker-peer-secret")
	w.await("starts", 6, func() any { return k.started.Load() })
	w.create("Queue", "q", "").ready()
	w.brokerResource.ready()
}

func TestReinstalledBrokerStartsEveryPodThatMayBeAMember(t *testing.T) {
	t.Parallel()
	w := newBundled(t, "replicas: 3")
	set, secret := w.statefulSet(), awaitObject(w, "broker-peer-secret", &corev1.Secret{})
	w.expect("the Secret's owners", 0, len(secret.OwnerReferences))
	w.brokerResource.is("WaitingForBroker").delete().gone()
	check(kube.Delete(t.Context(), set))

	w.create("Broker", "broker", "replicas: 1").is("WaitingForBroker")
	w.expect("pods", 3, *w.statefulSet().Spec.Replicas)
	w.expect("the secret", string(secret.Data["secret"]), w.readSecret(secret.Name)["secret"])
}

func TestReplicasAreKeptApartAndDrainedOneAtATime(t *testing.T) {
	t.Parallel()
	w := newBundled(t, "replicas: 3")
	apart := func() any {
		return w.statefulSet().Spec.Template.Spec.Affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution[0].PodAffinityTerm.TopologyKey
	}
	w.expect("anti-affinity", corev1.LabelHostname, apart())
	budget := awaitObject(w, "broker", &policyv1.PodDisruptionBudget{})
	w.patch(budget, "spec: {maxUnavailable: 3}")
	w.await("the budget", 1, func() any { return awaitObject(w, "broker", budget).Spec.MaxUnavailable })
	w.brokerResource.edit("affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: {topologyKey: rack}}]}}")
	w.await("anti-affinity", "rack", apart)
}

func TestProtocolPortsAppearInTheServiceAndTheSecrets(t *testing.T) {
	t.Parallel()
	w := newBundled(t, "")
	defer w.startPod(broker.Config{DataDir: t.TempDir()}).stop()
	w.create("User", "app", "").ready()
	ports := func() any {
		var all []int32
		for _, port := range w.service().Spec.Ports {
			all = append(all, port.Port)
		}
		return all
	}
	inSecret := func(name string) func() any {
		return func() any {
			data := w.readSecret(name)
			for key := range data {
				if !strings.HasSuffix(key, "Port") {
					delete(data, key)
				}
			}
			return data
		}
	}
	w.expect("ports", "[5672 15672]", ports())
	w.expect("MQTT is off", true, slices.Contains(w.container().Args, "--mqtt="))

	w.brokerResource.edit("mqtt: {enabled: true}, stomp: {webSocket: true}")
	w.await("ports", "[5672 15672 1883 15674]", ports)
	w.await("the User's Secret", "map[mqttPort:1883 stompWebSocketPort:15674]", inSecret("app-user-credentials"))

	c := testenv.NewCertificate("broker", "broker."+w.namespace+".svc")
	w.secret("tls", "tls.crt", string(c.CertPEM), "tls.key", string(c.KeyPEM))
	w.brokerResource.edit("tls: {secretName: tls, disableNonTLSListeners: true}, mqtt: {webSocket: true}, stomp: {enabled: true}")
	w.await("ports", "[5671 15671 8883 15676 61614 15673]", ports)
	w.expect("the Broker's Secret", "map[mqttTlsPort:8883 mqttWebSocketTlsPort:15676 stompTlsPort:61614 stompWebSocketTlsPort:15673]", inSecret("broker-broker-credentials")())
}
