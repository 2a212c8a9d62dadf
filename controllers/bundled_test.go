package controllers_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	quantity "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/internal/testenv"
)

// newBundled has a Broker that the operator runs. No pod starts by itself here: see startPod.
func newBundled(t *testing.T, spec string) *world {
	if !onWarren() {
		t.Skip("a Broker's own pods never meet the RabbitMQ")
	}
	w := newNamespace(t, nil)
	w.vhost = "/"
	w.create("Broker", "broker", "%s", spec)
	return w
}

func (w *world) kubernetes(apiVersion, kind, name string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": apiVersion, "kind": kind, "metadata": map[string]any{"namespace": w.namespace, "name": name},
	}}
}

func (w *world) patch(object client.Object, change string) {
	check(kube.Patch(w.Context(), object, client.RawPatch(types.MergePatchType, must(yaml.YAMLToJSON([]byte("{"+change+"}"))))))
}

func awaitObject[T client.Object](w *world, name string, object T) T {
	w.Helper()
	w.await("reading "+name, nil, func() any { return kube.Get(w.Context(), client.ObjectKey{Namespace: w.namespace, Name: name}, object) })
	return object
}

func (w *world) statefulSet() *appsv1.StatefulSet {
	return awaitObject(w, "broker", &appsv1.StatefulSet{})
}

func (w *world) service() *corev1.Service { return awaitObject(w, "broker", &corev1.Service{}) }

func (w *world) container() corev1.Container { return w.statefulSet().Spec.Template.Spec.Containers[0] }

// reportPods does the StatefulSet controller's part.
func (w *world) reportPods(ready, updated int32) {
	set := w.statefulSet()
	set.Status = appsv1.StatefulSetStatus{ObservedGeneration: set.Generation, Replicas: 1, ReadyReplicas: ready, UpdatedReplicas: updated}
	check(kube.Status().Update(w.Context(), set))
}

// startPod does the kubelet's part, with a broker in this process behind the Service's name.
func (w *world) startPod(config broker.Config) *testBroker {
	w.statefulSet()
	config.AdminCredentials = w.TempDir()
	for _, key := range []string{"username", "password"} {
		check(os.WriteFile(filepath.Join(config.AdminCredentials, key), []byte(w.readSecret("broker-broker-credentials")[key]), 0o600))
	}
	pod := openWarren(config)
	for listener, port := range map[string]int{"amqp": 5672, "http": 15672, "amqps": 5671, "https": 15671} {
		if slices.Contains(w.container().Args, fmt.Sprintf("--%s=:%d", listener, port)) {
			services.Store(fmt.Sprintf("broker.%s.svc:%d", w.namespace, port), pod.warren.Addr(listener))
		}
	}
	w.reportPods(1, 1)
	return pod
}

func TestBundledBrokerIsReadyOnlyWhileItsPodAnswers(t *testing.T) {
	t.Parallel()
	w := newBundled(t, "")
	queue := w.create("Queue", "q", "").is("WaitingForBroker")
	w.brokerResource.is("WaitingForBroker", "no pod is ready")
	volume := broker.Config{DataDir: t.TempDir()}
	pod := w.startPod(volume)
	queue.ready()
	w.expect("product", "Warren", w.brokerResource.ready().field("status", "product"))

	pod.stop()
	w.reportPods(0, 1)
	w.brokerResource.is("BrokerUnreachable", "no pod is ready")
	queue.is("BrokerUnreachable")
	defer w.startPod(volume).stop()
	queue.ready()
}

