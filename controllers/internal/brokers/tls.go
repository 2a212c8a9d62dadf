package brokers

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/brokers/issuer"
	"github.com/warrenmq/warren/controllers/internal/brokers/workload"
	"github.com/warrenmq/warren/controllers/internal/conditions"
	"github.com/warrenmq/warren/controllers/internal/credentials"
)

// certificatePoll is how often an issued certificate is looked at. It is due months before it ends.
const certificatePoll = time.Hour

// applyTLS makes sure that the pods could start with the Broker's certificate, and gives what clients should trust.
func (r *reconciler) applyTLS(ctx context.Context, broker *v1beta1.Broker) (string, error) {
	spec := broker.Spec.TLS
	if spec == nil {
		return "", nil
	}
	if workload.IsIssued(broker) {
		if err := r.applyCertificate(ctx, broker); err != nil {
			return "", err
		}
	}
	secret, err := r.GetSecret(ctx, broker.Namespace, workload.CertificateSecretName(broker))
	if err != nil {
		return "", err
	}
	pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	if err == nil && spec.DisableNonTLSListeners {
		err = pair.Leaf.VerifyHostname(workload.Host(broker))
	}
	if err != nil {
		return "", conditions.NotReady(v1beta1.ReasonRejected, "the tls.crt and tls.key of Secret %q are unusable: %s", secret.Name, err)
	}
	if spec.CASecretName != "" {
		clientCA, err := r.GetSecret(ctx, broker.Namespace, spec.CASecretName)
		if err != nil {
			return "", err
		}
		if !x509.NewCertPool().AppendCertsFromPEM(clientCA.Data[credentials.CAKey]) {
			return "", conditions.NotReady(v1beta1.ReasonRejected, "Secret %q has no certificate under the key %s", spec.CASecretName, credentials.CAKey)
		}
	}
	return cmp.Or(string(secret.Data[credentials.CAKey]), string(secret.Data[corev1.TLSCertKey])), nil
}

// applyCertificate issues or renews the certificate of a Broker that names none.
func (r *reconciler) applyCertificate(ctx context.Context, broker *v1beta1.Broker) error {
	authority, err := r.applyAuthority(ctx, broker)
	if err != nil {
		return err
	}
	secret, err := r.GetOwnedSecret(ctx, broker.Namespace, workload.CertificateSecretName(broker))
	if err != nil {
		return err
	}
	server, err := authority.KeepServer(issuer.Server{Pair: pairIn(secret), Trust: secret.Data[credentials.CAKey]}, workload.ServerNames(broker), time.Now())
	if err != nil {
		return err
	}
	return r.UpdateSecret(ctx, broker, secret, func() {
		workload.SetCertificate(secret, broker, server.Certificate, server.Key)
		secret.Data[credentials.CAKey] = server.Trust
	})
}

// applyAuthority keeps the authority in a Secret that outlives the Broker, so that clients still trust one that is made again.
func (r *reconciler) applyAuthority(ctx context.Context, broker *v1beta1.Broker) (authority issuer.Authority, _ error) {
	secret, err := r.GetOwnedSecret(ctx, broker.Namespace, workload.AuthoritySecretName(broker))
	if err != nil {
		return authority, err
	}
	subject := pkix.Name{CommonName: "Warren CA", Organization: []string{broker.Namespace}, OrganizationalUnit: []string{broker.Name}}
	if authority, err = issuer.KeepAuthority(pairIn(secret), subject, time.Now()); err != nil {
		return authority, conditions.NotReady(v1beta1.ReasonRejected, "the tls.crt and tls.key of Secret %q are unusable, so restore it, or delete it to get a new authority: %s", secret.Name, err)
	}
	return authority, r.UpdateSecret(ctx, nil, secret, func() { workload.SetCertificate(secret, broker, authority.Certificate, authority.Key) })
}

func pairIn(secret *corev1.Secret) issuer.Pair {
	return issuer.Pair{Certificate: secret.Data[corev1.TLSCertKey], Key: secret.Data[corev1.TLSPrivateKeyKey]}
}
