package diagnose

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Drain is the traffic that still depends on a node.
type Drain struct {
	Node     string `json:"node"`
	Cordoned bool   `json:"cordoned"`
	// Drained is true if the node is cordoned, and nothing is left.
	Drained bool `json:"drained"`
	// Addresses are those that it answers for on layer 2, and Routes those that it sends, counted once for each peer.
	Addresses int32 `json:"addresses"`
	Routes    int32 `json:"routes"`
	// Connections still pass through it, to addresses that it no longer announces. It is nil until they are counted.
	Connections *int32 `json:"connections"`
	// Staying are the addresses that the cordon does not take off it.
	Staying []Staying `json:"staying"`
}

// Staying says why a cordoned node goes on announcing an address.
type Staying struct {
	Service string     `json:"service"`
	Address netip.Addr `json:"address"`
	Message string     `json:"message"`
}

// Drain says what is left on a node. All the counts are from one report of its speaker's, so none lags another.
func (s *Snapshot) Drain(name string) (Drain, error) {
	node := s.cluster.Node(name)
	if node == nil {
		return Drain{}, fmt.Errorf("there is no node %q; fairlead status lists them", name)
	}
	d := Drain{Node: name, Cordoned: node.Cordoned, Connections: new(int32(0)), Staying: []Staying{}}
	if node.HasRunningSpeaker() {
		report := s.speakers[name]
		d.Addresses, d.Connections = report.AnnouncedCount, connectionsOf(report.HandOver)
		for _, peer := range report.Peers {
			d.Routes += peer.PrefixesSent
		}
		if node.Cordoned {
			d.Staying = s.staying(node)
		}
	} else if s.isPassedPackets(name) {
		// Its kernel carries them on, with no speaker to count them.
		d.Connections = nil
	}
	d.Drained = d.Cordoned && d.Addresses+d.Routes == 0 && len(d.Staying) == 0 &&
		d.Connections != nil && *d.Connections == 0
	return d, nil
}

// isPassedPackets reports whether a running speaker has lately passed packets to a node.
func (s *Snapshot) isPassedPackets(name string) bool {
	for other, report := range s.speakers {
		node := s.cluster.Node(other)
		if node != nil && node.HasRunningSpeaker() && report.HandOver != nil &&
			slices.ContainsFunc(report.HandOver.InProgress, func(h v1alpha1.HandOver) bool { return h.From == name }) {
			return true
		}
	}
	return false
}

func (s *Snapshot) staying(node *view.Node) []Staying {
	staying := []Staying{}
	for _, v := range s.verdicts {
		for _, addr := range v.Assignment.Addresses {
			if why := s.whyStays(node, s.address(v.Record.Key, addr)); why != "" {
				staying = append(staying, Staying{v.Record.Key.String(), addr, why})
			}
		}
	}
	return staying
}

// whyStays returns "" for an address that the node does not announce, or is about to give up.
func (s *Snapshot) whyStays(node *view.Node, a Address) string {
	const noHandOver = "leaving would break its connections, since hand-over does not work between all its nodes; " +
		"fairlead doctor says why"
	if a.Node == node.Name {
		switch best := s.bestNodes(a.Address); {
		case !slices.Contains(best, node.Name):
		case len(best) > 1:
			return noHandOver + ", and fairlead move --force moves it all the same"
		default:
			return "no other node is as well placed" + s.whyNotElsewhere(group{
				Group: placement.Group{Owner: node.Name}, addresses: []netip.Addr{a.Address},
			})
		}
	}
	if slices.Contains(a.BGPNodes, node.Name) {
		switch senders := s.cluster.BGP(a.Address, s.evaluator.Holders(a.Address)).Nodes; {
		case !slices.ContainsFunc(senders, func(n placement.Advertiser) bool { return n.Node == node.Name }):
		case slices.ContainsFunc(senders, func(n placement.Advertiser) bool {
			return n.Node != node.Name && !view.HandsOver(node, s.cluster.Node(n.Node))
		}):
			return noHandOver
		default:
			return "a router would have no route from a node that is as well placed; fairlead explain shows the others"
		}
	}
	return ""
}