func TestReinstalledBrokerFindsItsVolumeAndStillLogsIn(t *testing.T) {
	t.Parallel()
	w := newBundled(t, "")
	volume := broker.Config{DataDir: t.TempDir()}
	pod := w.startPod(volume)
	queue := w.create("Queue", "q", "").ready()
	login := w.readSecret("broker-broker-credentials")
	conn := must(pod.dial(login["username"], login["password"], "/"))
	c := channel{must(conn.Channel()), conn}
	check(c.Confirm(false))
	c.publish("", "q", "kept", nil)
	w.expect("what becomes of volumes", "Retain", w.statefulSet().Spec.PersistentVolumeClaimRetentionPolicy.WhenDeleted)

	w.brokerResource.delete().gone()
	queue.is("WaitingForBroker", "does not exist")
	pod.stop()
	check(kube.Delete(t.Context(), w.statefulSet())) // as the garbage collector would; it has not reached the Services yet
	w.deleteSecret("broker-broker-credentials")

	w.create("Broker", "broker", "")
	defer w.startPod(volume).stop()
	w.expect("messages", 1, queue.ready().field("status", "messages"))
	w.expect("the same password", false, w.readSecret("broker-broker-credentials")["password"] == login["password"])
	w.expect("the Service's owner", w.brokerResource.read().GetUID(), w.service().OwnerReferences[0].UID)
}

func TestBrokerPodsPassTheRestrictedLevelAndGetNoToken(t *testing.T) {
	t.Parallel()
	w := newBundled(t, "")
	w.label("pod-security.kubernetes.io/enforce", "restricted")
	spec := w.statefulSet().Spec.Template.Spec
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}})
	create := func(spec corev1.PodSpec) error {
		return kube.Create(t.Context(), &corev1.Pod{ObjectMeta: w.meta("broker-0"), Spec: spec}, client.DryRunAll)
	}
	lax := *spec.DeepCopy()
	lax.SecurityContext = nil
	w.await("the level is enforced", true, func() any { return create(lax) != nil })
	w.expect("admission", nil, create(spec))
	w.expect("token", false, *spec.AutomountServiceAccountToken)
}

func TestSpecChangesRollOut(t *testing.T) {
	t.Parallel()
	w := newBundled(t, "service: {annotations: {old: one}}")
	defer w.startPod(broker.Config{DataDir: t.TempDir()}).stop()
	w.expect("image", "warren:test", w.container().Image)
	w.brokerResource.ready().edit("image: 'warren:next', resources: {limits: {memory: 1Gi}}, service: {type: LoadBalancer, annotations: {old: null, new: two}}")
	w.brokerResource.is("Progressing")
	container, service := w.container(), w.service()
	w.expect("container", "[warren:next 1Gi]", []any{container.Image, container.Resources.Limits.Memory()})
	w.expect("Service", "[LoadBalancer  two]", []any{service.Spec.Type, service.Annotations["old"], service.Annotations["new"]})
	w.reportPods(1, 1)
	w.brokerResource.ready()

	w.brokerResource.edit("service: null").ready()
	w.expect("Service type", "ClusterIP", w.service().Spec.Type)
	w.brokerResource.edit("podLabels: {'not a label': x}").is("Rejected", "not a label")
	w.create("Queue", "q", "").ready()
}

func TestEditsToTheWorkloadAreReverted(t *testing.T) {
	t.Parallel()
	w := newBundled(t, "")
	set, service := w.statefulSet(), w.service()
	wanted := func() any { return string(must(yaml.Marshal([]any{w.statefulSet().Spec, w.service().Spec}))) }
	before := wanted()
	w.patch(set, `metadata: {labels: null}, spec: {replicas: 0, persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete},
		ordinals: {start: 3}, updateStrategy: {rollingUpdate: {partition: 1}},
		template: {spec: {hostNetwork: true, initContainers: [{name: extra, image: extra}]}}}`)
	w.patch(service, "spec: {type: NodePort, selector: {extra: label}, ports: [{name: amqp, port: 1}]}")
	w.await("the workload", before, wanted)

	nodes := awaitObject(w, "broker-nodes", &corev1.Service{})
	check(kube.Delete(t.Context(), nodes))
	w.expect("headless again", "None", awaitObject(w, "broker-nodes", &corev1.Service{}).Spec.ClusterIP)
}

