package workload

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/warrenmq/warren/api/v1beta1"
)

// ownAnnotations lists the annotations that came from the spec, so that they can be told from those of other controllers.
const ownAnnotations = "warrenmq.io/annotations"

// NodesServiceName names the headless Service that gives each pod a name and exposes its metrics.
func NodesServiceName(broker *v1beta1.Broker) string { return broker.Name + "-nodes" }

// ShapeNodesService makes a Service the Broker's headless one.
func ShapeNodesService(service *corev1.Service, broker *v1beta1.Broker) {
	shapeService(service, broker, corev1.ServiceTypeClusterIP, []listener{metricsListener, peerListener})
	service.Spec.ClusterIP = corev1.ClusterIPNone
	service.Spec.PublishNotReadyAddresses = true
}

// ShapeClientService makes a Service the one that the Broker's clients connect to.
func ShapeClientService(service *corev1.Service, broker *v1beta1.Broker) {
	spec := cmp.Or(broker.Spec.Service, &v1beta1.BrokerService{})
	shapeService(service, broker, cmp.Or(spec.Type, corev1.ServiceTypeClusterIP), clientListeners(broker))
	service.Spec.LoadBalancerSourceRanges = spec.LoadBalancerSourceRanges

	for key := range strings.SplitSeq(service.Annotations[ownAnnotations], ",") {
		delete(service.Annotations, key)
	}
	delete(service.Annotations, ownAnnotations)
	if len(spec.Annotations) > 0 {
		keys := strings.Join(slices.Sorted(maps.Keys(spec.Annotations)), ",")
		service.Annotations = merged(service.Annotations, spec.Annotations, map[string]string{ownAnnotations: keys})
	}
}

// shapeService sets the whole spec, but for what the cluster has allocated.
func shapeService(service *corev1.Service, broker *v1beta1.Broker, serviceType corev1.ServiceType, listeners []listener) {
	label(&service.ObjectMeta, broker)
	old := service.Spec
	service.Spec = corev1.ServiceSpec{
		Type:                  serviceType,
		Selector:              selector(broker),
		SessionAffinity:       corev1.ServiceAffinityNone,
		InternalTrafficPolicy: new(corev1.ServiceInternalTrafficPolicyCluster),
		ClusterIP:             old.ClusterIP,
		ClusterIPs:            old.ClusterIPs,
		IPFamilies:            old.IPFamilies,
		IPFamilyPolicy:        old.IPFamilyPolicy,
	}
	nodePorts := map[string]int32{}
	if serviceType != corev1.ServiceTypeClusterIP {
		service.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyCluster
		for _, port := range old.Ports {
			nodePorts[port.Name] = port.NodePort
		}
	}
	if serviceType == corev1.ServiceTypeLoadBalancer {
		service.Spec.AllocateLoadBalancerNodePorts = new(true)
		service.Spec.LoadBalancerClass = old.LoadBalancerClass
	}
	// By name, a port leads only to the pods that have it while a change rolls out.
	for _, l := range listeners {
		service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{
			Name: l.name, Protocol: corev1.ProtocolTCP, Port: l.port, TargetPort: intstr.FromString(l.name), NodePort: nodePorts[l.name],
		})
	}
}
