package migrate

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
	"time"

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

// reloadTime is for a speaker of MetalLB's to get over an error that passes, or to see a mended configuration.
const reloadTime = 20 * time.Second

// checkAccepted fails if a speaker of MetalLB's refuses the configuration. It is ready all the same, and announces
// nothing. Only its log tells that in every release, and one that cannot be read holds nothing up.
func (r *removal) checkAccepted(ctx context.Context) error {
	return r.cluster.within(reloadTime).await(ctx, func(ctx context.Context) (string, error) {
		pods, err := r.metalLBPods(ctx, "speaker")
		for _, pod := range pods {
			log, _ := r.cluster.client.Log(ctx, pod.Namespace, pod.Name, "speaker")
			if refusal := lastRefusal(log); refusal != "" {
				return fmt.Sprintf("pod %s says %q, so Fairlead's speakers go on answering: mend that, or add --force",
					pod.Name, refusal), nil
			}
		}
		return "", err
	})
}

// lastRefusal returns the error with which MetalLB's latest attempt to load its configuration ended, if any.
func lastRefusal(log []byte) (refusal string) {
	for line := range bytes.Lines(log) {
		var entry struct{ Controller, Event, Message, Error string }
		if json.Unmarshal(line, &entry) != nil || entry.Controller != "ConfigReconciler" {
			continue
		}
		// Its errors with the API server have a message too.
		if entry.Event == "config reloaded" || entry.Error != "" && entry.Message == "" {
			refusal = entry.Error
		}
	}
	return refusal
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
