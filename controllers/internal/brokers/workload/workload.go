// Package workload builds the Kubernetes objects that run a Broker. Its functions do no I/O. Those that build an
// object set only what the operator has an opinion on, and are given the object as it is now, which may be empty.
package workload

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/warrenmq/warren/api/v1beta1"
)

// Host is the name under which a Broker's Service is found in the cluster.
func Host(broker *v1beta1.Broker) string { return broker.Name + "." + broker.Namespace + ".svc" }

const instanceLabel = "app.kubernetes.io/instance"

func selector(broker *v1beta1.Broker) map[string]string {
	return map[string]string{"app.kubernetes.io/name": "warren-broker", instanceLabel: broker.Name}
}

// labelSecret leaves out instanceLabel. Argo CD prunes what has that label, unless it has an owner or is in Git.
func labelSecret(secret *corev1.Secret, broker *v1beta1.Broker) {
	secret.Labels = labels.Merge(secret.Labels, selector(broker))
	delete(secret.Labels, instanceLabel)
}

// IsIssued reports whether the operator issues the Broker's certificate.
func IsIssued(broker *v1beta1.Broker) bool {
	return broker.Spec.TLS != nil && broker.Spec.TLS.SecretName == ""
}

// AuthoritySecretName names the Secret with the key that signs an issued certificate. No pod mounts it.
func AuthoritySecretName(broker *v1beta1.Broker) string {
	return broker.Name + "-certificate-authority"
}

// CertificateSecretName names the Secret with the certificate of a Broker that has TLS.
func CertificateSecretName(broker *v1beta1.Broker) string {
	return cmp.Or(broker.Spec.TLS.SecretName, broker.Name+"-issued-certificate")
}

// ServerNames gives the names of the Broker's Service and pods, and the one of a forwarded port.
func ServerNames(broker *v1beta1.Broker) []string {
	const usualDomain = ".cluster.local"
	pods := "*." + NodesServiceName(broker) + "." + broker.Namespace + ".svc"
	return []string{broker.Name, broker.Name + "." + broker.Namespace, Host(broker), Host(broker) + usualDomain, pods, pods + usualDomain, "localhost"}
}

// SetCertificate makes a Secret hold a certificate and its key.
func SetCertificate(secret *corev1.Secret, broker *v1beta1.Broker, certificate, key []byte) {
	labelSecret(secret, broker)
	secret.Type = cmp.Or(secret.Type, corev1.SecretTypeTLS) // it cannot change
	secret.Data = map[string][]byte{corev1.TLSCertKey: certificate, corev1.TLSPrivateKeyKey: key}
}
