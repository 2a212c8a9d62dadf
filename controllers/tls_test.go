package controllers_test

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/controllers/internal/brokers/issuer"
	"github.com/warrenmq/warren/controllers/internal/brokers/workload"
	"github.com/warrenmq/warren/internal/testenv"
)

// mountedCertificate does the kubelet's part: it writes the files from the Secret that the pods mount.
func (w *world) mountedCertificate(config broker.Config) map[string]string {
	volumes := w.statefulSet().Spec.Template.Spec.Volumes
	for _, volume := range volumes {
		w.expect("a pod mounts the authority", false, volume.Secret.SecretName == "broker-certificate-authority")
	}
	secret := w.readSecret(volumes[slices.IndexFunc(volumes, func(v corev1.Volume) bool { return v.Name == "tls" })].Secret.SecretName)
	check(os.WriteFile(config.TLSCert, []byte(secret["tls.crt"]), 0o600))
	check(os.WriteFile(config.TLSKey, []byte(secret["tls.key"]), 0o600))
	return secret
}

func handshake(address, name, ca string) error {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(ca))
	conn, err := tls.Dial("tcp", address, &tls.Config{RootCAs: roots, ServerName: name})
	if err == nil {
		conn.Close()
	}
	return err
}

func tlsPod(t *testing.T) broker.Config {
	dir := t.TempDir()
	return broker.Config{DataDir: t.TempDir(), AMQPS: "127.0.0.1:0", HTTPS: "127.0.0.1:0", TLSCert: filepath.Join(dir, "crt"), TLSKey: filepath.Join(dir, "key")}
}

func TestOperatorIssuesACertificateThatUsersSecretsVouchFor(t *testing.T) {
	t.Parallel()
	w, config := newBundled(t, "tls: {}"), tlsPod(t)
	mounted := w.mountedCertificate(config)
	pod := w.startPod(config)
	defer pod.stop()
	w.create("User", "app", "").ready()
	login, authority := w.readSecret("app-user-credentials"), w.readSecret("broker-certificate-authority")
	for _, name := range []string{login["host"], login["host"] + ".cluster.local", "broker", "broker." + w.namespace, "broker-2.broker-nodes." + w.namespace + ".svc"} {
		w.expect("a handshake with "+name, nil, handshake(pod.warren.Addr("amqps"), name, login["ca.crt"]))
	}
	w.expect("an amqps uri", true, strings.HasPrefix(login["tlsUri"], "amqps://"))
	w.expect("the authority's key is elsewhere", false, strings.Contains(fmt.Sprint(login, mounted), authority["tls.key"]))
	w.expect("what the authority is deleted with", 0, len(awaitObject(w, "broker-certificate-authority", &corev1.Secret{}).OwnerReferences))

	w.patch(w.kubernetes("v1", "Secret", "broker-certificate-authority"), "stringData: {tls.key: damaged}")
	w.brokerResource.is("Rejected", "broker-certificate-authority", "restore it")
	w.create("Queue", "q", "").ready()
}

func TestIssuedCertificateAndAuthorityAreRenewedWithNoRestartAndNoBreak(t *testing.T) {
	t.Parallel()
	w, config := newBundled(t, "tls: {disableNonTLSListeners: true}"), tlsPod(t)
	generation := w.statefulSet().Generation
	store := func(name string, pair issuer.Pair, more string) {
		w.patch(w.kubernetes("v1", "Secret", name), fmt.Sprintf("stringData: {tls.crt: %q, tls.key: %q, %s}", pair.Certificate, pair.Key, more))
	}
	// The Secrets become those of an operator that has been away while both fell due.
	old := must(issuer.KeepAuthority(issuer.Pair{}, pkix.Name{CommonName: "Warren CA"}, time.Now().AddDate(-6, 0, 0)))
	names := workload.ServerNames(&v1beta1.Broker{ObjectMeta: w.meta("broker")})
	served := must(old.KeepServer(issuer.Server{}, names, time.Now().AddDate(0, -10, 0)))
	store("broker-certificate-authority", old.Pair, "")
	w.await("the authority is renewed", true, func() any { return w.readSecret("broker-certificate-authority")["tls.crt"] != string(old.Certificate) })
	store("broker-issued-certificate", served.Pair, fmt.Sprintf("ca.crt: %q", served.Trust))
	check(os.WriteFile(config.TLSCert, served.Certificate, 0o600))
	check(os.WriteFile(config.TLSKey, served.Key, 0o600))
	w.await("both are renewed", true, func() any {
		secret := w.readSecret("broker-issued-certificate")
		return secret["tls.crt"] != string(served.Certificate) && secret["ca.crt"] != string(served.Trust)
	})

	// The pod has not taken up the new certificate yet, and the operator reaches it all the same.
	pod := w.startPod(config)
	defer pod.stop()
	w.create("User", "app", "").ready()
	login := w.readSecret("app-user-credentials")
	w.expect("the tlsUri with no plain port", login["uri"], login["tlsUri"])
	w.expect("the User has the renewed authority", w.readSecret("broker-certificate-authority")["tls.crt"], login["ca.crt"])
	w.mountedCertificate(config)
	for age, ca := range map[string]string{"earlier": string(served.Trust), "renewed": login["ca.crt"]} {
		w.expect("a handshake with the "+age+" ca.crt", nil, handshake(pod.warren.Addr("amqps"), login["host"], ca))
	}
	w.expect("the StatefulSet's generation", generation, w.statefulSet().Generation)
}

func TestExternalBrokerIsReachedOverTLSOnlyIfItIsTrusted(t *testing.T) {
	t.Parallel()
	w := newNamespace(t, shared)
	server, client := testenv.NewCertificate("server"), testenv.NewCertificate("client")
	config := server.ServerConfig()
	config.ClientAuth = tls.RequireAnyClientCert
	address := []string{
		"uri", "amqps://guest:guest@" + newProxy(t, w.amqp, config).address, "managementUri", "https://" + newProxy(t, w.http, config).address,
		"tls.crt", string(client.CertPEM), "tls.key", string(client.KeyPEM),
	}
	w.secret("external", append(address, "ca.crt", string(testenv.NewCertificate("other").CertPEM))...)
	w.create("Broker", "broker", "external: {secretName: external}").is("WaitingForBroker", "certificate")

	w.secret("external", append(address, "ca.crt", string(server.CertPEM))...)
	w.create("Queue", "q", "").ready()
	w.create("User", "app", "").ready()
	secret := w.readSecret("app-user-credentials")
	w.expect("an amqps uri", true, strings.HasPrefix(secret["uri"], "amqps://"))
	w.expect("CA", string(server.CertPEM), secret["ca.crt"])
}
