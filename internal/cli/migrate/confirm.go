package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/verdict"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// MetalLB has stopped by now, so whatever is missing is an outage, and these limits are shorter than --timeout.
const (
	// lastQuestion is when an address that no node hears is given up. A takeover needs a few seconds at most.
	lastQuestion = 15 * time.Second
	// sessionTime outlasts a router that holds off a new session for a minute.
	sessionTime = 90 * time.Second
)

// idleReasons are those that no wait would change. A Service that has lost its last pod meanwhile is idle too.
var idleReasons = []reason.Reason{
	placement.NoAdvertisement, placement.NoEligibleNode, placement.NoLocalEndpoint, placement.NoPeer,
	verdict.NoBGPSession,
}

// confirm succeeds when all that MetalLB served is served again.
func (m *Migration) confirm(ctx context.Context) error {
	for _, check := range []func(context.Context) error{
		m.confirmAddresses, m.confirmAnswers, m.confirmSessions, m.awaitServices, m.confirmRoutes, m.confirmAddresses,
	} {
		if err := check(ctx); err != nil {
			return err
		}
	}
	return nil
}

// stillOwed returns what MetalLB served, but for what was given up by force, or has lost its Service or pods since.
func (m *Migration) stillOwed(ctx context.Context) ([]served, error) {
	now, err := m.takeSurvey(ctx)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(m.before), func(was served) bool {
		service := now.services[was.service]
		return service == nil || m.goingDark[was.service.String()] ||
			now.holder(service, view.FamilyOf(was.addr)).Endpoints.Best == view.NoEndpoint
	}), nil
}

// confirmAddresses fails for each Service that has lost an address.
func (m *Migration) confirmAddresses(ctx context.Context) error {
	now, err := m.serviceAddresses(ctx)
	if err != nil {
		return err
	}
	var changes []error
	for _, service := range slices.Sorted(maps.Keys(m.addresses)) {
		if after, exists := now[service]; exists && len(without(m.addresses[service], after)) > 0 {
			changes = append(changes,
				finalf("%s had %v and now has %v: kubectl describe says why", service, m.addresses[service], after))
		}
	}
	return errors.Join(changes...)
}

// confirmAnswers has the nodes ask again, until each hears an answer wherever it heard one before.
func (m *Migration) confirmAnswers(ctx context.Context) error {
	missing := slices.DeleteFunc(m.observed.hearings(), func(h hearing) bool { return !m.reachesClients(h) })
	m.noteUnheard(missing)
	for began, looks := time.Now(), 0; ; looks++ {
		owed, err := m.stillOwed(ctx)
		if err != nil {
			return err
		}
		services := map[netip.Addr]view.Key{}
		for _, was := range owed {
			if was.serves() {
				services[was.addr] = was.service
			}
		}
		nodes, err := m.observers(ctx)
		if err != nil {
			return err
		}
		missing = slices.DeleteFunc(missing, func(h hearing) bool {
			isListener := func(node corev1.Node) bool { return node.Name == h.listener }
			return services[h.Address] == view.Key{} || !slices.ContainsFunc(nodes, isListener)
		})
		if len(missing) == 0 {
			return nil
		}
		if looks > 1 && time.Since(began) > lastQuestion {
			var lines []string
			for _, h := range missing {
				lines = append(lines, fmt.Sprintf("%s of Service %s, on %s of node %s",
					h.Address, services[h.Address], h.Link, h.listener))
			}
			former, latter := "MetalLB", "Fairlead"
			if m.undoing {
				former, latter = latter, former
			}
			return finalf("%s's answer was heard, and %s's is not, for %s",
				former, latter, reason.List(lines, mostNamed))
		}
		pause(ctx, pollInterval)
		now, err := m.observe(ctx, nodes, m.questionsFor(missing))
		if err != nil {
			return err
		}
		missing = now.unanswered(missing)
	}
}

// observers returns the nodes that observed MetalLB, and can still run a pod.
func (m *Migration) observers(ctx context.Context) ([]corev1.Node, error) {
	nodes, err := listAs[corev1.Node](ctx, m.cluster, nodeKind, "", "")
	return slices.DeleteFunc(nodes, func(node corev1.Node) bool {
		_, observed := m.observed[node.Name]
		return !observed || slices.Contains(m.notReady, node.Name)
	}), err
}

// questionsFor has the same nodes ask as before, the former owner among them, since the address may have moved.
func (m *Migration) questionsFor(missing []hearing) map[string][]netip.Addr {
	wanted, questions := map[netip.Addr]bool{}, map[string][]netip.Addr{}
	for _, h := range missing {
		wanted[h.Address] = true
	}
	for node, report := range m.observed {
		questions[node] = slices.DeleteFunc(slices.Clone(report.Asked), func(a netip.Addr) bool { return !wanted[a] })
	}
	return questions
}

