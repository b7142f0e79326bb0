package kube

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
)

// Clip shortens a text to at most so many bytes, without splitting a character.
func Clip(text string, limit int) string {
	const mark = "..."
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len(mark)], "") + mark
}

// NamePrefix shortens an object's name so that it is a valid label value, and a valid start for another name.
func NamePrefix(name string) string {
	return strings.TrimRight(name[:min(len(name), validation.LabelValueMaxLength)], "-.")
}

// LeaseName is the name of a speaker's Lease.
func LeaseName(node string) string { return NodeObjectName(SpeakerLeasePrefix, node) }

// NodeObjectName names an object after a node, whose name may leave no room for the prefix.
func NodeObjectName(prefix, node string) string {
	if name := prefix + node; len(name) <= validation.DNS1123SubdomainMaxLength {
		return name
	}
	return fmt.Sprintf("%s%x", prefix, sha256.Sum256([]byte(node)))
}

const (
	// LeasesResource is spelt as in an RBAC rule.
	LeasesResource = "leases.coordination.k8s.io"
	// SpeakerLeasePrefix and the node's name make the name of a speaker's Lease.
	SpeakerLeasePrefix = "fairlead-speaker-"
	// LongestRenewal is the longest that a running speaker waits between renewals of its Lease.
	LongestRenewal = 5 * time.Second
)

// The custom resources in which the roles report.
var (
	Speakers            = v1alpha1.GroupVersion.WithResource("speakers")
	Histories           = v1alpha1.GroupVersion.WithResource("histories")
	L2Statuses          = v1beta1.GroupVersion.WithResource("servicel2statuses")
	BGPStatuses         = v1beta1.GroupVersion.WithResource("servicebgpstatuses")
	ConfigurationStates = v1beta1.GroupVersion.WithResource("configurationstates")
)
