package migrate

import (
	"context"
	"fmt"
	"net/netip"
	"strings"

	"go4.org/netipx"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

const refusedByMetalLB reason.Reason = "RefusedByMetalLB"

// checkReadable names the configuration that MetalLB would not see, or not accept.
func (r *removal) checkReadable(ctx context.Context, p *Procedure) error {
	configMaps, err := r.cluster.list(ctx, configMapKind, r.namespace, v1alpha1.ConfigLabel)
	if err != nil {
		return err
	}
	for _, o := range configMaps {
		p.report(config.Warning, o.GetKind(), o.GetName(), unreadByMetalLB,
			"MetalLB does not read it, and takes the address from any Service outside the pools that it knows",
			"first apply the objects in it as custom resources, unless MetalLB has them in its own ConfigMap")
	}
	pools, err := r.cluster.list(ctx, new(inventory).storedKind(string(config.KindPool)), r.namespace, "")
	checkPoolsForMetalLB(p, pools)
	return err
}

// checkPoolsForMetalLB finds the entries that only Fairlead accepts. For any one, MetalLB loads no configuration.
func checkPoolsForMetalLB(p *Procedure, pools []*object) {
	type entry struct {
		pool, text string
		addresses  netipx.IPRange
	}
	var earlier []entry
	for _, pool := range pools {
		refuse := func(detail, fix string) {
			p.refuseLoss(pool.GetKind(), pool.GetName(), refusedByMetalLB,
				detail+", so MetalLB would load no configuration and announce nothing", fix)
		}
		texts, _, _ := unstructured.NestedStringSlice(pool.Object, "spec", "addresses")
		if len(texts) == 0 {
			refuse("it has no addresses", "delete it")
		}
		for _, text := range texts {
			addresses := metalLBRange(text)
			if !addresses.IsValid() {
				refuse(fmt.Sprintf("%q is neither a CIDR nor a range of two whole addresses", text),
					"write it as 192.0.2.7/32 or 192.0.2.7-192.0.2.9, covering the addresses that are in use")
				continue
			}
			for _, other := range earlier {
				if other.addresses.Overlaps(addresses) {
					refuse(fmt.Sprintf("%q overlaps %q of pool %q", text, other.text, other.pool),
						"take the shared addresses out of one of them")
					break
				}
			}
			earlier = append(earlier, entry{pool.GetName(), text, addresses})
		}
	}
}

// metalLBRange reads a pool's entry as MetalLB does. It returns an invalid range for one that MetalLB refuses.
func metalLBRange(text string) netipx.IPRange {
	first, last, isRange := strings.Cut(text, "-")
	if !isRange {
		prefix, _ := netip.ParsePrefix(text)
		return netipx.RangeOfPrefix(prefix)
	}
	from, _ := netip.ParseAddr(strings.TrimSpace(first))
	to, _ := netip.ParseAddr(strings.TrimSpace(last))
	return netipx.IPRangeFrom(from, to)
}
