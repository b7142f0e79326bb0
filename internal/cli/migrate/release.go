package migrate

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
)

// behaviour is what the cluster's MetalLB does that other releases, and Fairlead, do otherwise.
type behaviour struct {
	// ignoresExcludeLabel and ignoresNetworkUnavailable are true if it announces from such nodes too.
	ignoresExcludeLabel, ignoresNetworkUnavailable bool
	// bothFamilies is true if it sends IPv4 and IPv6 routes on every session.
	bothFamilies bool
}

// metalLBSpeaker returns the pod template of MetalLB's speakers, or an empty one.
func (s *snapshot) metalLBSpeaker() (corev1.PodTemplateSpec, error) {
	for _, workload := range s.workloads() {
		if role(workload.GetLabels()) == "speaker" {
			return podTemplateOf(workload)
		}
	}
	return corev1.PodTemplateSpec{}, nil
}

// behaviour goes by the version in the speaker's image. Without one, the CRDs tell the age well enough.
func (s *snapshot) behaviour() (b behaviour, err error) {
	speaker, err := s.metalLBSpeaker()
	i := slices.IndexFunc(speaker.Spec.Containers,
		func(c corev1.Container) bool { return c.Name == "speaker" || len(speaker.Spec.Containers) == 1 })
	if i < 0 {
		return b, err
	}
	container := &speaker.Spec.Containers[i]
	before := func(release, laterCRDsHave string) bool {
		if v := imageVersion(container.Image); v != nil {
			return v.LessThan(version.MustParseGeneric(release))
		}
		return !slices.ContainsFunc(s.Objects, func(o *object) bool {
			text, _ := o.MarshalJSON() // It was decoded from JSON.
			return o.GroupVersionKind() == crdKind && strings.Contains(string(text), laterCRDsHave)
		})
	}
	frr := strings.HasPrefix(envValue(container, "METALLB_BGP_TYPE"), "frr")
	return behaviour{
		ignoresExcludeLabel: before("0.14.0", "servicel2statuses") ||
			install.CommandLineOf(&speaker).Enabled(ignoreExclude),
		ignoresNetworkUnavailable: before("0.13.10", "servicel2statuses"),
		bothFamilies:              frr && before("0.15.0", `"dualStackAddressFamily"`),
	}, nil
}

// carryOver keeps in values what MetalLB does with no flag, and Fairlead only with one.
func (b behaviour) carryOver(values *install.Values) {
	if b.ignoresExcludeLabel && !install.CommandLine(values.Speaker.ExtraArgs).Enabled(ignoreExclude) {
		values.Speaker.ExtraArgs = append(values.Speaker.ExtraArgs, "--"+ignoreExclude)
	}
}
