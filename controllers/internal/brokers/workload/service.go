package workload

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/warrenmq/warren/api/v1beta1"
)

// NodesServiceName names the headless Service that gives each pod a name and exposes its metrics.
func NodesServiceName(broker *v1beta1.Broker) string { return broker.Name + "-nodes" }

// NodesService is the Broker's headless Service.
func NodesService(broker *v1beta1.Broker, _ *corev1.Service) *corev1.Service {
	s := service(broker, corev1.ServiceTypeClusterIP, []listener{metricsListener, peerListener})
	s.Spec.ClusterIP, s.Spec.PublishNotReadyAddresses = corev1.ClusterIPNone, true
	return s
}

// ClientService is the Service that the Broker's clients connect to.
func ClientService(broker *v1beta1.Broker, _ *corev1.Service) *corev1.Service {
	spec := cmp.Or(broker.Spec.Service, &v1beta1.BrokerService{})
	s := service(broker, cmp.Or(spec.Type, corev1.ServiceTypeClusterIP), clientListeners(broker))
	s.Annotations, s.Spec.LoadBalancerSourceRanges = spec.Annotations, spec.LoadBalancerSourceRanges
	s.Spec.LoadBalancerClass, s.Spec.ExternalTrafficPolicy = spec.LoadBalancerClass, spec.ExternalTrafficPolicy
	return s
}

func service(broker *v1beta1.Broker, serviceType corev1.ServiceType, listeners []listener) *corev1.Service {
	s := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Labels: selector(broker)}, Spec: corev1.ServiceSpec{Type: serviceType, Selector: selector(broker)}}
	// By name, a port leads only to the pods that have it while a change rolls out.
	for _, l := range listeners {
		s.Spec.Ports = append(s.Spec.Ports, corev1.ServicePort{Name: l.name, Protocol: corev1.ProtocolTCP, Port: l.port, TargetPort: intstr.FromString(l.name)})
	}
	return s
}
