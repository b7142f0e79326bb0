package lab

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// AddressPool is an IPAddressPool whose spec has these fields, in YAML's flow style.
func AddressPool(name, fields string) string {
	return fmt.Sprintf("---\n{apiVersion: metallb.io/v1beta1, kind: IPAddressPool, metadata: {name: %s}, spec: {%s}}\n",
		name, fields)
}

// L2Pool is a pool that only Services that name it get addresses from.
func L2Pool(name, addresses string) string {
	return fmt.Sprintf(`---
apiVersion: metallb.io/v1beta1
kind: IPAddressPool
metadata: {name: %[1]s, labels: {pool: %[1]s}}
spec: {autoAssign: false, addresses: [%[2]s]}
`, name, addresses)
}

// L2Advertisement is one whose spec has these fields, in YAML's flow style.
func L2Advertisement(name, spec string) string {
	return fmt.Sprintf(`---
apiVersion: metallb.io/v1beta1
kind: L2Advertisement
metadata: {name: %s}
spec: {%s}
`, name, spec)
}

// OnlyNode is a label selector for one node.
func OnlyNode(node *Node) string {
	return fmt.Sprintf("{matchLabels: {%s: %s}}", corev1.LabelHostname, node.Name)
}

// BGPObject writes a document whose spec is in YAML's flow style, without its braces.
func BGPObject(kind, name, spec string) string {
	version := "v1beta1"
	if kind == "BGPPeer" {
		version = "v1beta2"
	}
	return fmt.Sprintf("---\napiVersion: metallb.io/%s\nkind: %s\nmetadata: {name: %s}\nspec: {%s}\n",
		version, kind, name, spec)
}

// PatientBFD takes three seconds to see a failure at either end, so that a busy machine causes none.
const (
	PatientBFD       = "transmitInterval: 300, receiveInterval: 1000, detectMultiplier: 10"
	PatientBFDMillis = 3000
)

// ConfigMapWith is a ConfigMap with one key.
func ConfigMapWith(name, labels, key, value string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, labels: {%s}}, data: {%s: %q}}\n",
		name, labels, key, value)
}
