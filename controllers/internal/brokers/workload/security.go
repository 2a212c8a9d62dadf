package workload

import (
	"cmp"
	"regexp"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// OpenShiftPrefix begins the annotations in which OpenShift gives each namespace its ranges of ids.
const OpenShiftPrefix = "openshift.io/sa.scc."

const nonRootID = 65532

// firstID finds the start of a range that is written as START/LENGTH or START-END.
var firstID = regexp.MustCompile(`^[0-9]+`)

// securityContext always has an fsGroup, by which the broker writes to its volume and reads its Secrets. When
// that changes, the kubelet gives the old files to the new group.
func securityContext(namespace metav1.Object) *corev1.PodSecurityContext {
	context := &corev1.PodSecurityContext{
		RunAsNonRoot:        new(true),
		FSGroupChangePolicy: new(corev1.FSGroupChangeOnRootMismatch),
		SeccompProfile:      &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	annotations := namespace.GetAnnotations()
	groups := cmp.Or(annotations[OpenShiftPrefix+"supplemental-groups"], annotations[OpenShiftPrefix+"uid-range"])
	if group, err := strconv.ParseInt(firstID.FindString(groups), 10, 32); err == nil {
		context.FSGroup = &group // the only one that OpenShift admits; it chooses the user itself
	} else {
		context.RunAsUser, context.RunAsGroup, context.FSGroup = new(int64(nonRootID)), new(int64(nonRootID)), new(int64(nonRootID))
	}
	return context
}
