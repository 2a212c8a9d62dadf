package controllers

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/workload"
)

const rollingOut = "a change is rolling out to the pods"

// runBundled runs Warren's own broker, and gives the message for Ready.
func (c *brokerController) runBundled(ctx context.Context, broker *v1beta1.Broker) (string, error) {
	// A spec that cannot be applied leaves the pods as they are, and their resources go on working.
	peers, unapplied := c.applyWorkload(ctx, broker)
	if unapplied == nil {
		unapplied = c.growVolumes(ctx, broker)
	}
	message, unready := c.runPods(ctx, broker, peers)
	if trouble, ok := errors.AsType[*problem](unready); ok && unapplied != nil && !errors.As(unapplied, new(*problem)) {
		return "", trouble.retried() // a passing error of the API server must not hide an outage
	}
	return message, cmp.Or(unapplied, unready)
}

// applyWorkload gives the peers that the StatefulSet now runs, or nil if it could not be shaped.
func (c *brokerController) applyWorkload(ctx context.Context, broker *v1beta1.Broker) (*workload.Peers, error) {
	image := cmp.Or(broker.Spec.Image, c.options.BrokerImage)
	if image == "" {
		return nil, notReady(v1beta1.ReasonRejected, "there is no image to run: set spec.image or spec.external, or start the operator with --broker-image")
	}
	password, err := c.applyAdminSecret(ctx, broker)
	if err != nil {
		return nil, err
	}
	nodes, clients, budget, set := &corev1.Service{}, &corev1.Service{}, &policyv1.PodDisruptionBudget{}, &appsv1.StatefulSet{}
	if err := cmp.Or(
		c.shape(ctx, broker, nodes, workload.NodesServiceName(broker), func() { workload.ShapeNodesService(nodes, broker) }),
		c.shape(ctx, broker, clients, broker.Name, func() { workload.ShapeClientService(clients, broker) }),
		c.shape(ctx, broker, budget, broker.Name, func() { workload.ShapeDisruptionBudget(budget, broker) }),
	); err != nil {
		return nil, err
	}
	peers, err := c.applyPeers(ctx, broker)
	if err != nil {
		return nil, err
	}
	if err := c.shape(ctx, broker, set, broker.Name, func() { workload.ShapeStatefulSet(set, broker, image, password, peers) }); err != nil {
		return nil, err
	}
	return &peers, nil
}

// applyAdminSecret gives the administrator's password.
func (c *brokerController) applyAdminSecret(ctx context.Context, broker *v1beta1.Broker) (string, error) {
	ca, err := c.checkTLS(ctx, broker)
	if err != nil {
		return "", err
	}
	secret, err := c.ownSecret(ctx, broker.Namespace, workload.BrokerSecretName(broker))
	if err != nil {
		return "", err
	}
	password := cmp.Or(secretLine(secret, workload.PasswordKey), workload.NewPassword())
	return password, c.writeAdminSecret(ctx, broker, workload.AddressOf(broker, ca), workload.AdminUsername, password)
}

// checkTLS makes sure that the pods could start with the Broker's certificate, and gives what clients should trust.
func (c *brokerController) checkTLS(ctx context.Context, broker *v1beta1.Broker) (string, error) {
	spec := broker.Spec.TLS
	if spec == nil {
		return "", nil
	}
	if workload.IsIssued(broker) {
		if err := c.applyCertificate(ctx, broker); err != nil {
			return "", err
		}
	}
	secret, err := c.readSecret(ctx, broker.Namespace, workload.CertificateSecretName(broker))
	if err != nil {
		return "", err
	}
	pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	if err == nil && spec.DisableNonTLSListeners {
		err = pair.Leaf.VerifyHostname(workload.Host(broker))
	}
	if err != nil {
		return "", notReady(v1beta1.ReasonRejected, "the tls.crt and tls.key of Secret %q are unusable: %s", secret.Name, err)
	}
	if spec.CASecretName != "" {
		clientCA, err := c.readSecret(ctx, broker.Namespace, spec.CASecretName)
		if err != nil {
			return "", err
		}
		if !x509.NewCertPool().AppendCertsFromPEM(clientCA.Data[workload.CAKey]) {
			return "", notReady(v1beta1.ReasonRejected, "Secret %q has no certificate under the key %s", spec.CASecretName, workload.CAKey)
		}
	}
	return cmp.Or(string(secret.Data[workload.CAKey]), string(secret.Data[corev1.TLSCertKey])), nil
}

// growVolumes passes a larger size to the claims, since a StatefulSet's template cannot change.
func (c *brokerController) growVolumes(ctx context.Context, broker *v1beta1.Broker) error {
	size := workload.StorageSize(broker)
	for ordinal := range broker.Spec.Replicas {
		claim := &corev1.PersistentVolumeClaim{}
		err := c.live.Get(ctx, client.ObjectKey{Namespace: broker.Namespace, Name: workload.ClaimName(broker, ordinal)}, claim)
		if err == nil && claim.Spec.Resources.Requests.Storage().Cmp(size) < 0 {
			grown := claim.DeepCopy()
			grown.Spec.Resources.Requests[corev1.ResourceStorage] = size
			err = c.live.Patch(ctx, grown, client.MergeFrom(claim))
		}
		if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) {
			return notReady(v1beta1.ReasonRejected, "the volume cannot grow to %s, so allow expansion in its class or restore storage.size: %s", &size, err).retried()
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// runPods gives the message for Ready. applied is nil if the StatefulSet is not as the spec says.
func (c *brokerController) runPods(ctx context.Context, broker *v1beta1.Broker, applied *workload.Peers) (string, error) {
	set := &appsv1.StatefulSet{}
	if err := c.live.Get(ctx, client.ObjectKeyFromObject(broker), set); client.IgnoreNotFound(err) != nil {
		return "", err
	}
	if set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType && checkOurs(set) == nil {
		return c.runReplicas(ctx, broker, set, applied)
	}
	showMembers(&broker.Status, nil)
	message, err := c.reachService(ctx, broker, set)
	if (err == nil || errors.Is(err, errUndecided)) && !workload.RolledOut(set) {
		return "", notReady(v1beta1.ReasonProgressing, rollingOut)
	}
	return message, err
}

// reachService connects to the Broker's Service while a pod is behind it.
func (c *brokerController) reachService(ctx context.Context, broker *v1beta1.Broker, set *appsv1.StatefulSet) (string, error) {
	if set.Status.ReadyReplicas == 0 || checkOurs(set) != nil {
		return "", c.disconnect(broker, outOfReach(broker, "no pod is ready; if that lasts, see kubectl describe -n %s statefulset/%s pod/%[2]s-0", broker.Namespace, broker.Name))
	}
	secret, err := c.ownSecret(ctx, broker.Namespace, workload.BrokerSecretName(broker))
	if err != nil {
		return "", c.disconnect(broker, err)
	}
	endpoint := endpointIn(secret)
	location, err := endpoint.Parse()
	if err != nil {
		return "", c.disconnect(broker, outOfReach(broker, "Secret %q is not written yet", workload.BrokerSecretName(broker)))
	}
	return c.connect(broker, endpoint, location, workload.AddressOf(broker, endpoint.CA))
}
