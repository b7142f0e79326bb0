package diagnose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go4.org/netipx"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/config/document"
	"github.com/fairlead-lb/fairlead/internal/placement"
)

func (s *Snapshot) configFindings() []Finding {
	var findings []Finding
	for _, p := range s.loaded.Problems {
		// Only a document in a ConfigMap has a file.
		holder, _, inConfigMap := strings.Cut(p.File, "/")
		edit := s.kubectl("edit configmap %s", holder)
		if !inConfigMap {
			edit = fmt.Sprintf("kubectl -n %s edit %s %s", p.Object.Namespace, strings.ToLower(string(p.Object.Kind)),
				p.Object.Name)
		}
		note := noteOf(p.Located())
		note.Fix = cmp.Or(note.Fix, edit)
		if p.Why.Reason == config.LegacyFormat && p.Object.Kind == config.KindConfigMap {
			name := p.Object.Name
			note.Fix = fmt.Sprintf("%s | fairlead convert - | kubectl apply -f - && %s",
				s.kubectl("get configmap %s -o yaml", name), s.kubectl("delete configmap %s", name))
		}
		findings = append(findings, Finding{p.Severity, cmp.Or(p.Object.String(), "ConfigMap/"+holder), note})
	}
	slices.SortStableFunc(findings, bySeverityAndReason)
	return findings
}

// poolFindings has what only the nodes' links can tell of a pool.
func (s *Snapshot) poolFindings() []Finding {
	var builder netipx.IPSetBuilder
	for _, node := range s.cluster.Nodes {
		if !node.HasRunningSpeaker() {
			continue
		}
		for _, link := range node.Speaker.Links {
			for _, prefix := range link.Addresses {
				if prefix.Addr().IsGlobalUnicast() {
					builder.AddPrefix(prefix.Masked())
				}
			}
		}
	}
	subnets, _ := builder.IPSet() // Every prefix was valid.
	var names []string
	for _, prefix := range subnets.Prefixes() {
		names = append(names, prefix.String())
	}
	var findings []Finding
	for _, pool := range s.cluster.Config.Pools {
		var off []string
		for _, r := range pool.Ranges {
			if !subnets.OverlapsRange(r) {
				off = append(off, r.String())
			}
		}
		if len(off) > 0 && len(pool.L2) > 0 && len(names) > 0 {
			findings = append(findings, Finding{config.Warning, poolObject(pool.Name), Note{
				placement.OffSubnet,
				fmt.Sprintf("it is announced on layer 2, but %s is on no node's subnet (%s)", some(off), some(names)),
				"give the pool free addresses of the nodes' subnet, announce it by BGP, " +
					"or give clients an on-link route to it",
			}})
		}
		if why := s.cluster.PoolOnLAN(pool); why != nil {
			findings = append(findings, Finding{config.Warning, poolObject(pool.Name), noteOf(*why)})
		}
		if why := s.evaluator.Withheld(pool.Name); why != nil {
			findings = append(findings, Finding{config.Warning, poolObject(pool.Name), noteOf(*why)})
		}
	}
	return findings
}

// checkConfigMaps finds configuration that the roles never see, and so cannot speak of.
func (s *Snapshot) checkConfigMaps(ctx context.Context) ([]Finding, error) {
	var findings []Finding
	labelled, err := s.api.Builtin().ConfigMaps(metav1.NamespaceAll).List(ctx, metav1.ListOptions{
		LabelSelector: v1alpha1.ConfigLabel,
	})
	otherInstalls := s.Mirror.OtherInstalls()
	for _, cm := range labelled.Items {
		if cm.Namespace != s.Namespace && !otherInstalls[cm.Namespace] {
			note := noteOf(config.Misplaced(cm.Namespace, s.Namespace))
			findings = append(findings, Finding{config.Warning, "ConfigMap/" + cm.Name, note})
		}
	}
	others, othersErr := s.api.Builtin().ConfigMaps(s.Namespace).List(ctx, metav1.ListOptions{
		LabelSelector: "!" + v1alpha1.ConfigLabel,
	})
	for _, cm := range others.Items {
		if cm.Name != config.MemoryName && holdsConfig(cm) {
			findings = append(findings, Finding{config.Warning, "ConfigMap/" + cm.Name, Note{
				UnlabelledConfig, "it holds configuration, but is not read without the label " + v1alpha1.ConfigLabel,
				s.kubectl("label configmap %s %s=true", cm.Name, v1alpha1.ConfigLabel),
			}})
		}
	}
	return findings, errors.Join(err, othersErr)
}

func holdsConfig(cm corev1.ConfigMap) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(cm.Data)), func(text string) bool {
		nodes, _ := document.Parse(text) // What is not YAML is somebody else's.
		return slices.ContainsFunc(nodes, config.IsOurs)
	})
}
