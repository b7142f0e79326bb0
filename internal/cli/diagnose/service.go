package diagnose

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/fairlead-lb/fairlead/internal/controller"
	"github.com/fairlead-lb/fairlead/internal/ipam"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Note is a reason, in the form that the commands' JSON gives it.
type Note struct {
	Reason  reason.Reason `json:"reason"`
	Message string        `json:"message"`
	Fix     string        `json:"fix,omitempty"`
}

func noteOf(why reason.Why) Note { return Note{why.Reason, why.Detail, why.Fix} }

// storedNote takes apart a message that a role has made of a reason.Why.
func storedNote(cause, message string) Note {
	detail, fix, _ := strings.Cut(message, "; ")
	return Note{reason.Reason(cause), detail, fix}
}

// Service is how a Service stands.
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
}

func (s *Snapshot) service(v controller.Verdict) Service {
	key := v.Record.Key
	out := Service{Namespace: key.Namespace, Name: key.Name, Addresses: []Address{}, Ready: v.Ready, Note: noteOf(v.Why), Warnings: []Note{}}
	for _, addr := range v.Record.Status.Addresses {
		out.Addresses = append(out.Addresses, s.address(key, addr))
	}
	if !slices.Equal(v.Assignment.Addresses, v.Record.Status.Addresses) {
		out.Ready, out.Note = false, s.unwritten(v)
		return out
	}
	if out.Reason == controller.Announcing {
		out.Fix = "if this lasts, read the speakers' logs: " + s.kubectl("logs -l component=speaker --prefix")
	}
	for _, warning := range v.Warnings {
		if note := noteOf(warning); !slices.Contains(out.Warnings, note) {
			out.Warnings = append(out.Warnings, note)
		}
	}
	return out
}

// unwritten says why a Service does not have the addresses that the controller's logic gives it.
func (s *Snapshot) unwritten(v controller.Verdict) Note {
	change := "give it " + ipam.List(v.Assignment.Addresses)
	if len(v.Assignment.Addresses) == 0 {
		change = fmt.Sprintf("take %s from it (%s)", ipam.List(v.Record.Status.Addresses), v.Why.Detail)
	}
	said := v.Record.Status.Ready
	switch {
	case s.Leader == "":
		return Note{NoController, "no controller is running; one would " + change, "start the controller"}
	case said.Reason == string(controller.StatusContested), said.Reason == string(ipam.PoolExhausted) && len(v.Record.Status.Addresses) == 0:
		// Only a running controller knows whom it has yielded to, and which free addresses other hosts answered for.
		message, _, _ := strings.Cut(said.Message, " | ")
		return storedNote(said.Reason, message)
	}
	return Note{NotWritten, "the controller has yet to " + change, "if this lasts, its log says what stops it: " + s.kubectl("logs -l component=controller")}
}

func (s *Snapshot) address(key view.Key, addr netip.Addr) Address {
	out := Address{Address: addr}
	if pool := s.review.Cluster.Config.PoolOf(addr); pool != nil {
		out.Pool = pool.Name
	}
	// While an address moves, two nodes may have reported it. The later one has it.
	statuses := s.Mirror.L2Statuses(key)
	slices.SortStableFunc(statuses, func(a, b view.L2Status) int { return a.Created.Compare(b.Created) })
	for _, status := range statuses {
		i := slices.Index(status.Addresses, addr)
		if s.review.Cluster.Node(status.Node).HasRunningSpeaker() && (i >= 0 || len(status.Addresses) == 0) {
			out.Node, out.Link = status.Node, strings.Join(status.Interfaces, ",")
			if i >= 0 && len(status.Interfaces) == len(status.Addresses) {
				out.Link = status.Interfaces[i]
			}
		}
	}
	for _, status := range s.Mirror.BGPStatuses(key) {
		node := s.review.Cluster.Node(status.Node)
		if node.HasRunningSpeaker() && slices.ContainsFunc(node.Speaker.Peers, func(peer view.Peer) bool {
			return peer.Established && slices.Contains(status.Peers, peer.Name) && slices.Contains(peer.Families, view.FamilyOf(addr))
		}) {
			out.BGPNodes = append(out.BGPNodes, status.Node)
		}
	}
	slices.Sort(out.BGPNodes)
	return out
}

// otherClass says why Fairlead leaves a LoadBalancer alone.
func (s *Snapshot) otherClass(key view.Key, class string) Note {
	has, fix := "no loadBalancerClass", fmt.Sprintf("create %s again with spec.loadBalancerClass: %s", key, s.lbClass)
	if class != "" {
		has = fmt.Sprintf("loadBalancerClass %q", class)
	}
	if s.lbClass == "" {
		fix = fmt.Sprintf("create %s again without spec.loadBalancerClass", key)
	}
	return Note{
		OtherClass, fmt.Sprintf("it has %s, and Fairlead serves only Services with %s", has, className(s.lbClass)),
		"unless it is meant for another load balancer, " + fix + ", since that field cannot be changed",
	}
}

func className(class string) string {
	if class == "" {
		return "no class"
	}
	return fmt.Sprintf("class %q", class)
}
