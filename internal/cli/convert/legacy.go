package convert

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
	"github.com/fairlead-lb/fairlead/api/metallb/v1beta2"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/config/document"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

// legacy is the text under the old ConfigMap's key "config".
type legacy struct {
	Pools       []legacyPool      `json:"address-pools"`
	Peers       []legacyPeer      `json:"peers"`
	Communities map[string]string `json:"bgp-communities"`
	BFDProfiles []legacyProfile   `json:"bfd-profiles"`
}

type legacyPool struct {
	Name          string         `json:"name"`
	Protocol      string         `json:"protocol"`
	Addresses     []string       `json:"addresses"`
	AutoAssign    *bool          `json:"auto-assign"`
	AvoidBuggyIPs bool           `json:"avoid-buggy-ips"`
	Routes        []legacyRoutes `json:"bgp-advertisements"`
}

type legacyRoutes struct {
	AggregationLength   *int64   `json:"aggregation-length"`
	AggregationLengthV6 *int64   `json:"aggregation-length-v6"`
	LocalPref           int64    `json:"localpref"`
	Communities         []string `json:"communities"`
}

type legacyPeer struct {
	MyASN         int64  `json:"my-asn"`
	PeerASN       int64  `json:"peer-asn"`
	PeerAddress   string `json:"peer-address"`
	SourceAddress string `json:"source-address"`
	PeerPort      int64  `json:"peer-port"`
	HoldTime      string `json:"hold-time"`
	KeepaliveTime string `json:"keepalive-time"`
	RouterID      string `json:"router-id"`
	Password      string `json:"password"`
	BFDProfile    string `json:"bfd-profile"`
	MultiHop      bool   `json:"ebgp-multihop"`
	NodeSelectors []struct {
		MatchLabels      map[string]string                 `json:"match-labels"`
		MatchExpressions []metav1.LabelSelectorRequirement `json:"match-expressions"`
	} `json:"node-selectors"`
}

type legacyProfile struct {
	Name             string `json:"name"`
	ReceiveInterval  *int64 `json:"receive-interval"`
	TransmitInterval *int64 `json:"transmit-interval"`
	DetectMultiplier *int64 `json:"detect-multiplier"`
	EchoInterval     *int64 `json:"echo-interval"`
	EchoMode         *bool  `json:"echo-mode"`
	PassiveMode      *bool  `json:"passive-mode"`
	MinimumTTL       *int64 `json:"minimum-ttl"`
}

func (c *converter) configuration(from origin, n *document.Node) {
	var old legacy
	if c.faults(from, document.DecodeLoosely(n, &old)) {
		return
	}
	entry := func(list string, i int) origin { return from.at(n.Get(list).Items[i].Line) }
	// Pools whose names can stay go first, so that none loses its name to another that has to be renamed.
	for _, keeps := range []bool{true, false} {
		for i, pool := range old.Pools {
			if isValidName(pool.Name) == keeps {
				c.pool(entry("address-pools", i), pool, metav1.ObjectMeta{})
			}
		}
	}
	profiles := map[string]string{}
	for i, p := range old.BFDProfiles {
		at := entry("bfd-profiles", i)
		if _, repeated := profiles[p.Name]; repeated {
			c.repeated(at, "BFD profile", p.Name)
		}
		profiles[p.Name] = c.freeName(at, config.KindBFDProfile, p.Name)
		emit(c, at, config.KindBFDProfile, metav1.ObjectMeta{Name: profiles[p.Name]}, v1beta1.BFDProfileSpec{
			ReceiveInterval: p.ReceiveInterval, TransmitInterval: p.TransmitInterval, EchoInterval: p.EchoInterval,
			DetectMultiplier: p.DetectMultiplier, MinimumTTL: p.MinimumTTL,
			EchoMode: p.EchoMode, PassiveMode: p.PassiveMode,
		})
	}
	for i, peer := range old.Peers {
		if renamed, known := profiles[peer.BFDProfile]; known && peer.BFDProfile != "" {
			peer.BFDProfile = renamed
		}
		c.peer(entry("peers", i), peer)
	}
	var aliases v1beta1.CommunitySpec
	for _, name := range slices.Sorted(maps.Keys(old.Communities)) {
		aliases.Communities = append(aliases.Communities,
			v1beta1.CommunityAlias{Name: name, Value: old.Communities[name]})
	}
	if at := from.at(n.LineOf("bgp-communities")); len(aliases.Communities) > 0 {
		emit(c, at, config.KindCommunity, metav1.ObjectMeta{Name: c.freeName(at, config.KindCommunity, "communities")},
			aliases)
	}
}

func (c *converter) repeated(from origin, what, name string) {
	c.fail(from, "name", config.Duplicate, fmt.Sprintf("another %s is also named %s", what, document.Quote(name)),
		"rename or remove one")
}

