package controllers

import (
	"cmp"
	"context"
	"crypto/x509/pkix"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/issuer"
	"github.com/warrenmq/warren/controllers/internal/workload"
)

// certificatePoll is how often an issued certificate is looked at. It is due months before it ends.
const certificatePoll = time.Hour

// applyCertificate issues or renews the certificate of a Broker that names none.
func (c *brokerController) applyCertificate(ctx context.Context, broker *v1beta1.Broker) error {
	authority, err := c.applyAuthority(ctx, broker)
	if err != nil {
		return err
	}
	secret := &corev1.Secret{}
	var unissued error
	err = c.shape(ctx, broker, secret, workload.CertificateSecretName(broker), func() {
		server := issuer.Server{Pair: pairIn(secret), Trust: secret.Data[workload.CAKey]}
		if server, unissued = authority.KeepServer(server, workload.ServerNames(broker), time.Now()); unissued == nil {
			workload.ShapeCertificateSecret(secret, broker, server.Certificate, server.Key)
			secret.Data[workload.CAKey] = server.Trust
		}
	})
	return cmp.Or(unissued, err)
}

// applyAuthority keeps the authority in a Secret that outlives the Broker, so that clients still trust one that is made again.
func (c *brokerController) applyAuthority(ctx context.Context, broker *v1beta1.Broker) (authority issuer.Authority, _ error) {
	name, secret := workload.AuthoritySecretName(broker), &corev1.Secret{}
	subject := pkix.Name{CommonName: "Warren CA", Organization: []string{broker.Namespace}, OrganizationalUnit: []string{broker.Name}}
	err := c.shapeUnowned(ctx, broker.Namespace, secret, name, func() (err error) {
		if authority, err = issuer.KeepAuthority(pairIn(secret), subject, time.Now()); err != nil {
			return notReady(v1beta1.ReasonRejected, "the tls.crt and tls.key of Secret %q are unusable, so restore it, or delete it to get a new authority: %s", name, err)
		}
		workload.ShapeCertificateSecret(secret, broker, authority.Certificate, authority.Key)
		return nil
	})
	return authority, err
}

func pairIn(secret *corev1.Secret) issuer.Pair {
	return issuer.Pair{Certificate: secret.Data[corev1.TLSCertKey], Key: secret.Data[corev1.TLSPrivateKeyKey]}
}
