package kube

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fairlead-lb/fairlead/internal/view"
)

// clip shortens a text to at most so many bytes, without splitting a character.
func clip(text string, limit int) string {
	const mark = "..."
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len(mark)], "") + mark
}

// namePrefix shortens an object's name so that it is a valid label value, and a valid start for another name.
func namePrefix(name string) string {
	return strings.TrimRight(name[:min(len(name), validation.LabelValueMaxLength)], "-.")
}

// statusName is the name of a node's report on a Service. The digest keeps it unique where a joined name would not be.
func statusName(protocol string, service view.Key, node string) string {
	digest := sha256.Sum256([]byte(service.String() + "/" + node))
	return fmt.Sprintf("%s-%s-%x", protocol, service.Name, digest[:8])
}

// leaseName is the name of a speaker's Lease.
func leaseName(node string) string { return nodeObjectName(speakerLeasePrefix, node) }

// nodeObjectName names an object after a node, whose name may leave no room for the prefix.
func nodeObjectName(prefix, node string) string {
	if name := prefix + node; len(name) <= validation.DNS1123SubdomainMaxLength {
		return name
	}
	return fmt.Sprintf("%s%x", prefix, sha256.Sum256([]byte(node)))
}
