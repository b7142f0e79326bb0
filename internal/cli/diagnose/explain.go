package diagnose

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-lb/fairlead/internal/config/document"
	"github.com/fairlead-lb/fairlead/internal/history"
	"github.com/fairlead-lb/fairlead/internal/layer2/election"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/verdict"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Explanation is the whole chain from pool to wire, for one Service or for those that share an address.
type Explanation struct {
	Services []ServiceExplanation `json:"services"`
	// Findings are those of doctor that may bear on them.
	Findings []Finding `json:"findings"`
}

// ServiceExplanation is a Service's state, and every decision that led there.
type ServiceExplanation struct {
	Service
	// Pools are in the order in which they are tried.
	Pools         []PoolChoice   `json:"pools"`
	Announcements []Announcement `json:"announcements"`
	// History has its latest entries.
	History []history.Entry `json:"history"`
}

// PoolChoice says why a Service has an address from a pool, or has none.
type PoolChoice struct {
	Name    string        `json:"name"`
	Used    bool          `json:"used"`
	Reason  reason.Reason `json:"reason,omitempty"`
	Message string        `json:"message"`
}

// Announcement says who may announce an address by one protocol, and who does.
type Announcement struct {
	Address netip.Addr `json:"address"`
	// Protocol is layer2 or bgp.
	Protocol       string   `json:"protocol"`
	Advertisements []string `json:"advertisements"`
	// PassedOver cover the pool, but their serviceSelectors match no holder of the address.
	PassedOver []string `json:"passedOver,omitempty"`
	SharedWith []string `json:"sharedWith,omitempty"`
	// Nodes has the candidates, best first, and then those that are out.
	Nodes []NodeChoice `json:"nodes"`
}

// NodeChoice is one node's part in an Announcement.
type NodeChoice struct {
	Node string `json:"node"`
	// Rank counts from 1, and is 0 for a node that is out. By BGP all that are in rank first.
	Rank       int      `json:"rank"`
	Announcing bool     `json:"announcing"`
	Link       string   `json:"link,omitempty"`
	MAC        string   `json:"mac,omitempty"`
	Peers      []string `json:"peers,omitempty"`
	Message    string   `json:"message"`
}

// Fine reports whether every Service is ready, and nothing is known to keep traffic from it.
func (e Explanation) Fine() bool {
	return !slices.ContainsFunc(e.Services, func(s ServiceExplanation) bool {
		return !s.Ready || slices.ContainsFunc(s.Warnings, func(n Note) bool { return n.Reason == PortNotServed })
	})
}

// Holding returns the Services that have an address or, if none has, an error that says what the address is.
func (s *Snapshot) Holding(addr netip.Addr) ([]view.Key, error) {
	var keys []view.Key
	for _, v := range s.verdicts {
		if slices.Contains(v.Record.Status.Addresses, addr) {
			keys = append(keys, v.Record.Key)
		}
	}
	if len(keys) == 0 {
		keys = s.allocator.Asking(addr)
	}
	if len(keys) > 0 {
		return keys, nil
	}
	what := "it is in no pool"
	if pool := s.cluster.Config.PoolOf(addr); pool != nil {
		what = fmt.Sprintf("it is in pool %q", pool.Name)
	}
	if use, reserved := s.cluster.Reserved()[addr]; reserved {
		what += ", and is " + use.What
	}
	return nil, fmt.Errorf("no Service has %s or asks for it: %s", addr, what)
}

// Explain gives every decision about each of the Services.
func (s *Snapshot) Explain(ctx context.Context, keys []view.Key) (Explanation, error) {
	out := Explanation{Findings: []Finding{}}
	// Of a Service that is announced, only what is wrong where it is announced matters.
	ready, concerned := true, map[string]bool{}
	for _, key := range keys {
		explained, err := s.explainService(ctx, key)
		if err != nil {
			return out, err
		}
		out.Services, ready = append(out.Services, explained), ready && explained.Ready
		for _, announcement := range explained.Announcements {
			for _, node := range announcement.Nodes {
				concerned[nodeObject(node.Node)] = concerned[nodeObject(node.Node)] || node.Rank > 0
			}
		}
	}
	for _, finding := range s.examineCluster(ctx).Findings {
		if !ready || concerned[finding.Object] || finding.Reason == StrictARPOff ||
			finding.Reason == verdict.NoController {
			out.Findings = append(out.Findings, finding)
		}
	}
	return out, nil
}

// get returns a Service of any type, or an error that suggests what was meant.
func (s *Snapshot) get(ctx context.Context, key view.Key) (*corev1.Service, error) {
	service, err := s.api.Builtin().Services(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		return service, err
	}
	var names []string
	byName := map[string][]string{}
	for _, v := range s.verdicts {
		name := v.Record.Key.Name
		names, byName[name] = append(names, name), append(byName[name], v.Record.Key.String())
	}
	if near := byName[document.Closest(key.Name, names)]; len(near) > 0 {
		return nil, fmt.Errorf("there is no Service %s; did you mean %s?",
			key, strings.Join(near[:min(len(near), maxNamed)], " or "))
	}
	return nil, fmt.Errorf("there is no Service %s; fairlead status lists those of every namespace", key)
}

