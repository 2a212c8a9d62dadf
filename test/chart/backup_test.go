package chart

import (
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/internal/testenv"
)

func TestBackupsAreScheduledAndTheirVolumeOutlastsTheRelease(t *testing.T) {
	t.Parallel()
	r := install(t, "backup: {enabled: true, keep: 3}")
	r.upgrade("backup: {enabled: true, keep: 3}\nimage: {tag: next}")
	var backup, restore batchv1.CronJob
	testenv.Must(t, r.Get(t.Context(), client.ObjectKey{Namespace: r.name, Name: r.name + "-backup"}, &backup))
	testenv.Must(t, r.Get(t.Context(), client.ObjectKey{Namespace: r.name, Name: r.name + "-restore"}, &restore))
	pod := backup.Spec.JobTemplate.Spec.Template.Spec
	if !slices.Contains(pod.Containers[0].Args, "--keep=3") || *backup.Spec.Suspend || !*restore.Spec.Suspend || pod.SecurityContext.FSGroup == nil {
		t.Errorf("the backup is %+v, and the restore %+v", backup.Spec, restore.Spec)
	}
	r.upgrade("backup: {enabled: false}")
	var claim corev1.PersistentVolumeClaim
	testenv.Must(t, r.Get(t.Context(), client.ObjectKey{Namespace: r.name, Name: pod.Volumes[0].PersistentVolumeClaim.ClaimName}, &claim))
	if claim.DeletionTimestamp != nil {
		t.Error("the claim is being deleted")
	}
}

func TestBackupsGoToAClaimOfOnesOwnAndNameNoGroupOnOpenShift(t *testing.T) {
	manifests, err := helm(t, "backup: {enabled: true, storage: {existingClaim: mine}}", "template", "warren", chartFolder, "--kube-version=1.30.0", "--api-versions=security.openshift.io/v1")
	testenv.Must(t, err)
	pod := objectsOf[batchv1.CronJob](t, manifests, "CronJob")[0].Spec.JobTemplate.Spec.Template.Spec
	if pod.Volumes[0].PersistentVolumeClaim.ClaimName != "mine" || pod.SecurityContext.FSGroup != nil || strings.Contains(manifests, "kind: PersistentVolumeClaim") {
		t.Errorf("the pod is %+v", pod)
	}
}

func TestBackupsOfABrokerThatTheChartDoesNotRunAreRefused(t *testing.T) {
	if _, err := tryRender(t, "backup: {enabled: true}\nbroker: {external: {secretName: rabbitmq}}"); err == nil || !strings.Contains(err.Error(), "backup.enabled is on") {
		t.Errorf("got %v", err)
	}
}
