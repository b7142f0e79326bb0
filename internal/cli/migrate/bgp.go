package migrate

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/distribution/reference"
	"go4.org/netipx"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// The reasons for which a BGP session may do less under Fairlead than it did under MetalLB.
const (
	peerOffLink       reason.Reason = "PeerOffLink"
	familyNotCarried  reason.Reason = "FamilyNotCarried"
	bfdPortsTaken     reason.Reason = "BFDPortsTaken"
	passwordElsewhere reason.Reason = "PasswordElsewhere"
)

// A Node's status has addresses but no masks, so its subnets are taken to have the usual lengths.
const usualBitsV4, usualBitsV6 = 24, 64

// checkPeers names the BGP peers whose sessions may not come up, will lose a family, or will not outlast an upgrade.
func (m *Migration) checkPeers(ctx context.Context, loaded *config.Config) error {
	nodes, err := listAs[corev1.Node](ctx, m.cluster, nodeKind, "", "")
	if err != nil {
		return err
	}
	speaker, err := m.saved.metalLBSpeaker()
	if err != nil {
		return err
	}
	frrK8s := len(m.inventory.frr) > 0 || slices.ContainsFunc(speaker.Spec.Containers,
		func(c corev1.Container) bool { return envValue(&c, "METALLB_BGP_TYPE") == "frr-k8s" })
	for _, peer := range loaded.Peers {
		m.checkOnLink(peer, nodes)
		if m.behaviour.bothFamilies && !m.hasDisableMP(peer.Name) {
			m.checkOtherFamily(peer, loaded)
		}
		if frrK8s && peer.BFD != nil {
			m.warnOfPeer(peer, bfdPortsTaken,
				"frr-k8s keeps the BFD ports of each node, so its sessions will run without BFD, "+
					"and a router that insists on BFD will refuse them",
				"delete frr-k8s as soon as MetalLB's speakers have stopped, and BFD starts by itself")
		}
	}
	return m.checkPassedSecrets(ctx, &speaker)
}

func (m *Migration) warnOfPeer(peer config.Peer, cause reason.Reason, detail, fix string) {
	m.report(config.Warning, string(config.KindPeer), peer.Name, cause, detail, fix)
}

// checkOnLink refuses a single-hop eBGP peer that seems to lie behind a gateway, which MetalLB's native mode reaches
// and Fairlead does not.
func (m *Migration) checkOnLink(peer config.Peer, nodes []corev1.Node) {
	if peer.IBGP() || peer.MultiHop || !peer.Address.IsValid() || peer.Address.IsLinkLocalUnicast() {
		return
	}
	subnet := netip.PrefixFrom(peer.Address, usualBitsV6).Masked()
	if peer.Address.Is4() {
		subnet = netip.PrefixFrom(peer.Address, usualBitsV4).Masked()
	}
	outside := slices.IndexFunc(nodes, func(node corev1.Node) bool {
		sources := sourcesOn(&node, peer)
		return peer.NodeSelectors.Matches(node.Labels) && !slices.ContainsFunc(sources, subnet.Contains)
	})
	if outside < 0 {
		return
	}
	fix := "if a gateway lies between them, set ebgpMultiHop: true"
	if peer.MyASN == peer.PeerASN {
		fix += " right after the migration: localASN makes the session eBGP, " +
			"but MetalLB refuses that field while myASN equals peerASN"
	}
	m.refuseLoss(string(config.KindPeer), peer.Name, peerOffLink,
		fmt.Sprintf("%s may be off-link, since node %q has no known address in %s, "+
			"and no session with an off-link router comes up without ebgpMultiHop",
			peer.Address, nodes[outside].Name, subnet), fix)
}

// sourcesOn returns the addresses from which a node is known to be able to dial a peer.
func sourcesOn(node *corev1.Node, peer config.Peer) []netip.Addr {
	if peer.SourceAddress.IsValid() {
		return []netip.Addr{peer.SourceAddress}
	}
	return addressesOf(node)
}

func addressesOf(node *corev1.Node) (addresses []netip.Addr) {
	for _, address := range node.Status.Addresses {
		if addr, err := netip.ParseAddr(address.Address); err == nil {
			addresses = append(addresses, addr)
		}
	}
	return addresses
}

