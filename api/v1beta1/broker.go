package v1beta1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// BrokerSpec describes a broker that the operator runs or, with external, one that runs elsewhere.
// +kubebuilder:validation:XValidation:rule="!has(self.external) || !(has(self.replicas) && self.replicas != 1 || has(self.config) || has(self.mqtt) || has(self.stomp) || has(self.image) || has(self.imagePullPolicy) || has(self.imagePullSecrets) || has(self.storage) || has(self.resources) || has(self.service) || has(self.tls) || has(self.nodeSelector) || has(self.affinity) || has(self.tolerations) || has(self.topologySpreadConstraints) || has(self.priorityClassName) || has(self.podLabels) || has(self.podAnnotations))",message="an external Broker runs no pods; remove every field but external, allowedNamespaces, sharedVhostNamespaces and namespaceLimits"
// +kubebuilder:validation:XValidation:rule="has(self.external) == has(oldSelf.external)",message="external cannot be added or removed; create another Broker"
// +kubebuilder:validation:XValidation:rule="(has(self.storage) && has(self.storage.storageClassName) ? self.storage.storageClassName : '-') == (has(oldSelf.storage) && has(oldSelf.storage.storageClassName) ? oldSelf.storage.storageClassName : '-')",message="storage.storageClassName cannot change, because a volume keeps its class; create another Broker"
type BrokerSpec struct {
	// External points at a Warren or RabbitMQ broker that runs elsewhere. The operator then runs no pods.
	// +optional
	External *ExternalBroker `json:"external,omitempty"`

	// AllowedNamespaces selects the namespaces, besides its own, whose resources may use this Broker.
	// Absent admits no other, and {} admits all.
	// +optional
	AllowedNamespaces *metav1.LabelSelector `json:"allowedNamespaces,omitempty"`

	// SharedVhostNamespaces selects the namespaces, besides its own, that share the vhost / and may use vhosts without an owner.
	// They must trust each other. Every other namespace gets the vhost ns.NAMESPACE. Absent selects only those in status.migration.
	// +optional
	SharedVhostNamespaces *metav1.LabelSelector `json:"sharedVhostNamespaces,omitempty"`

	// NamespaceLimits caps each vhost that belongs to another namespace. A Vhost there can lower them, and cannot raise them.
	// +optional
	NamespaceLimits *VhostLimits `json:"namespaceLimits,omitempty"`

	// Replicas is the number of broker pods: 1, 3 or 5. Three ride out the loss of one, and five the loss of two.
	// It can be changed while the broker runs.
	// +kubebuilder:default=1
	// +kubebuilder:validation:XValidation:rule="self in [1, 3, 5]",message="replicas must be 1, 3 or 5"
	// +optional
	Replicas int32 `json:"replicas,omitempty"`

	// Image is the broker's container image. It defaults to the operator's --broker-image. A change rolls out.
	// +optional
	Image string `json:"image,omitempty"`

	// ImagePullPolicy says when the image is pulled. It defaults to IfNotPresent.
	// +kubebuilder:validation:Enum=Always;IfNotPresent;Never
	// +optional
	ImagePullPolicy corev1.PullPolicy `json:"imagePullPolicy,omitempty"`

	// ImagePullSecrets name the Secrets with which the image is pulled.
	// +optional
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`

	// Storage describes each pod's volume. The operator never deletes a volume.
	// +optional
	Storage *BrokerStorage `json:"storage,omitempty"`

	// Resources are the broker container's requests and limits. Without them it requests 100m of CPU and 128Mi of memory. A change rolls out.
	// +optional
	Resources *corev1.ResourceRequirements `json:"resources,omitempty"`

	// Config has the broker's limits and how it logs. A change rolls out.
	// +optional
	Config *BrokerConfig `json:"config,omitempty"`

	// Service describes the Service that clients connect to, which has the Broker's name.
	// +optional
	Service *BrokerService `json:"service,omitempty"`

	// TLS adds listeners with TLS: AMQP on 5671, HTTPS on 15671, and those of mqtt and stomp.
	// +optional
	TLS *BrokerTLS `json:"tls,omitempty"`

	// MQTT turns on MQTT: port 1883, and 8883 with TLS. Over WebSocket they are 15675 and 15676.
	// +optional
	MQTT *BrokerProtocol `json:"mqtt,omitempty"`

	// STOMP turns on STOMP: port 61613, and 61614 with TLS. Over WebSocket they are 15674 and 15673.
	// +optional
	STOMP *BrokerProtocol `json:"stomp,omitempty"`

	// PodLabels are added to the pods.
	// +optional
	PodLabels map[string]string `json:"podLabels,omitempty"`

	// PodAnnotations are added to the pods.
	// +optional
	PodAnnotations map[string]string `json:"podAnnotations,omitempty"`

	// NodeSelector limits the pods to nodes with these labels.
	// +optional
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`

	// Affinity is the pods' scheduling affinity. Without a podAntiAffinity, replicas prefer different nodes and zones.
	// +optional
	Affinity *corev1.Affinity `json:"affinity,omitempty"`

	// Tolerations let the pods run on tainted nodes.
	// +optional
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`

	// TopologySpreadConstraints spread the pods over zones or nodes.
	// +optional
	TopologySpreadConstraints []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints,omitempty"`

	// PriorityClassName is the pods' priority class.
	// +optional
	PriorityClassName string `json:"priorityClassName,omitempty"`
}

