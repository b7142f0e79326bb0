package migrate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/internal/cli/observe"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

// This file has the nodes observe the wire, since the command may run far from it. Each runs fairlead observe in a pod,
// and the command reads its log.

// noSession is the reason for the warning that MetalLB has no session with a peer.
const noSession reason.Reason = "NoSessionBefore"

// recordWire observes MetalLB, makes the forecast again from that, and adds both to the backup.
func (m *Migration) recordWire(ctx context.Context, backup string) error {
	if m.observed == nil {
		if err := m.observeFormer(ctx); err != nil {
			return err
		}
	}
	known := m.Problems
	m.Problems = nil
	err := m.forecast(ctx)
	m.warnOfWire()
	news := slices.DeleteFunc(m.Problems, func(p config.Problem) bool {
		return slices.ContainsFunc(known, func(k config.Problem) bool { return k.Diagnostic() == p.Diagnostic() })
	})
	m.Problems = slices.Concat(known, news)
	for _, problem := range news {
		m.say("  " + problem.Diagnostic())
	}
	if err != nil {
		return err
	}
	reports, err := json.Marshal(m.observed)
	err = errors.Join(err, writeDurably(filepath.Join(backup, observationFile), reports),
		writeDurably(filepath.Join(backup, announcementsFile), m.announcements()))
	if err != nil {
		return finalError{err}
	}
	if config.Failed(news) {
		return finalf("MetalLB serves more than it reports, and Fairlead would lose that: fix the errors above")
	}
	return nil
}

// readObservation returns an earlier run's, or nil.
func readObservation(backup string) (o observation) {
	text, err := os.ReadFile(filepath.Join(backup, observationFile))
	if err != nil || json.Unmarshal(text, &o) != nil {
		return nil
	}
	return o
}

// observeFormer observes the load balancer that is being replaced.
func (m *Migration) observeFormer(ctx context.Context) error {
	nodes, err := m.speakersNodes(ctx)
	if err != nil {
		return err
	}
	m.observed, err = m.observe(ctx, nodes, m.shareQuestions(nodes))
	if err == nil || ctx.Err() != nil {
		return err
	}
	if !m.force {
		return fmt.Errorf("%w; or go on without the check on the wire, with --force", err)
	}
	m.say(fmt.Sprintf("  going by the speakers' reports alone, as forced: %v", err))
	return nil
}

// shareQuestions says which nodes ask for each layer 2 address, so that the frames do not grow with nodes times
// addresses. They are the node that is thought to answer, and its neighbours in the order of their addresses, of which
// one shares its subnet if any node does.
func (m *Migration) shareQuestions(nodes []corev1.Node) map[string][]netip.Addr {
	first := func(node corev1.Node) netip.Addr { return append(addressesOf(&node), netip.Addr{})[0] }
	slices.SortStableFunc(nodes, func(a, b corev1.Node) int { return first(a).Compare(first(b)) })
	// A node's kernel answers for its own addresses, whatever the load balancer does.
	settled := map[netip.Addr]bool{}
	for _, node := range nodes {
		for _, addr := range addressesOf(&node) {
			settled[addr] = true
		}
	}
	questions := map[string][]netip.Addr{}
	for _, was := range m.before {
		if settled[was.addr] || len(was.answering) == 0 && !m.isLayer2(was.addr.String()) {
			continue
		}
		settled[was.addr] = true
		owner := slices.IndexFunc(nodes, func(n corev1.Node) bool { return slices.Contains(was.answering, n.Name) })
		for i := range min(3, len(nodes)) {
			asker := nodes[(max(owner, 0)+len(nodes)-1+i)%len(nodes)].Name
			questions[asker] = append(questions[asker], was.addr)
		}
	}
	return questions
}