// imageVersion returns the version in an image's tag, or nil.
func imageVersion(image string) *version.Version {
	ref, _ := reference.Parse(image) // A name that does not parse has no tag.
	tagged, ok := ref.(reference.Tagged)
	if !ok {
		return nil
	}
	v, _ := version.ParseGeneric(tagged.Tag())
	return v
}

func envValue(container *corev1.Container, name string) string {
	for _, variable := range container.Env {
		if variable.Name == name {
			return variable.Value
		}
	}
	return ""
}

// peerObjects returns the BGPPeers as MetalLB reads them, including those that Fairlead cannot use.
func (m *Migration) peerObjects() []*object {
	return slices.DeleteFunc(slices.Clone(m.configuration), func(o *object) bool {
		return o.GetKind() != string(config.KindPeer) || o.GetNamespace() != m.install.Namespace
	})
}

// hasDisableMP reports whether a peer has the field that kept an old MetalLB's session to its own family.
func (m *Migration) hasDisableMP(name string) bool {
	return slices.ContainsFunc(m.peerObjects(), func(o *object) bool {
		disabled, _, _ := unstructured.NestedBool(o.Object, "spec", "disableMP")
		return o.GetName() == name && disabled
	})
}

// checkOtherFamily refuses if a peer now hears of a pool's addresses of the family that is not its own, and no session
// with its AS will carry those afterwards.
func (m *Migration) checkOtherFamily(peer config.Peer, loaded *config.Config) {
	for _, pool := range loaded.Pools {
		i := slices.IndexFunc(pool.Ranges, func(r netipx.IPRange) bool { return !placement.Carries(&peer, r.From()) })
		if i < 0 || !advertisedTo(pool, peer) {
			continue
		}
		addr := pool.Ranges[i].From()
		if slices.ContainsFunc(loaded.Peers, func(other config.Peer) bool {
			return other.PeerASN == peer.PeerASN && placement.Carries(&other, addr) && advertisedTo(pool, other)
		}) {
			continue
		}
		family := view.FamilyOf(addr)
		m.refuseLoss(string(config.KindPeer), peer.Name, familyNotCarried,
			fmt.Sprintf("it will lose the %s routes of pool %q, which MetalLB before v0.15 sends on every session",
				family, pool.Name),
			fmt.Sprintf("add a BGPPeer with the router's %s address first; or, right after the migration, run "+
				`kubectl -n %s patch bgppeers.metallb.io %s --type merge -p '{"spec":{"dualStackAddressFamily":true}}'`,
				family, m.install.Namespace, peer.Name))
		return
	}
}

func advertisedTo(pool *config.Pool, peer config.Peer) bool {
	return slices.ContainsFunc(pool.BGP, func(ad config.BGPAdvertisement) bool { return ad.SendsTo(peer.Name) })
}

// checkPassedSecrets finds the passwords that MetalLB leaves to frr-k8s to read, in that program's own namespace.
func (m *Migration) checkPassedSecrets(ctx context.Context, speaker *corev1.PodTemplateSpec) error {
	args := install.CommandLineOf(speaker)
	namespace := args.Value("frrk8s-namespace")
	for _, container := range speaker.Spec.Containers {
		namespace = cmp.Or(namespace, envValue(&container, "FRRK8S_NAMESPACE"))
	}
	if !args.Enabled("frrk8s-secret-passthrough") || namespace == "" {
		return nil
	}
	for _, peer := range m.peerObjects() {
		name, _, _ := unstructured.NestedString(peer.Object, "spec", "passwordSecret", "name")
		if name == "" {
			continue
		}
		theirs, err := m.cluster.get(ctx, secretKind, namespace, name)
		if err != nil {
			return err
		}
		ours, err := m.cluster.get(ctx, secretKind, m.install.Namespace, name)
		if err != nil {
			return err
		}
		if theirs == nil || ours != nil && passwordOf(ours) == passwordOf(theirs) {
			continue
		}
		m.report(config.Error, peer.GetKind(), peer.GetName(), passwordElsewhere,
			fmt.Sprintf("its password is in Secret %q of namespace %s, where only frr-k8s looks", name, namespace),
			fmt.Sprintf("copy that Secret to namespace %s, over any of the same name", m.install.Namespace))
	}
	return nil
}
