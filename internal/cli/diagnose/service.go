package diagnose

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/verdict"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Note is a reason, in the form that the commands' JSON gives it.
type Note struct {
	Reason  reason.Reason `json:"reason"`
	Message string        `json:"message"`
	Fix     string        `json:"fix,omitempty"`
}

func noteOf(why reason.Why) Note { return Note{why.Reason, why.Detail, why.Fix} }

func reported(note v1alpha1.Note) Note { return noteOf(reason.FromNote(note)) }

// Service is a Service's addresses and verdict.
type Service struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Addresses are those in its status.
	Addresses []Address `json:"addresses"`
	Ready     bool      `json:"ready"`
	Note
	Warnings []Note `json:"warnings"`
}

// Key names the Service.
func (s Service) Key() view.Key { return view.Key{Namespace: s.Namespace, Name: s.Name} }

// Address is an address of a Service, and who announces it now.
type Address struct {
	Address netip.Addr `json:"address"`
	// Pool is empty if no pool holds the address.
	Pool string `json:"pool"`
	// Node and Link answer for it on layer 2.
	Node string `json:"node,omitempty"`
	Link string `json:"link,omitempty"`
	// BGPNodes send its route over an established session.
	BGPNodes []string `json:"bgpNodes,omitempty"`
	// HandOver is nil unless one is in progress, or Node has none.
	HandOver *AddressHandOver `json:"handOver,omitempty"`
}

// asStored is a verdict as someone outside the controller must give it. A speaker that was told to stop counts for a
// while, since it is expected back, but not if every role has stopped.
func (s *Snapshot) asStored(v verdict.Verdict) verdict.Verdict {
	holdsLease := func(node *view.Node) bool { return node.Lease == view.LeaseHeld }
	if v = v.AsStored(s.Leader != ""); v.Ready && s.Leader == "" && !slices.ContainsFunc(s.cluster.Nodes, holdsLease) {
		v.Ready, v.Why = false, reason.Why{
			Reason: verdict.NoController, Detail: "every role of Fairlead's has stopped", Fix: "start them again",
		}
	}
	return v
}

func (s *Snapshot) service(v verdict.Verdict) Service {
	key := v.Record.Key
	v = s.asStored(v)
	out := Service{
		Namespace: key.Namespace, Name: key.Name, Addresses: []Address{}, Ready: v.Ready, Note: noteOf(v.Why),
		Warnings: []Note{},
	}
	for _, addr := range v.Record.Status.Addresses {
		out.Addresses = append(out.Addresses, s.address(key, addr))
	}
	// Only the command line knows the commands that show a role's log.
	switch out.Reason {
	case verdict.Announcing:
		out.Fix = "if this lasts, read the speakers' logs: " + s.kubectl("logs -l component=speaker --prefix")
	case verdict.NotWritten:
		out.Fix = "if this lasts, its log says what stops it: " + s.kubectl("logs -l component=controller")
	}
	for _, warning := range v.Warnings {
		if note := noteOf(warning); !slices.Contains(out.Warnings, note) {
			out.Warnings = append(out.Warnings, note)
		}
	}
	return out
}

func (s *Snapshot) address(key view.Key, addr netip.Addr) Address {
	owner, _ := s.evaluator.Owner(key, addr)
	out := Address{Address: addr, Node: owner.Node, Link: owner.Link, BGPNodes: s.evaluator.Advertisers(key, addr)}
	out.HandOver = s.addressHandOver(owner.Node, addr)
	if pool := s.cluster.Config.PoolOf(addr); pool != nil {
		out.Pool = pool.Name
	}
	return out
}

// ownAddressIn finds an address of Fairlead's pools in a Service's status. A node's own does not count, since other
// load balancers show those.
func (s *Snapshot) ownAddressIn(record *view.ServiceRecord) (netip.Addr, bool) {
	for _, addr := range record.Status.Addresses {
		if _, reserved := s.cluster.Reserved()[addr]; !reserved && s.cluster.Config.PoolOf(addr) != nil {
			return addr, true
		}
	}
	return netip.Addr{}, false
}

// otherClass says why Fairlead leaves a LoadBalancer alone.
func (s *Snapshot) otherClass(record *view.ServiceRecord) Note {
	key, class := record.Key, record.Class
	has := "no loadBalancerClass"
	fix := fmt.Sprintf("create %s again with spec.loadBalancerClass: %s", key, s.lbClass.Name)
	if class != "" {
		has = fmt.Sprintf("loadBalancerClass %q", class)
	}
	if s.lbClass.Name == "" {
		fix = fmt.Sprintf("create %s again without spec.loadBalancerClass", key)
	}
	note := Note{
		OtherClass, fmt.Sprintf("it has %s, and Fairlead serves only Services with %s", has, s.lbClass),
		"unless it is meant for another load balancer, " + fix + ", since that field cannot be changed",
	}
	if class == "" {
		note.Fix += "; or run Fairlead with --default-lb"
	}
	if addr, ours := s.ownAddressIn(record); ours {
		note.Message = fmt.Sprintf("it shows %s of pool %q, which Fairlead does not announce: %s",
			addr, s.cluster.Config.PoolOf(addr).Name, note.Message)
		note.Fix = fix + ", since that field cannot be changed; or, if another load balancer announces it, " +
			"take the address out of the pool"
	}
	return note
}
