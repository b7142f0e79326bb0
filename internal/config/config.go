// Package config turns configuration objects, from the cluster or from files, into a Config that the rest of Fairlead
// can trust, and a list of problems. It stands in for a validating webhook. It is pure, and shared by both roles and
// the CLI, so that they cannot disagree.
package config

import (
	"net/netip"
	"slices"
	"sync"
	"time"

	"go4.org/netipx"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Config is the whole configuration, with every reference resolved. It is never changed once loaded.
type Config struct {
	// Pools are the pools in force, by name.
	Pools []*Pool
	// Retired are earlier versions of pools that were edited or deleted while Services held addresses from them, newest
	// first. Nothing is allocated from them; they say how a stranded address is announced.
	Retired []*Pool
	// Peers are the BGP peers in force, by name.
	Peers []Peer
	// Leases are the DHCP leases that Services hold or wait for. One that is held outlives its pool.
	Leases []v1alpha1.DHCPLease

	indexOnce        sync.Once
	inForce, retired index
	spans            map[*Pool][]netipx.IPRange
}

// Selectors is a list of label selectors, any one of which may match. An empty list matches everything.
type Selectors []labels.Selector

// Matches reports whether the selectors let an object with these labels through.
func (s Selectors) Matches(set map[string]string) bool {
	return len(s) == 0 || slices.ContainsFunc(s, func(one labels.Selector) bool { return one.Matches(labels.Set(set)) })
}

// Pool is an IPAddressPool, with the advertisements that cover it. The json tags here and on the advertisements are
// the format of a stored Memory, which has no use for the fields that govern allocation.
type Pool struct {
	Name string `json:"name"`
	// Entries are in the order listed. A retired pool has none.
	Entries []Entry `json:"-"`
	// Ranges are those of all the entries, in the same order.
	Ranges []netipx.IPRange `json:"ranges"`
	// Unresolved says why an auto or subnet entry has no addresses of a family.
	Unresolved map[view.Family]reason.Why `json:"-"`
	Auto       Auto                       `json:"-"`
	shifts     []shift

	AutoAssign    bool `json:"-"`
	AvoidBuggyIPs bool `json:"-"`
	// SkipConflictCheck is true if addresses are announced even though another host answers for them.
	SkipConflictCheck bool `json:"skipConflictCheck,omitempty"`
	// AllocationOnly is true if something else announces the addresses. The pool then has no advertisements.
	AllocationOnly bool `json:"allocationOnly,omitempty"`
	// Allocation is nil if the pool has no serviceAllocation.
	Allocation *Allocation        `json:"-"`
	L2         []L2Advertisement  `json:"l2,omitempty"`
	BGP        []BGPAdvertisement `json:"bgp,omitempty"`
}

// Allocation says which Services a pool admits, and how it ranks among those that do.
type Allocation struct {
	Priority           int
	Namespaces         []string
	NamespaceSelectors Selectors
	ServiceSelectors   Selectors
}

// L2Advertisement says which nodes and links may answer for a pool's addresses.
type L2Advertisement struct {
	Name             string    `json:"name"`
	NodeSelectors    Selectors `json:"nodeSelectors,omitempty"`
	ServiceSelectors Selectors `json:"serviceSelectors,omitempty"`
	// Interfaces is empty if any will do.
	Interfaces []string     `json:"interfaces,omitempty"`
	Preferred  []Preference `json:"preferred,omitempty"`
}

// Preference adds to the score of the nodes that it selects.
type Preference struct {
	Weight   int
	Selector labels.Selector
}

// BGPAdvertisement says which nodes send which peers what routes for a pool's addresses.
type BGPAdvertisement struct {
	Name                string    `json:"name"`
	NodeSelectors       Selectors `json:"nodeSelectors,omitempty"`
	ServiceSelectors    Selectors `json:"serviceSelectors,omitempty"`
	AggregationLength   int       `json:"aggregationLength"`
	AggregationLengthV6 int       `json:"aggregationLengthV6"`
	// LocalPref is 0 if unset.
	LocalPref uint32 `json:"localPref,omitempty"`
	// Communities holds RFC 1997 communities, sorted.
	Communities []uint32 `json:"communities,omitempty"`
	// LargeCommunities holds RFC 8092 communities, sorted.
	LargeCommunities [][3]uint32 `json:"largeCommunities,omitempty"`
	// Peers is empty if all are meant.
	Peers []string `json:"peers,omitempty"`
}

// DynamicASN says which ASNs a peer without a fixed one may have.
type DynamicASN string

// The values of DynamicASN. It is empty for a peer with a fixed ASN.
const (
	Internal DynamicASN = "internal"
	External DynamicASN = "external"
)

// Password is a TCP MD5 key. It prints as a placeholder, so that it cannot leak through a log line.
type Password string

func (Password) String() string { return "(hidden)" }

// GoString hides the password from the %#v verb.
func (p Password) GoString() string { return p.String() }

// MarshalText hides the password from JSON and from structured logs.
func (p Password) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// Peer is a BGPPeer. A peer whose password cannot be found is left out of the Config, so that no session is ever
// opened unsigned in its place.
type Peer struct {
	Name          string
	NodeSelectors Selectors
	MyASN         uint32
	// LocalASN, unless 0, is shown to the peer in place of MyASN.
	LocalASN uint32
	// Exactly one of PeerASN and DynamicASN is set.
	PeerASN    uint32
	DynamicASN DynamicASN
	// Exactly one of Address and Interface is set. A link-local Address has its link as its zone, if one was named.
	Address   netip.Addr
	Interface string
	Port      uint16
	// SourceAddress and RouterID are the zero Addr if unset.
	SourceAddress netip.Addr
	RouterID      netip.Addr
	// HoldTime and KeepaliveTime have their defaults filled in. Both are 0 for a session without keepalives.
	HoldTime      time.Duration
	KeepaliveTime time.Duration
	// FallbackHoldTime is for a router that refuses the default HoldTime. It is 0 if either timer is set.
	FallbackHoldTime time.Duration
	// ConnectTime is 0 if unset.
	ConnectTime     time.Duration
	Password        Password
	GracefulRestart bool
	MultiHop        bool
	VRF             string
	DualStack       bool
	// BFD is nil if the peer names no profile, or one that is missing.
	BFD *BFDProfile
}

// BFDProfile is a BFDProfile with its defaults filled in.
type BFDProfile struct {
	Name             string
	ReceiveInterval  time.Duration
	TransmitInterval time.Duration
	DetectMultiplier uint8
	MinimumTTL       uint8
	EchoMode         bool
	PassiveMode      bool
}
