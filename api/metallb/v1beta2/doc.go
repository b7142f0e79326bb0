// Package v1beta2 holds the stored version of BGPPeer. Version v1beta1 has the same schema, so that no conversion
// webhook is needed and a write through either version keeps every field.
//
// +kubebuilder:object:generate=true
// +groupName=metallb.io
package v1beta2

import "k8s.io/apimachinery/pkg/runtime/schema"

// GroupVersion is the API group and version of the kind in this package.
var GroupVersion = schema.GroupVersion{Group: "metallb.io", Version: "v1beta2"}
