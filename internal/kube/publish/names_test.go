package publish

import (
	"strings"
	"testing"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/view"
)

func TestDerivedNamesAreValidAndDistinct(t *testing.T) {
	node := strings.Repeat(strings.Repeat("n", 62)+".", 4) + "x"
	names := map[string]bool{
		kube.LeaseName(node): true, kube.LeaseName(node[1:]): true,
		statusName("l2", view.Key{Namespace: "a-b", Name: "c"}, "d"):                     true,
		statusName("l2", view.Key{Namespace: "a", Name: "c"}, "b-d"):                     true,
		statusName("bgp", view.Key{Namespace: "a", Name: strings.Repeat("s", 63)}, node): true,
	}
	for name := range names {
		if faults := validation.IsDNS1123Subdomain(name); len(faults) > 0 || len(names) != 5 {
			t.Errorf("%s among %d: %v", name, len(names), faults)
		}
	}
	if faults := validation.IsValidLabelValue(kube.NamePrefix(node)); len(faults) > 0 {
		t.Error(faults)
	}
	if got := kube.Clip(strings.Repeat("é", 10), 8); len(got) > 8 || !utf8.ValidString(got) {
		t.Errorf("clipped to %q", got)
	}
}
