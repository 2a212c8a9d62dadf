// Package v1beta1 holds Warren's resource types, with their defaults and the
// rules that the API server checks when one is applied.
//
// +kubebuilder:object:generate=true
// +groupName=warrenmq.io
package v1beta1

//go:generate go tool controller-gen object crd paths=. output:crd:dir=../../config/crd/bases
//go:generate go run ../../hack/crdbounds ../../config/crd/bases