// pool writes a pool with advertisements of its own, since in the old format each pool had one protocol.
func (c *converter) pool(from origin, old legacyPool, meta metav1.ObjectMeta) {
	meta.Name = c.freeName(from, config.KindPool, old.Name)
	switch {
	case old.Name == "":
		c.fail(from, "name", config.InvalidValue, "the pool has no name", "add one")
	case meta.Name != old.Name && isValidName(old.Name):
		c.repeated(from, "pool", old.Name)
	case meta.Name != old.Name:
		c.report(config.Warning, from, "name", reason.Why{
			Reason: config.DoubtfulValue,
			Detail: fmt.Sprintf("%s cannot be an object's name, so the pool is now %q", document.Quote(old.Name),
				meta.Name),
			Fix: "change the address-pool annotation of Services that name it",
		})
	}
	emit(c, from, config.KindPool, meta, v1beta1.IPAddressPoolSpec{Addresses: old.Addresses, AutoAssign: old.AutoAssign,
		AvoidBuggyIPs: old.AvoidBuggyIPs})

	coverage := v1beta1.Coverage{IPAddressPools: []string{meta.Name}}
	named := func(kind config.Kind) metav1.ObjectMeta {
		return metav1.ObjectMeta{Name: c.freeName(from, kind, meta.Name)}
	}
	switch protocol := strings.ToLower(strings.TrimSpace(old.Protocol)); {
	case protocol == "layer2" && len(old.Routes) > 0:
		c.fail(from, "protocol", config.InvalidValue, "a layer2 pool has BGP advertisements",
			"remove them, or use protocol: bgp")
	case protocol == "layer2":
		emit(c, from, config.KindL2Advertisement, named(config.KindL2Advertisement),
			v1beta1.L2AdvertisementSpec{Coverage: coverage})
	case protocol == "bgp":
		// A BGP pool with no advertisements had one with the defaults.
		if len(old.Routes) == 0 {
			old.Routes = []legacyRoutes{{}}
		}
		for _, r := range old.Routes {
			emit(c, from, config.KindBGPAdvertisement, named(config.KindBGPAdvertisement), v1beta1.BGPAdvertisementSpec{
				Coverage: coverage, AggregationLength: r.AggregationLength, AggregationLengthV6: r.AggregationLengthV6,
				LocalPref: r.LocalPref, Communities: r.Communities,
			})
		}
	default:
		c.fail(from, "protocol", config.InvalidValue, document.Quote(old.Protocol)+" is not a protocol",
			`write "layer2" or "bgp"`)
	}
}

// peer names a peer after its address, which stays the same if the old list is reordered and converted again.
func (c *converter) peer(from origin, old legacyPeer) {
	spec := v1beta2.BGPPeerSpec{
		MyASN: old.MyASN, PeerASN: old.PeerASN, PeerAddress: old.PeerAddress,
		SourceAddress: old.SourceAddress, PeerPort: old.PeerPort,
		HoldTime: withUnit(old.HoldTime), KeepaliveTime: withUnit(old.KeepaliveTime), RouterID: old.RouterID,
		Password: old.Password, BFDProfile: old.BFDProfile, EBGPMultiHop: old.MultiHop,
	}
	for _, s := range old.NodeSelectors {
		spec.NodeSelectors = append(spec.NodeSelectors,
			metav1.LabelSelector{MatchLabels: s.MatchLabels, MatchExpressions: s.MatchExpressions})
	}
	name := "peer"
	if address, _, invalid := config.ParseRange(old.PeerAddress); invalid == nil {
		name += "-" + strings.ReplaceAll(address.From().String(), ".", "-")
	}
	emit(c, from, config.KindPeer, metav1.ObjectMeta{Name: c.freeName(from, config.KindPeer, name)}, spec)
}

func withUnit(duration string) string {
	if _, err := strconv.ParseUint(duration, 10, 32); err == nil {
		return duration + "s"
	}
	return duration
}

// addressPoolSpec is the spec of the kind that came between the ConfigMap and IPAddressPool.
type addressPoolSpec struct {
	// Name is the operator's, and stood in for the object's name.
	Name          string   `json:"name"`
	Protocol      string   `json:"protocol"`
	Addresses     []string `json:"addresses"`
	AutoAssign    *bool    `json:"autoAssign"`
	AvoidBuggyIPs bool     `json:"avoidBuggyIPs"`
	Routes        []struct {
		AggregationLength   *int64   `json:"aggregationLength"`
		AggregationLengthV6 *int64   `json:"aggregationLengthV6"`
		LocalPref           int64    `json:"localPref"`
		Communities         []string `json:"communities"`
	} `json:"bgpAdvertisements"`
}

func (c *converter) addressPool(from origin, n *document.Node) {
	var old document.Object[addressPoolSpec]
	if c.faults(from, document.Decode(n, &old)) {
		return
	}
	pool := legacyPool{
		Name: cmp.Or(old.Spec.Name, old.Metadata.Name), Protocol: old.Spec.Protocol, Addresses: old.Spec.Addresses,
		AutoAssign: old.Spec.AutoAssign, AvoidBuggyIPs: old.Spec.AvoidBuggyIPs,
	}
	for _, r := range old.Spec.Routes {
		pool.Routes = append(pool.Routes, legacyRoutes(r))
	}
	delete(old.Metadata.Annotations, document.LastApplied)
	c.pool(from, pool, metav1.ObjectMeta{Labels: old.Metadata.Labels, Annotations: old.Metadata.Annotations})
}