// ExternalBroker says how to reach a broker that runs elsewhere.
type ExternalBroker struct {
	// SecretName names a Secret with uri (amqp[s]://user:password@host:port) and managementUri (http[s]://host:port).
	// The user must be an administrator. For TLS it may add ca.crt, and tls.crt with tls.key as a client certificate.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	SecretName string `json:"secretName"`
}

// BrokerStorage describes a broker pod's volume.
type BrokerStorage struct {
	// Size is the least size of the volume, 10Gi by default. A larger size is passed to the claim, whose class must
	// allow expansion. A volume never shrinks.
	// +optional
	Size *resource.Quantity `json:"size,omitempty"`

	// StorageClassName is the volume's class. Without it the cluster's default is used. It cannot change.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	StorageClassName *string `json:"storageClassName,omitempty"`
}

// BrokerConfig has the settings of the broker's program. Each stands for the flag of the same name.
type BrokerConfig struct {
	// MaxMessageSize is the largest message body, 16Mi by default and at most 512Mi.
	// +optional
	MaxMessageSize *resource.Quantity `json:"maxMessageSize,omitempty"`

	// MaxConnections is the most connections of all protocols together, 65536 by default.
	// +kubebuilder:validation:Minimum=1
	// +optional
	MaxConnections *int32 `json:"maxConnections,omitempty"`

	// MemoryLimit is the memory that the broker stays within. It defaults to the container's limit, and cannot be above that.
	// +optional
	MemoryLimit *resource.Quantity `json:"memoryLimit,omitempty"`

	// DiskFreeLimit is the free disk below which publishers are blocked, 64Mi by default.
	// +optional
	DiskFreeLimit *resource.Quantity `json:"diskFreeLimit,omitempty"`

	// HandshakeTimeout is the time that a client has to log in, 10s by default.
	// +optional
	HandshakeTimeout Duration `json:"handshakeTimeout,omitempty"`

	// AnonymousUser is the name on the broker of a user that clients without credentials act as, in every protocol but HTTP.
	// Anyone who reaches a port then has its permissions. Without it they are refused.
	// +kubebuilder:validation:MaxLength=255
	// +kubebuilder:validation:XValidation:rule="self != 'warren-admin'",message="the administrator cannot be the anonymous user; name a User with few permissions"
	// +optional
	AnonymousUser string `json:"anonymousUser,omitempty"`

	// LogLevel is the lowest level that is logged, info by default.
	// +kubebuilder:validation:Enum=debug;info;warn;error
	// +optional
	LogLevel string `json:"logLevel,omitempty"`

	// LogFormat is text by default.
	// +kubebuilder:validation:Enum=text;json
	// +optional
	LogFormat string `json:"logFormat,omitempty"`
}

// BrokerService describes the Service that clients connect to.
// +kubebuilder:validation:XValidation:rule="!has(self.loadBalancerClass) || has(self.type) && self.type == 'LoadBalancer'",message="loadBalancerClass needs the type LoadBalancer"
// +kubebuilder:validation:XValidation:rule="!has(self.externalTrafficPolicy) || has(self.type) && self.type != 'ClusterIP'",message="externalTrafficPolicy needs the type NodePort or LoadBalancer"
// +kubebuilder:validation:XValidation:rule="!(has(self.type) && self.type == 'LoadBalancer' && has(oldSelf.type) && oldSelf.type == 'LoadBalancer') || (has(self.loadBalancerClass) ? self.loadBalancerClass : '-') == (has(oldSelf.loadBalancerClass) ? oldSelf.loadBalancerClass : '-')",message="a load balancer keeps its class; set the type to ClusterIP first"
type BrokerService struct {
	// Type is the Service's type. It defaults to ClusterIP.
	// +kubebuilder:validation:Enum=ClusterIP;NodePort;LoadBalancer
	// +optional
	Type corev1.ServiceType `json:"type,omitempty"`

	// Annotations are added to the Service, for a cloud's load balancer for example.
	// +optional
	Annotations map[string]string `json:"annotations,omitempty"`

	// LoadBalancerSourceRanges limits a LoadBalancer to clients in these CIDR ranges.
	// +optional
	LoadBalancerSourceRanges []string `json:"loadBalancerSourceRanges,omitempty"`

	// LoadBalancerClass chooses what provides a LoadBalancer. It can change only together with the type.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=317
	// +optional
	LoadBalancerClass *string `json:"loadBalancerClass,omitempty"`

	// ExternalTrafficPolicy is Cluster by default. With Local, the broker sees the addresses of clients outside the cluster.
	// +kubebuilder:validation:Enum=Cluster;Local
	// +optional
	ExternalTrafficPolicy corev1.ServiceExternalTrafficPolicy `json:"externalTrafficPolicy,omitempty"`
}