func TestFieldsThatTheOperatorDoesNotSetAreLeftAlone(t *testing.T) {
	t.Parallel()
	w := newBundled(t, "service: {type: LoadBalancer}")
	w.patch(w.service(), "metadata: {annotations: {theirs: kept}}, spec: {externalTrafficPolicy: Local, sessionAffinity: ClientIP, ports: [{name: amqp, port: 1}]}")
	w.patch(w.statefulSet(), "spec: {template: {metadata: {annotations: {kubectl.kubernetes.io/restartedAt: noon}}}}")
	w.brokerResource.is("WaitingForBroker").edit("mqtt: {enabled: true}").is("WaitingForBroker")
	service := w.service()
	w.expect("Service", "[3 kept Local ClientIP]", []any{len(service.Spec.Ports), service.Annotations["theirs"], service.Spec.ExternalTrafficPolicy, service.Spec.SessionAffinity})
	w.expect("the restart", "noon", w.statefulSet().Spec.Template.Annotations["kubectl.kubernetes.io/restartedAt"])

	w.brokerResource.edit("service: null").is("WaitingForBroker")
	w.expect("Service type", "ClusterIP", w.service().Spec.Type)
}

func TestEntriesThatASpecRepeatsDoNotStopItsRollout(t *testing.T) {
	t.Parallel()
	w := newBundled(t, "")
	w.brokerResource.is("WaitingForBroker").edit("imagePullSecrets: [{name: a}, {name: b}, {name: a}]").is("WaitingForBroker")
	w.expect("pull secrets", "[{a} {b}]", w.statefulSet().Spec.Template.Spec.ImagePullSecrets)

	twice := `[{"op": "add", "path": "/spec/template/spec/containers/0/env", "value": [{"name": "A"}, {"name": "A"}]}]`
	check(kube.Patch(t.Context(), w.statefulSet(), client.RawPatch(types.JSONPatchType, []byte(twice))))
	w.await("variables", 0, func() any { return len(w.container().Env) })

	w.brokerResource.edit("topologySpreadConstraints: [%s, %[1]s]", "{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule}").is("Rejected", "zone")
}

func TestWorkloadThatWasWrittenByUpdatesIsTakenOverWithoutARestart(t *testing.T) {
	for _, manager := range []string{"warren-operator", "a-restore"} {
		w := newBundled(t, "mqtt: {enabled: true}, nodeSelector: {disk: fast}, service: {type: NodePort, annotations: {old: one}}")
		w.brokerResource.is("WaitingForBroker")
		var set *appsv1.StatefulSet
		var service *corev1.Service
		restartOperator(func() {
			set, service = w.statefulSet(), w.service()
			set.Spec.UpdateStrategy = appsv1.StatefulSetUpdateStrategy{} // so that the API server fills in its defaults
			for _, object := range []client.Object{set, service} {
				check(kube.Delete(t.Context(), object))
				object.SetResourceVersion("")
				object.SetManagedFields(nil)
				check(kube.Create(t.Context(), object, client.FieldOwner(manager)))
			}
		})
		w.brokerResource.edit("allowedNamespaces: {}").is("WaitingForBroker").edit("service: {annotations: null}").is("WaitingForBroker")
		w.expect("the StatefulSet's generation", set.Generation, w.statefulSet().Generation)
		w.expect("the Service", []any{service.Spec.ClusterIP, service.Spec.Ports, 0}, []any{w.service().Spec.ClusterIP, w.service().Spec.Ports, len(w.service().Annotations)})

		w.brokerResource.edit("mqtt: null, nodeSelector: null, replicas: 3").is("WaitingForBroker")
		spec := w.statefulSet().Spec
		w.expect("what is left", "[2 map[] {OnDelete nil}]", []any{len(w.service().Spec.Ports), spec.Template.Spec.NodeSelector, spec.UpdateStrategy})
	}
}

