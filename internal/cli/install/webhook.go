package install

import "strings"

// IsMetalLBWebhook reports whether a webhook of this name is served by MetalLB's controller. That of frr-k8s has the
// same domain, and a server of its own that outlives MetalLB.
func IsMetalLBWebhook(name string) bool {
	return strings.HasSuffix(name, ".metallb.io") && !strings.HasPrefix(name, "frr")
}