func (m *Migration) noteUnheard(heard []hearing) {
	known := map[netip.Addr]bool{}
	for _, h := range heard {
		known[h.Address] = true
	}
	m.Unheard = nil
	for _, was := range m.before {
		if len(was.answering) > 0 && !known[was.addr] {
			known[was.addr], m.Unheard = true, append(m.Unheard, was.addr.String())
		}
	}
}

// session is one node's with one peer.
type session struct{ node, peer string }

func (m *Migration) sessions(ctx context.Context) (map[session]v1alpha1.Peer, error) {
	speakers, err := listAs[v1alpha1.Speaker](ctx, m.cluster, speakerKind, m.namespace, "")
	all := map[session]v1alpha1.Peer{}
	for _, speaker := range speakers {
		for _, peer := range speaker.Status.Peers {
			all[session{speaker.Name, peer.Name}] = peer
		}
	}
	return all, err
}

// confirmSessions waits for each session that was seen to carry a route. Under --force, which may have accepted the
// loss of a peer, it is enough that each address has some route.
func (m *Migration) confirmSessions(ctx context.Context) error {
	return m.cluster.within(sessionTime).await(ctx, func(ctx context.Context) (string, error) {
		sessions, err := m.sessions(ctx)
		if err != nil || m.force {
			return "", err
		}
		for _, was := range m.before {
			for _, r := range was.routes {
				_, seen := m.observed[r.node]
				now := sessions[session{r.node, r.peer}]
				if seen && r.peer != "" && now.State != v1alpha1.PeerEstablished {
					return fmt.Sprintf("node %s had a session with BGPPeer %s, and has none now (%s)",
						r.node, r.peer, cmp.Or(now.LastError, now.State, "its speaker does not list the peer")), nil
				}
			}
		}
		return "", nil
	})
}

// confirmRoutes waits until a session has sent a route for each address that had one. Ready does not tell, since an
// answer on layer 2 is enough for that.
func (m *Migration) confirmRoutes(ctx context.Context) error {
	return m.cluster.await(ctx, func(ctx context.Context) (string, error) {
		families, err := m.familiesSent(ctx)
		if err != nil {
			return "", err
		}
		owed, err := m.stillOwed(ctx)
		for _, was := range owed {
			if len(was.routes) > 0 && !slices.Contains(families[was.service], string(view.FamilyOf(was.addr))) {
				return fmt.Sprintf("Service %s had the route %s, and no session carries one for %s now",
					was.service, was.routes[0], was.addr), nil
			}
		}
		return "", err
	})
}

// familiesSent returns, for each Service, the families of the sessions over which Fairlead's speakers send it.
func (m *Migration) familiesSent(ctx context.Context) (map[view.Key][]string, error) {
	sessions, err := m.sessions(ctx)
	if err != nil {
		return nil, err
	}
	reports, err := m.cluster.list(ctx, bgpStatusKind, m.namespace, "")
	families := map[view.Key][]string{}
	for _, o := range reports {
		report, err := kube.As[v1beta1.ServiceBGPStatus](o)
		if err != nil {
			return nil, err
		}
		key := view.Key{Namespace: report.Status.ServiceNamespace, Name: report.Status.ServiceName}
		for _, name := range report.Status.Peers {
			peer := sessions[session{report.Status.Node, name}]
			if peer.PrefixesSent > 0 && writtenBy(o, speakerManager) {
				families[key] = append(families[key], peer.Families...)
			}
		}
	}
	return families, err
}

// awaitServices returns when each Service that MetalLB announced is Ready, which takes the report of a speaker
// that answers for each address, or of a session that carries it.
func (m *Migration) awaitServices(ctx context.Context) error {
	wasServed := map[string]bool{}
	for _, was := range m.before {
		wasServed[was.service.String()] = wasServed[was.service.String()] || was.serves()
	}
	return m.cluster.await(ctx, func(ctx context.Context) (string, error) {
		services, err := listAs[corev1.Service](ctx, m.cluster, serviceKind, "", "")
		m.Idle, m.Dark = nil, nil
		for _, service := range services {
			name := service.Namespace + "/" + service.Name
			ready := meta.FindStatusCondition(service.Status.Conditions, v1alpha1.ReadyCondition)
			switch {
			case len(m.addresses[name]) == 0 || service.Spec.Type != corev1.ServiceTypeLoadBalancer:
			case ready == nil:
				return "Fairlead's controller has said nothing of Service " + name, nil
			case ready.Status == metav1.ConditionTrue:
			case m.goingDark[name]:
				m.Dark = append(m.Dark, fmt.Sprintf("%s (%s)", name, ready.Reason))
			case reason.Reason(ready.Reason) == placement.NoEndpoints,
				!wasServed[name] && slices.Contains(idleReasons, reason.Reason(ready.Reason)):
				m.Idle = append(m.Idle, fmt.Sprintf("%s (%s)", name, ready.Reason))
			default:
				return fmt.Sprintf("Service %s is not Ready (%s: %s)", name, ready.Reason, ready.Message), nil
			}
		}
		return "", err
	})
}
