package placement

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

func noL2Advertisement(addr netip.Addr, pool *config.Pool) *reason.Why {
	if len(pool.L2) > 0 {
		return &reason.Why{
			Reason: NoAdvertisement,
			Detail: fmt.Sprintf("nothing announces %s: the serviceSelectors of %s do not match the Service",
				addr, adNames(pool.L2)),
			Fix: "label the Service to match, or widen the selectors",
		}
	}
	return &reason.Why{
		Reason: NoAdvertisement,
		Detail: fmt.Sprintf("nothing announces %s: no advertisement covers pool %q", addr, pool.Name),
		Fix:    "create an L2Advertisement or a BGPAdvertisement for it; one with no spec covers every pool",
	}
}

// requirement is something that a node must meet to announce an address. Layer 2 and BGP each check theirs in this
// order. When no node meets them all, the one that the best node failed is the most useful to tell the user.
type requirement int

const (
	needSpeaker requirement = iota
	needSelected
	needEligible
	needLink   // layer 2 only
	needPeer   // BGP only
	needFamily // BGP only
	needEndpoint
	needOneLocalPref // BGP only
	needUncordoned   // BGP only, and only while another node meets all
	allMet
)

func noCandidate(unmet requirement, addr netip.Addr, ads []config.L2Advertisement, holders []Holder) *reason.Why {
	if unmet == needLink {
		return noUsableLink(addr, ads)
	}
	return noNode(unmet, addr, adNames(ads), holders)
}

// noNode is the refusal for a requirement that layer 2 and BGP have in common.
func noNode(unmet requirement, addr netip.Addr, advertisements string, holders []Holder) *reason.Why {
	switch unmet {
	case needSpeaker:
		return &reason.Why{
			Reason: NoSpeaker,
			Detail: fmt.Sprintf("no speaker is running to announce %s", addr),
			Fix:    "check the pods of DaemonSet speaker",
		}
	case needSelected:
		return &reason.Why{
			Reason: NoEligibleNode,
			Detail: fmt.Sprintf("the nodeSelectors of %s match no node with a running speaker", advertisements),
			Fix:    "label a node to match, or widen the selectors",
		}
	case needEligible:
		return &reason.Why{
			Reason: NoEligibleNode,
			Detail: fmt.Sprintf("every node selected for %s has the label %s or the condition NetworkUnavailable",
				addr, ExcludeLabel),
			Fix: "remove the label from one, or select other nodes",
		}
	default:
		return noEndpointFor(addr, holders)
	}
}

// noEndpointFor is the refusal for an address that some node could announce but for its holders' endpoints.
func noEndpointFor(addr netip.Addr, holders []Holder) *reason.Why {
	var local []string
	for _, h := range holders {
		if h.Service.Local && h.Endpoints.Best != view.NoEndpoint {
			local = append(local, h.Service.Key.String())
		}
	}
	if len(local) == 0 && slices.ContainsFunc(holders, func(h Holder) bool { return h.Endpoints.OtherTypes }) {
		family := view.FamilyOf(addr)
		return &reason.Why{
			Reason: NoEndpoints,
			Detail: fmt.Sprintf("%s is not announced while none of the Service's ready endpoints is %s", addr, family),
			Fix:    fmt.Sprintf("give it an endpoint with an %s address, or change its ipFamilies", family),
		}
	}
	switch len(local) {
	case 0:
		return &reason.Why{
			Reason: NoEndpoints,
			Detail: fmt.Sprintf("%s is not announced while the Service has no ready endpoint", addr),
			Fix:    endpointFix(holders[0].Service),
		}
	case 1:
		return &reason.Why{
			Reason: NoLocalEndpoint,
			Detail: fmt.Sprintf(
				"externalTrafficPolicy is Local, and no node that may announce %s has a ready endpoint of %s", addr,
				local[0]),
			Fix: "run a pod on such a node, or use the Cluster policy",
		}
	}
	slices.Sort(local)
	return &reason.Why{
		Reason: NoLocalEndpoint,
		Detail: fmt.Sprintf(
			"%s share %s under the Local policy, and no node that may announce it has a ready endpoint of any",
			strings.Join(local, ", "), addr),
		Fix: "run their pods on such a node, or use the Cluster policy",
	}
}

// carrierRefusal returns why clients cannot reach an address that is on a node's own link, or nil. No other node takes
// it over, because the node needs the address when it is back, and may be using it all along.
func carrierRefusal(node *view.Node, link view.Link, addr netip.Addr, holders []Holder) *reason.Why {
	own := fmt.Sprintf("%s is on %s of node %q", addr, link.Name, node.Name)
	switch {
	case !node.HasRunningSpeaker():
		return &reason.Why{
			Reason: NodeDown,
			Detail: own + ", which is down or has lost its speaker",
			Fix:    "bring it back, or ask for an address that is no node's own",
		}
	case link.NoCarrier:
		return &reason.Why{
			Reason: NoCarrier, Detail: own + ", which has no carrier", Fix: "check its cable and switch port",
		}
	case !slices.ContainsFunc(holders, func(h Holder) bool { return h.servedOn(node.Name) }):
		return noEndpointFor(addr, holders)
	}
	return nil
}

func noUsableLink(addr netip.Addr, ads []config.L2Advertisement) *reason.Why {
	var wanted []string
	for _, ad := range ads {
		wanted = append(wanted, ad.Interfaces...)
	}
	why := &reason.Why{
		Reason: NoUsableLink,
		Detail: fmt.Sprintf("no node selected for %s has an Ethernet interface that is up", addr),
		Fix:    "kubectl get speakers lists the usable ones; for a port of a bridge or bond, name the bridge or bond",
	}
	if len(wanted) > 0 {
		why.Detail = fmt.Sprintf("no node selected for %s has a usable interface named %s, as %s asks",
			addr, quoted(wanted), adNames(ads))
	}
	return why
}

func adNames(ads []config.L2Advertisement) string {
	names := make([]string, len(ads))
	for i, ad := range ads {
		names[i] = ad.Name
	}
	return "L2Advertisement " + quoted(names)
}

func quoted(names []string) string {
	texts := make([]string, len(names))
	for i, name := range names {
		texts[i] = strconv.Quote(name)
	}
	slices.Sort(texts)
	return strings.Join(slices.Compact(texts), ", ")
}
