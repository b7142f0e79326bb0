package migrate

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-lb/fairlead/internal/reason"
)

const (
	interfacesDiffer reason.Reason = "InterfacesDiffer"
	// excludeListName is the ConfigMap of the interfaces on which MetalLB does not answer.
	excludeListName = "metallb-excludel2"
)

// Every release of MetalLB excludes the first of these interfaces, and later ones the second too. Fairlead passes over
// such links by itself.
var (
	alwaysExcluded = []string{"docker", "cbr", "dummy", "virbr", "lxcbr", "veth", "lo", "flannel", "kube-ipvs", "cni"}
	laterExcluded  = []string{"cali", "tunl", "nodelocaldns", "lxc"}
)

// checkExcludeList refuses to drop a list of excluded interfaces that somebody has edited, unless the advertisements
// say the same.
func (m *Migration) checkExcludeList() {
	i := slices.IndexFunc(m.saved.Objects, func(o *object) bool {
		return o.GroupVersionKind() == configMapKind && o.GetName() == excludeListName
	})
	if i < 0 {
		return
	}
	refuse := func(detail string) {
		m.refuseLoss(configMapKind.Kind, excludeListName, interfacesDiffer, detail+", and Fairlead does not read it",
			"name in each L2Advertisement's interfaces just those to answer on")
	}
	text, _, _ := unstructured.NestedString(m.saved.Objects[i].Object, "data", "excludel2.yaml")
	var list struct {
		Patterns []string `json:"announcedInterfacesToExclude"`
	}
	if err := yaml.Unmarshal([]byte(text), &list); err != nil {
		refuse(fmt.Sprintf("it is not MetalLB's own list (%v)", err))
		return
	}
	var added []string
	removed := slices.Clone(alwaysExcluded)
	for _, pattern := range list.Patterns {
		name := strings.TrimSuffix(strings.Trim(pattern, "^$"), ".*")
		removed = without(removed, []string{name})
		if !slices.Contains(slices.Concat(alwaysExcluded, laterExcluded), name) {
			added = append(added, pattern)
		}
	}
	for _, pool := range m.loaded.Pools {
		for _, ad := range pool.L2 {
			switch excluded := firstMatch(list.Patterns, ad.Interfaces); {
			case excluded != "":
				refuse(fmt.Sprintf("it keeps MetalLB off %s, which L2Advertisement %q names", excluded, ad.Name))
			case len(ad.Interfaces) > 0:
				continue
			case len(added) > 0:
				refuse("it keeps MetalLB off " + strings.Join(added, ", "))
			case len(removed) > 0:
				refuse("it lets MetalLB answer on links whose names begin with " + strings.Join(removed, ", "))
			default:
				continue
			}
			return
		}
	}
}

// firstMatch returns the first name that any of the patterns matches, or "".
func firstMatch(patterns, names []string) string {
	for _, name := range names {
		for _, pattern := range patterns {
			if matched, _ := regexp.MatchString(pattern, name); matched {
				return name
			}
		}
	}
	return ""
}