// observe has each node ask its questions, and list its sessions.
func (m *Migration) observe(
	ctx context.Context, nodes []corev1.Node, questions map[string][]netip.Addr,
) (observation, error) {
	speakers, err := m.speakerPods(ctx)
	if len(speakers) == 0 {
		return nil, err
	}
	args, accounts := map[string][]string{}, map[string]string{}
	for _, node := range nodes {
		// A speaker's account is one that may use the host's network.
		accounts[node.Name] = speakers[0].Spec.ServiceAccountName
		own := "--node-addresses=" + strings.Join(texts(addressesOf(&node)), ",")
		args[node.Name] = append([]string{own}, texts(questions[node.Name])...)
	}
	found := observation{}
	err = m.runErrand(ctx, accounts, errand{
		name: "observe", purpose: "observed its LAN", fix: "give --image this release of Fairlead",
		prepare: func(pod *corev1.Pod) {
			pod.Spec.HostNetwork = true
			pod.Spec.Containers[0].Args = slices.Concat([]string{"observe"}, m.observeFlags(), args[pod.Spec.NodeName])
			pod.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{
				RunAsUser: new(int64(0)), AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
				Capabilities: &corev1.Capabilities{
					Drop: []corev1.Capability{"ALL"}, Add: []corev1.Capability{"NET_RAW"},
				},
			}
		},
		collect: func(ctx context.Context, pod *corev1.Pod) error {
			var report observe.Report
			log, err := m.cluster.client.Log(ctx, pod.Namespace, pod.Name, "observe")
			if err == nil {
				err = json.Unmarshal(log, &report)
			}
			if err != nil {
				return fmt.Errorf("reading what node %s has observed: %w: see that kubectl logs works for its pods",
					pod.Spec.NodeName, err)
			}
			found[pod.Spec.NodeName] = report
			return nil
		},
	})
	if err != nil {
		return nil, err
	}
	return found, nil
}

func (m *Migration) observeFlags() (flags []string) {
	for _, name := range m.namedInterfaces() {
		flags = append(flags, "--interfaces="+name)
	}
	for _, peer := range m.loaded.Peers {
		flags = append(flags, fmt.Sprint("--bgp-ports=", peer.Port))
	}
	slices.Sort(flags)
	return slices.Compact(flags)
}

func (m *Migration) namedInterfaces() (names []string) {
	for _, pool := range m.loaded.Pools {
		for _, ad := range pool.L2 {
			names = append(names, ad.Interfaces...)
		}
	}
	return names
}

// reachesClients reports whether an answer was heard where Fairlead is to answer too. MetalLB answers on every link,
// also on those of other subnets, where no client asks.
func (m *Migration) reachesClients(h hearing) bool {
	if h.OnSubnet || !m.observed.onSomeSubnet(h.Address) {
		return true
	}
	pool := m.loaded.PoolOf(h.Address)
	return pool != nil && slices.ContainsFunc(pool.L2, func(ad config.L2Advertisement) bool {
		return slices.Contains(ad.Interfaces, h.Link)
	})
}

// onOpenSessions leaves out the routes of sessions that were seen to be closed under MetalLB.
func (m *Migration) onOpenSessions(routes []route) []route {
	return slices.DeleteFunc(routes, func(r route) bool {
		_, looked := m.observed[r.node]
		return looked && !slices.ContainsFunc(m.loaded.Peers, func(peer config.Peer) bool {
			return (r.peer == "" || r.peer == peer.Name) && m.observed.hasSession(r.node, peer)
		})
	})
}

// warnOfWire names what only the nodes could tell: peers with no session, and links that will fall silent.
func (m *Migration) warnOfWire() {
	for _, peer := range m.loaded.Peers {
		open := false
		for node := range m.observed {
			open = open || m.observed.hasSession(node, peer)
		}
		if !open && len(m.observed) > 0 {
			m.warnOfPeer(peer, noSession, "no node has a session with it now, so none is expected afterwards",
				"fairlead doctor will say why")
		}
	}
	var links []string
	for _, h := range m.observed.hearings() {
		if !m.reachesClients(h) && !slices.Contains(links, h.Link) {
			links = append(links, h.Link)
			m.report(config.Warning, "Node", h.listener, interfacesDiffer,
				fmt.Sprintf("it hears MetalLB answer for %s on %s, which is not on that address's subnet, "+
					"and Fairlead will not answer there", h.Address, h.Link),
				"if clients ask there, name all links to answer on in the L2Advertisement's interfaces")
		}
	}
}