// BrokerTLS describes a broker's certificate.
type BrokerTLS struct {
	// SecretName names a Secret with tls.crt, tls.key and optionally ca.crt. A renewed certificate is taken up without a restart.
	// Without it the operator issues the certificate, and renews it.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	// +optional
	SecretName string `json:"secretName,omitempty"`

	// CASecretName names a Secret whose ca.crt signs the certificates with which clients may log in.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	// +optional
	CASecretName string `json:"caSecretName,omitempty"`

	// DisableNonTLSListeners turns off every client port without TLS. The certificate must then cover NAME.NAMESPACE.svc.
	// +optional
	DisableNonTLSListeners bool `json:"disableNonTLSListeners,omitempty"`
}

// BrokerProtocol says how a further protocol is served. Its ports appear in the Service and the Secrets. A change rolls out.
// +kubebuilder:validation:XValidation:rule="has(self.enabled) || has(self.webSocket)",message="set enabled, webSocket or both"
type BrokerProtocol struct {
	// Enabled serves the protocol over TCP.
	// +optional
	Enabled bool `json:"enabled"`

	// WebSocket serves the protocol over WebSocket, at the path /ws.
	// +optional
	WebSocket bool `json:"webSocket,omitempty"`
}

// BrokerMember is one member of a replicated broker.
type BrokerMember struct {
	// Name is the member's pod.
	Name string `json:"name"`

	// Role is leader, follower, or learner for one that has no vote until it has caught up.
	Role string `json:"role"`

	// Ready says that the member votes, keeps up and serves clients.
	Ready bool `json:"ready"`

	// Lag is how many committed batches of the log the member lacks. It is refreshed about every 30 s.
	Lag int64 `json:"lag"`
}

// BrokerMigration says which namespaces keep what they used before each namespace had a vhost of its own.
type BrokerMigration struct {
	// SharedVhostNamespaces used the vhost /, or one without an owner, and go on sharing them. Setting
	// spec.sharedVhostNamespaces empties this list for good.
	// +optional
	SharedVhostNamespaces []string `json:"sharedVhostNamespaces,omitempty"`
}

// BrokerStatus is the state of a broker.
type BrokerStatus struct {
	Status `json:",inline"`

	// Binding names the Secret of the administrator's account, with type, host, port, username, password, uri and managementUri.
	// +optional
	Binding *LocalReference `json:"binding,omitempty"`

	// Migration is worked out once, when the operator first sees the Broker.
	// +optional
	Migration *BrokerMigration `json:"migration,omitempty"`

	// Product is what the broker called itself when it last answered: Warren or RabbitMQ.
	// +optional
	Product string `json:"product,omitempty"`

	// Version is the version that the broker gave when it last answered.
	// +optional
	Version string `json:"version,omitempty"`

	// Leader is the pod that leads a replicated broker. It is absent while none does.
	// +optional
	Leader string `json:"leader,omitempty"`

	// Members are those of a replicated broker, as its leader sees them or, without one, as some member does.
	// +listType=map
	// +listMapKey=name
	// +optional
	Members []BrokerMember `json:"members,omitempty"`
}

// Broker is a message broker: one that the operator runs, or one that runs elsewhere.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=warren,shortName=wbr
// +kubebuilder:printcolumn:name="Product",type=string,JSONPath=`.status.product`
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.status.version`
// +kubebuilder:printcolumn:name="Leader",type=string,JSONPath=`.status.leader`,priority=1
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="has(self.spec.external) || self.metadata.name.matches('^[a-z]([-a-z0-9]{0,50}[a-z0-9])?$')",message="the name is used for a Service and pods: use at most 52 lower-case letters, digits and dashes, starting with a letter"
type Broker struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is what is asked for.
	// +kubebuilder:default={}
	// +optional
	Spec BrokerSpec `json:"spec"`

	// Status is what the operator last saw.
	// +kubebuilder:default={observedGeneration:-1}
	// +optional
	Status BrokerStatus `json:"status,omitzero"`
}

// BrokerList is a list of Broker resources.
// +kubebuilder:object:root=true
type BrokerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Broker `json:"items"`
}

func init() { kinds = append(kinds, &Broker{}, &BrokerList{}) }