func TestSecretThatIsDeletedDuringAReconciliationDoesNotComeBack(t *testing.T) {
	t.Parallel()
	w := newBundled(t, "replicas: 3")
	w.brokerResource.is("WaitingForBroker")
	old := w.readSecret("broker-peer-secret")["secret"]
	deleteOnce := sync.OnceFunc(func() { w.deleteSecret("broker-peer-secret") })
	afterRead.Store("/api/v1/namespaces/"+w.namespace+"/secrets/broker-peer-secret", deleteOnce)
	w.brokerResource.edit("replicas: 5").is("WaitingForBroker")
	w.expect("the old secret is back", false, string(awaitObject(w, "broker-peer-secret", &corev1.Secret{}).Data["secret"]) == old)
}

func TestBrokerLeavesAServiceOfItsNameAlone(t *testing.T) {
	t.Parallel()
	w := newNamespace(t, nil)
	theirs := &corev1.Service{ObjectMeta: w.meta("broker"), Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}}
	check(kube.Create(t.Context(), theirs))
	w.create("Broker", "broker", "").is("Conflict", `Service named "broker"`)
	w.expect("version", theirs.ResourceVersion, w.service().ResourceVersion)
}

func TestVolumeGrowthIsPassedToTheClaim(t *testing.T) {
	t.Parallel()
	w := newNamespace(t, nil)
	class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: w.namespace}, Provisioner: "test"}
	check(kube.Create(t.Context(), class))
	w.create("Broker", "broker", "storage: {size: 1Gi, storageClassName: %s}", class.Name)
	w.expect("the first size", "1Gi", w.statefulSet().Spec.VolumeClaimTemplates[0].Spec.Resources.Requests.Storage())
	claim := w.claim("data-broker-0", "1Gi", &class.Name)
	w.bind(claim)
	size := func() any { return awaitObject(w, claim.Name, claim).Spec.Resources.Requests.Storage() }

	w.brokerResource.edit("storage: {size: 2Gi}").is("Rejected", "cannot grow to 2Gi")
	w.patch(class, "allowVolumeExpansion: true")
	w.await("size", "2Gi", size)
	w.brokerResource.edit("storage: {size: 500Mi}").is("WaitingForBroker")
	w.expect("size", "2Gi", size())

	claim = w.claim("data-broker-1", "1Gi", &class.Name)
	w.brokerResource.edit("storage: {size: 2Gi}, replicas: 3").is("WaitingForBroker")
	w.bind(claim)
	w.await("the size of a new claim", "2Gi", size)
}

func (w *world) claim(name, size string, class *string) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: w.meta(name), Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, StorageClassName: class,
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: quantity.MustParse(size)}},
	}}
	check(kube.Create(w.Context(), claim))
	return claim
}

func (w *world) bind(claim *corev1.PersistentVolumeClaim) {
	w.patch(claim, "spec: {volumeName: volume}")
	check(kube.Status().Patch(w.Context(), claim, client.RawPatch(types.MergePatchType, []byte(`{"status": {"phase": "Bound"}}`))))
}

func TestArgoCDPrunesNothingThatOutlivesABroker(t *testing.T) {
	t.Parallel()
	w := newNamespace(t, nil)
	claim := w.claim("data-broker-0", "10Gi", nil)
	w.create("Broker", "broker", "replicas: 3, tls: {}").is("WaitingForBroker")
	w.expect("the claim's options", "Prune=false,Delete=false", awaitObject(w, claim.Name, claim).Annotations["argocd.argoproj.io/sync-options"])
	for _, name := range []string{"broker-peer-secret", "broker-certificate-authority"} {
		secret := awaitObject(w, name, &corev1.Secret{})
		w.patch(secret, "metadata: {labels: {app.kubernetes.io/instance: broker}}") // as an earlier release left it
		w.await("the labels of "+name, "map[app.kubernetes.io/managed-by:warren-operator app.kubernetes.io/name:warren-broker]",
			func() any { return awaitObject(w, name, &corev1.Secret{}).Labels })
	}
}

