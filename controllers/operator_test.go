package controllers

import (
	"testing"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestCacheDropsTheAnnotationInWhichKubectlRepeatsASecret(t *testing.T) {
	secret := &metav1.PartialObjectMetadata{}
	secret.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: `{"stringData": {"password": "hunter2"}}`}
	if _, err := trim(secret); err != nil || len(secret.Annotations) > 0 {
		t.Errorf("kept %v, %v", secret.Annotations, err)
	}
}

func TestWritesPastABudgetKeepTheirPlaceInLine(t *testing.T) {
	budget := rate.NewLimiter(rate.Every(time.Hour), 1)
	var first, second, third turn
	for i, step := range []struct {
		who   *turn
		hours int
	}{{&first, 0}, {&second, 1}, {&third, 2}, {&second, 1}, {&first, 3}} {
		if wait := step.who.take(budget).Round(time.Hour); wait != time.Duration(step.hours)*time.Hour {
			t.Errorf("step %d waits %v, want %d h", i, wait, step.hours)
		}
	}
	if wait := third.take(newOutageBudget()); wait != 0 {
		t.Errorf("a place in the old budget delays a write in a new one by %v", wait)
	}
}
