package controllers

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestCacheDropsTheAnnotationInWhichKubectlRepeatsASecret(t *testing.T) {
	secret := &metav1.PartialObjectMetadata{}
	secret.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: `{"stringData": {"password": "hunter2"}}`}
	if trim(secret); len(secret.Annotations) > 0 {
		t.Errorf("kept %v", secret.Annotations)
	}
}