func (s *Snapshot) explainService(ctx context.Context, key view.Key) (ServiceExplanation, error) {
	object, err := s.get(ctx, key)
	if err != nil {
		return ServiceExplanation{}, err
	}
	explained := ServiceExplanation{
		Service: Service{Namespace: key.Namespace, Name: key.Name, Addresses: []Address{}, Warnings: []Note{}},
		Pools:   []PoolChoice{}, Announcements: []Announcement{}, History: s.Latest(key),
	}
	v, known := s.verdictOn(key)
	switch {
	case object.Spec.Type != corev1.ServiceTypeLoadBalancer:
		explained.Note = Note{
			NotLoadBalancer, fmt.Sprintf("its type is %s, and only a LoadBalancer gets an address", object.Spec.Type),
			fmt.Sprintf(`kubectl -n %s patch service %s -p '{"spec":{"type":"LoadBalancer"}}'`,
				key.Namespace, key.Name),
		}
		return explained, nil
	case !known:
		return explained, fmt.Errorf("%s changed while the cluster was being read; try again", key)
	case v.Record.Foreign:
		explained.Note = s.otherClass(v.Record)
		return explained, nil
	}
	explained.Service = s.service(v)
	notes, err := s.delivery(ctx, object)
	if err != nil {
		return explained, fmt.Errorf("reading the endpoints of %s: %w", key, err)
	}
	explained.Warnings = append(explained.Warnings, notes...)
	for _, pool := range s.allocator.Pools(key) {
		explained.Pools = append(explained.Pools, PoolChoice{pool.Pool, pool.Used, pool.Why.Reason, pool.Why.Detail})
	}
	for _, address := range explained.Addresses {
		explained.Announcements = append(explained.Announcements, s.announcements(v, address)...)
	}
	return explained, nil
}

func (s *Snapshot) announcements(v verdict.Verdict, address Address) []Announcement {
	cluster, addr := s.cluster, address.Address
	holders := s.evaluator.Holders(addr)
	if !slices.Contains(v.Assignment.Addresses, addr) {
		return nil
	}
	var all []Announcement
	add := func(protocol string, reasons placement.Explanation, in []NodeChoice) {
		if len(reasons.Advertisements)+len(reasons.PassedOver) == 0 {
			return
		}
		a := Announcement{
			Address: addr, Protocol: protocol, Advertisements: append([]string{}, reasons.Advertisements...),
			PassedOver: reasons.PassedOver, Nodes: append([]NodeChoice{}, in...),
		}
		for _, holder := range holders {
			if holder.Service.Key != v.Record.Key {
				a.SharedWith = append(a.SharedWith, holder.Service.Key.String())
			}
		}
		for _, node := range cluster.Nodes {
			if why, out := reasons.Out[node.Name]; out {
				a.Nodes = append(a.Nodes, NodeChoice{Node: node.Name, Message: why})
			}
		}
		all = append(all, a)
	}
	reasons := cluster.ExplainLayer2(addr, holders)
	add("layer2", reasons, s.candidates(address, holders, reasons))
	add("bgp", cluster.ExplainBGP(addr, holders), s.advertisers(address, holders))
	return all
}

func (s *Snapshot) candidates(address Address, holders []placement.Holder, reasons placement.Explanation) []NodeChoice {
	var nodes []NodeChoice
	candidates := s.cluster.Layer2(address.Address, holders).Candidates
	for i, c := range election.Lineup(candidates, address.Node, holders[0].Service.Addresses[0]) {
		choice := NodeChoice{Node: c.Node, Rank: i + 1, Announcing: c.Node == address.Node, Link: c.Link}
		var remarks []string
		switch {
		case choice.Announcing:
			remarks = append(remarks, "answers now")
		case i == 0:
			remarks = append(remarks, "first in line")
		case nodes[i-1].Announcing:
			remarks = append(remarks, "takes over if "+address.Node+" fails")
		default:
			remarks = append(remarks, "stands by")
		}
		if behind := reasons.Behind[c.Node]; behind != "" {
			remarks = append(remarks, behind)
		}
		node := s.cluster.Node(c.Node)
		if node.Cordoned && reasons.Behind[c.Node] != placement.Cordoned {
			remarks = append(remarks, placement.Cordoned)
		}
		if node.Lease == view.LeaseStopping {
			remarks = append(remarks, "its speaker has stopped, and is expected back")
		}
		for _, link := range node.Speaker.Links {
			if link.Name != c.Link {
				continue
			}
			if choice.MAC = link.MAC.String(); link.NoCarrier {
				remarks = append(remarks, link.Name+" has no carrier")
			}
		}
		choice.Message = strings.Join(remarks, "; ")
		nodes = append(nodes, choice)
	}
	return nodes
}

func (s *Snapshot) advertisers(address Address, holders []placement.Holder) []NodeChoice {
	var nodes []NodeChoice
	for _, advertiser := range s.cluster.BGP(address.Address, holders).Nodes {
		var sessions []string
		for _, peer := range s.speakers[advertiser.Node].Peers {
			if slices.Contains(advertiser.Peers, peer.Name) {
				sessions = append(sessions, fmt.Sprintf("session with %q is %s", peer.Name, peer.State))
			}
		}
		choice := NodeChoice{
			Node: advertiser.Node, Rank: 1, Announcing: slices.Contains(address.BGPNodes, advertiser.Node),
			Peers: advertiser.Peers,
		}
		does := "sends no route yet"
		if choice.Announcing {
			does = "sends the route"
		}
		choice.Message = strings.Join(append([]string{does}, sessions...), "; ")
		nodes = append(nodes, choice)
	}
	return nodes
}