func TestLoadBalancerGetsItsClassAndKeepsClientAddresses(t *testing.T) {
	t.Parallel()
	w := newBundled(t, "service: {type: LoadBalancer, loadBalancerClass: example.com/a, externalTrafficPolicy: Local}")
	spec := w.service().Spec
	w.expect("Service", "[example.com/a Local]", []any{*spec.LoadBalancerClass, spec.ExternalTrafficPolicy})
	w.brokerResource.edit("service: {externalTrafficPolicy: null}").is("WaitingForBroker")
	w.expect("policy", "Cluster", w.service().Spec.ExternalTrafficPolicy)
	w.brokerResource.edit("service: null").is("WaitingForBroker")
	w.brokerResource.edit("service: {type: LoadBalancer, loadBalancerClass: example.com/b}").is("WaitingForBroker")
	w.expect("class", "example.com/b", *w.service().Spec.LoadBalancerClass)
}

func TestConfigBecomesFlagsUnlessTheBrokerCouldNotRunWithIt(t *testing.T) {
	t.Parallel()
	w := newBundled(t, "config: {maxMessageSize: 64Mi, maxConnections: 9, memoryLimit: 1G, diskFreeLimit: 1Gi, handshakeTimeout: 5s, logLevel: warn, logFormat: json, anonymousUser: public}")
	args := w.container().Args
	for _, flag := range []string{
		"--max-message-size=67108864", "--max-connections=9", "--memory-limit=1000000000", "--disk-free-limit=1073741824",
		"--handshake-timeout=5s", "--log-level=warn", "--log-format=json", "--anonymous-user=public",
	} {
		w.expect(flag, true, slices.Contains(args, flag))
	}
	w.brokerResource.edit("config: {maxMessageSize: 1Gi}").is("Rejected", "config.maxMessageSize", "512Mi")
	w.brokerResource.edit("config: {maxMessageSize: 16m}").is("Rejected", "config.maxMessageSize", "unit")
	w.brokerResource.edit("config: {maxMessageSize: null}, resources: {limits: {memory: 512Mi}}").is("Rejected", "config.memoryLimit")
	w.brokerResource.edit("config: {memoryLimit: null, diskFreeLimit: 11Gi}").is("Rejected", "config.diskFreeLimit")
	w.expect("the flags", args, w.container().Args)
}

func TestPodsOnOpenShiftTakeTheIdsOfTheirNamespace(t *testing.T) {
	t.Parallel()
	w := newBundled(t, "")
	ids := func() any {
		context := w.statefulSet().Spec.Template.Spec.SecurityContext
		return string(must(json.Marshal([]*int64{context.RunAsUser, context.RunAsGroup, context.FSGroup})))
	}
	w.expect("elsewhere", "[65532,65532,65532]", ids())
	w.patch(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.namespace}},
		"metadata: {annotations: {openshift.io/sa.scc.uid-range: 1000680000/10000, openshift.io/sa.scc.supplemental-groups: 1000690000/10000}}")
	w.await("on OpenShift", "[null,null,1000690000]", ids)
}

func TestCertificateIsServedAndRotatesWithoutARestart(t *testing.T) {
	t.Parallel()
	w := newBundled(t, "tls: {secretName: tls, disableNonTLSListeners: true}")
	w.brokerResource.is("WaitingForDependency", `Secret "tls"`)
	host, config := "broker."+w.namespace+".svc", tlsPod(t)
	issue := func(name string) string {
		c := testenv.NewCertificate(name, name)
		check(c.Write(config.TLSCert, config.TLSKey))
		w.secret("tls", "tls.crt", string(c.CertPEM), "tls.key", string(c.KeyPEM))
		return string(c.CertPEM)
	}
	issue("elsewhere.example")
	w.brokerResource.is("Rejected", host)

	issue(host)
	defer w.startPod(config).stop()
	w.create("User", "app", "").ready()
	w.expect("plain AMQP is off", true, slices.Contains(w.container().Args, "--amqp="))
	generation := w.statefulSet().Generation

	renewed := issue(host)
	w.await("the CA in the User's Secret", renewed, func() any { return w.readSecret("app-user-credentials")["ca.crt"] })
	w.create("Queue", "q", "").ready()
	w.expect("the StatefulSet's generation", generation, w.statefulSet().Generation)
}
