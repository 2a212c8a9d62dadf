package workload

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/credentials"
)

// ContainerName names the broker's container in a pod.
const ContainerName = "broker"

const (
	dataPath   = "/var/lib/warren"
	secretPath = "/etc/warren"

	credentialsAnnotation = "warrenmq.io/credentials"
)

func podTemplate(broker *v1beta1.Broker, namespace metav1.Object, image, password string) corev1.PodTemplateSpec {
	annotations := labels.Merge(broker.Spec.PodAnnotations, map[string]string{credentialsAnnotation: digest(string(broker.UID) + password)})
	pod := podSpec(broker, image)
	pod.SecurityContext = securityContext(namespace)
	addArguments(&pod, configFlags(broker)...)
	mountSecret(&pod, "admin", credentials.BrokerSecretName(broker), credentials.UsernameKey, credentials.PasswordKey)
	addArguments(&pod, "--admin-credentials="+path.Join(secretPath, "admin"))
	if broker.Spec.TLS != nil {
		addTLS(&pod, broker)
	}
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: labels.Merge(broker.Spec.PodLabels, selector(broker)), Annotations: annotations},
		Spec:       pod,
	}
}

// digest changes a pod's template along with a secret, and is too short to give the secret away.
func digest(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return fmt.Sprintf("%x", sum[:4])
}

func podSpec(broker *v1beta1.Broker, image string) corev1.PodSpec {
	var pullSecrets []corev1.LocalObjectReference
	for _, secret := range broker.Spec.ImagePullSecrets {
		if !slices.Contains(pullSecrets, secret) { // server-side apply takes no entry twice
			pullSecrets = append(pullSecrets, secret)
		}
	}
	return corev1.PodSpec{
		Containers:                    []corev1.Container{container(broker, image)},
		AutomountServiceAccountToken:  new(false),
		EnableServiceLinks:            new(false),
		TerminationGracePeriodSeconds: new(int64(60)),
		ImagePullSecrets:              pullSecrets,
		NodeSelector:                  broker.Spec.NodeSelector,
		Affinity:                      broker.Spec.Affinity,
		Tolerations:                   broker.Spec.Tolerations,
		TopologySpreadConstraints:     broker.Spec.TopologySpreadConstraints,
		PriorityClassName:             broker.Spec.PriorityClassName,
	}
}

func container(broker *v1beta1.Broker, image string) corev1.Container {
	c := corev1.Container{
		Name:            ContainerName,
		Image:           image,
		ImagePullPolicy: cmp.Or(broker.Spec.ImagePullPolicy, corev1.PullIfNotPresent),
		Command:         []string{"/warren-broker"},
		// A folder inside the volume, whose root belongs to the provisioner and may hold lost+found.
		Args:         []string{"--data-dir=" + path.Join(dataPath, "data")},
		VolumeMounts: []corev1.VolumeMount{{Name: dataVolume, MountPath: dataPath}},
		Resources: *cmp.Or(broker.Spec.Resources, &corev1.ResourceRequirements{Requests: corev1.ResourceList{
			corev1.ResourceCPU:    resource.MustParse("100m"),
			corev1.ResourceMemory: resource.MustParse("128Mi"),
		}}),
		// Recovering a large volume may take long, and a restart would only begin it again.
		StartupProbe:   probe("/healthz", 1, 1800),
		LivenessProbe:  probe("/healthz", 10, 6),
		ReadinessProbe: probe("/readyz", 2, 3),
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false),
			ReadOnlyRootFilesystem:   new(true),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	for _, l := range append(clientListeners(broker), metricsListener) {
		listen(&c, l)
	}
	for _, l := range closedListeners(broker) {
		c.Args = append(c.Args, "--"+l.name+"=")
	}
	return c
}

func listen(c *corev1.Container, l listener) {
	c.Args = append(c.Args, fmt.Sprintf("--%s=:%d", l.name, l.port))
	c.Ports = append(c.Ports, corev1.ContainerPort{Name: l.name, ContainerPort: l.port, Protocol: corev1.ProtocolTCP})
}

func probe(route string, periodSeconds, failures int32) *corev1.Probe {
	return &corev1.Probe{
		ProbeHandler: corev1.ProbeHandler{
			HTTPGet: &corev1.HTTPGetAction{Path: route, Port: intstr.FromString(metricsListener.name)},
		},
		PeriodSeconds:    periodSeconds,
		FailureThreshold: failures,
		TimeoutSeconds:   5,
	}
}

// addTLS mounts the certificates. The kubelet renews the files and the broker reads them again, so a rotation restarts nothing.
func addTLS(pod *corev1.PodSpec, broker *v1beta1.Broker) {
	mountSecret(pod, "tls", CertificateSecretName(broker), corev1.TLSCertKey, corev1.TLSPrivateKeyKey)
	addArguments(pod,
		"--tls-cert="+path.Join(secretPath, "tls", corev1.TLSCertKey),
		"--tls-key="+path.Join(secretPath, "tls", corev1.TLSPrivateKeyKey))
	if clientCA := broker.Spec.TLS.CASecretName; clientCA != "" {
		mountSecret(pod, "client-ca", clientCA, credentials.CAKey)
		addArguments(pod, "--tls-client-ca="+path.Join(secretPath, "client-ca", credentials.CAKey))
	}
}

func addArguments(pod *corev1.PodSpec, arguments ...string) {
	pod.Containers[0].Args = append(pod.Containers[0].Args, arguments...)
}

// mountSecret puts some keys of a Secret in a folder of secretPath that is named like the volume.
func mountSecret(pod *corev1.PodSpec, volume, secret string, keys ...string) {
	source := &corev1.SecretVolumeSource{SecretName: secret, DefaultMode: new(int32(0o440))}
	for _, key := range keys {
		source.Items = append(source.Items, corev1.KeyToPath{Key: key, Path: key})
	}
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{Secret: source}})
	broker := &pod.Containers[0]
	broker.VolumeMounts = append(broker.VolumeMounts, corev1.VolumeMount{Name: volume, MountPath: path.Join(secretPath, volume), ReadOnly: true})
}
