// Package v1beta1 holds the metallb.io kinds that Fairlead reads and writes.
//
// The schemas check types and little else. An object that the API server stores can say in its Ready condition what
// is wrong and how to fix it, and a rule in a schema could lock an object that MetalLB had accepted against edits.
//
// +kubebuilder:object:generate=true
// +groupName=metallb.io
package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of the kinds in this package.
var GroupVersion = schema.GroupVersion{Group: "metallb.io", Version: "v1beta1"}

// ReadyCondition is the condition that says whether a configuration object is in force as written.
const ReadyCondition = "Ready"

// The labels of a ServiceL2Status and of a ServiceBGPStatus.
const (
	// NodeLabel names the node of a ServiceL2Status or a ServiceBGPStatus.
	NodeLabel = "metallb.io/node"
	// ServiceNameLabel names the Service of such an object.
	ServiceNameLabel = "metallb.io/service-name"
	// ServiceNamespaceLabel names that Service's namespace.
	ServiceNamespaceLabel = "metallb.io/service-namespace"
)

// ConfigStatus is Fairlead's verdict on a configuration object.
type ConfigStatus struct {
	// Conditions holds Ready. It is True if the object is in force as written, with any warnings in its message, and
	// False if the message names a mistake to fix.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
