package handover

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/reason"
)

// The reasons for which test packets do not prove that hand-over works.
const (
	HandOverUntested  reason.Reason = "HandOverUntested"
	OutputFiltered    reason.Reason = "OutputFiltered"
	ConntrackBypassed reason.Reason = "ConntrackBypassed"
	TestsUnanswered   reason.Reason = "TestsUnanswered"
	NoSharedSubnet    reason.Reason = "NoSharedSubnet"
)

// Loss is what users lack without hand-over.
const Loss = "connections break when an address or a route moves to or from this node"

// Status is the state of hand-over on one node.
type Status struct {
	// Off is nil while hand-over is proven to work.
	Off *reason.Why
	// Unreached names the nodes with a running speaker that do not answer this one's tests, in order.
	Unreached []string
	// InProgress is ordered by node.
	InProgress []Progress
	// Connections counts those that the node still carries for addresses that it no longer announces. It is nil until
	// they have been counted since the last loss.
	Connections *int
}

// Progress has the addresses whose packets were lately passed to a node.
type Progress struct {
	From      string
	Addresses []netip.Addr
}

// Judge says whether hand-over works for some Service addresses, at most one of each network. With none, any network
// will do. A node that is alone has nothing to hand over, and so nothing to prove.
func (t *Tracker) Judge(addresses []netip.Addr) (off *reason.Why, unreached []string) {
	for _, addr := range addresses {
		if i := NetworkOf(t.networks, addr); i >= 0 {
			why, missed := t.judge(t.networks[i], addr)
			if unreached = append(unreached, missed...); off == nil {
				off = why
			}
		}
	}
	if len(addresses) == 0 && len(t.networks) > 0 {
		best := slices.MaxFunc(t.Asked(), func(a, b Network) int { return len(a.Hops) - len(b.Hops) })
		if len(best.Hops) == 0 {
			best = slices.MaxFunc(t.networks, func(a, b Network) int { return len(a.Hops) - len(b.Hops) })
		}
		off, unreached = t.judge(t.networks[slices.IndexFunc(t.networks, best.sameSubnet)], netip.Addr{})
	}
	slices.Sort(unreached)
	return off, slices.Compact(unreached)
}

func (n Network) sameSubnet(other Network) bool { return n.Subnet == other.Subnet }

func (t *Tracker) judge(n Network, addr netip.Addr) (off *reason.Why, unreached []string) {
	var reachable, proven, untested bool
	for _, p := range t.peers {
		if !p.running {
			continue
		}
		e, hasHop := t.evidence[link{n.Subnet, p.name}], n.hop(p.name) != nil
		reachable, untested = reachable || hasHop, untested || (hasHop && e.silence < askedWhileSilent)
		if hasHop && e.asked() {
			proven = true
		} else {
			unreached = append(unreached, p.name)
		}
	}
	switch latest := t.latest[n.Subnet]; {
	case proven || len(unreached) == 0:
	case !reachable:
		off = noSharedSubnet(n.Subnet)
	case untested:
		off = Untested()
	case !latest.Left:
		off = outputFiltered(addr)
	case latest.ClosedPortAnswered:
		off = conntrackBypassed(addr)
	default:
		off = &reason.Why{
			Reason: TestsUnanswered,
			Detail: "test packets with a client's source address leave this node and get no answer, so " + Loss,
			Fix: "turn off the hypervisor's or switch's filter on source addresses (port security, IP filter, " +
				"source/destination check) for the nodes, and see that another node has hand-over",
		}
	}
	return off, unreached
}

// Untested is the reason at a speaker's start.
func Untested() *reason.Why {
	return &reason.Why{
		Reason: HandOverUntested, Detail: "no other node has yet answered a test packet", Fix: "wait a few seconds",
	}
}

func noSharedSubnet(subnet netip.Prefix) *reason.Why {
	family := "IPv6"
	if subnet.Addr().Is4() {
		family = "IPv4"
	}
	return &reason.Why{
		Reason: NoSharedSubnet,
		Detail: fmt.Sprintf("this node shares no %s subnet with another, and hand-over crosses no router, so %s",
			family, Loss),
		Fix: fmt.Sprintf("give the nodes %s addresses in one subnet, on any link", family),
	}
}

func outputFiltered(addr netip.Addr) *reason.Why {
	example := ""
	if addr.IsValid() {
		example = fmt.Sprintf(", as to %s", addr)
	}
	return &reason.Why{
		Reason: OutputFiltered,
		Detail: fmt.Sprintf("this node's firewall drops outgoing packets to Services' addresses%s, so %s",
			example, Loss),
		Fix: "allow outgoing packets to each pool on every node: ufw allow out to POOL, " +
			"or iptables -I OUTPUT -m conntrack --ctstate UNTRACKED -j ACCEPT and the same with ip6tables",
	}
}

func conntrackBypassed(addr netip.Addr) *reason.Why {
	return &reason.Why{
		Reason: ConntrackBypassed,
		Detail: fmt.Sprintf("something on the nodes, such as eBPF, takes the packets for %s before conntrack, so %s",
			addr, Loss),
		Fix: "let kube-proxy carry the Services (for Cilium: kubeProxyReplacement=false), or do without hand-over",
	}
}
