package config

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go4.org/netipx"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

const (
	// defaultLeaseLimit leaves most of a home router's 50 to 200 leases to other hosts.
	defaultLeaseLimit = 16
	// maxLeaseLimit keeps a pool's leases from making a Speaker large, which every node is sent at each renewal.
	maxLeaseLimit = 128
)

// The reasons for which a Service has no DHCP lease, or may lose it.
const (
	LeasePending  reason.Reason = "LeasePending"
	NoDHCPOffer   reason.Reason = "NoDHCPOffer"
	LeaseRefused  reason.Reason = "LeaseRefused"
	LeaseDeclined reason.Reason = "LeaseDeclined"
	LeaseExpiring reason.Reason = "LeaseExpiring"
)

var dhcpEntry = regexp.MustCompile(`^dhcp(?: *: *max *= *([0-9]+))?$`)

func parseDHCPEntry(text string) (Entry, *mistake) {
	forms := fmt.Sprintf(`write "dhcp" for up to %d IPv4 leases, or set the limit as in "dhcp:max=32"`,
		defaultLeaseLimit)
	match := dhcpEntry.FindStringSubmatch(text)
	switch {
	case match == nil:
		return Entry{}, &mistake{"is not a kind of entry", forms}
	case match[1] == "":
		return Entry{Kind: DHCPEntry, Text: text, leaseLimit: defaultLeaseLimit}, nil
	}
	limit, err := strconv.Atoi(match[1])
	if err != nil || limit < 1 || limit > maxLeaseLimit {
		return Entry{}, &mistake{"has a limit out of range", fmt.Sprintf("allow 1 to %d leases", maxLeaseLimit)}
	}
	return Entry{Kind: DHCPEntry, Text: fmt.Sprintf("dhcp:max=%d", limit), leaseLimit: limit}, nil
}

func isDHCP(e Entry) bool { return e.Kind == DHCPEntry }

// LeaseLimit is how many DHCP leases the pool may have. It is 0 for a pool that gets none.
func (p *Pool) LeaseLimit() int {
	if i := slices.IndexFunc(p.Entries, isDHCP); i >= 0 {
		return p.Entries[i].leaseLimit
	}
	if p.Auto.leases() {
		return autoSize
	}
	return 0
}

// WithLeases returns the Memory with other DHCP leases.
func (m Memory) WithLeases(leases []v1alpha1.DHCPLease) Memory {
	m.leases = leases
	return m
}

func isDamagedLease(lease v1alpha1.DHCPLease) bool {
	return slices.ContainsFunc([]netip.Addr{lease.Address, lease.Server, lease.Pin, lease.Former}, netip.Addr.Is6)
}

func hasFormer(leases []v1alpha1.DHCPLease, addr netip.Addr) bool {
	return slices.ContainsFunc(leases, func(lease v1alpha1.DHCPLease) bool { return lease.Former == addr })
}

func warnOfSecondDHCP(pool parsed[*Pool]) {
	for i, entry := range pool.value.Entries {
		if isDHCP(entry) && slices.IndexFunc(pool.value.Entries, isDHCP) < i {
			pool.warn(item("spec.addresses", i), NoEffect, "only a pool's first dhcp entry counts",
				`remove this one; for more leases, raise the limit as in "dhcp:max=32"`)
		}
	}
}

// withLeases returns the pool with the addresses of its leases in its dhcp entry, or else in its auto entry. An address
// that the server has passed from one Service to another is left out until the first has given it up.
func (p *Pool) withLeases(leases []v1alpha1.DHCPLease) *Pool {
	index := slices.IndexFunc(p.Entries, isDHCP)
	if index < 0 {
		index = slices.IndexFunc(p.Entries, func(e Entry) bool { return e.Kind == AutoEntry })
	}
	var ranges []netipx.IPRange
	for _, lease := range leases {
		if index >= 0 && lease.Pool == p.Name && lease.Address.IsValid() && !hasFormer(leases, lease.Address) {
			ranges = append(ranges, netipx.IPRangeFrom(lease.Address, lease.Address))
		}
	}
	if len(ranges) == 0 {
		return p
	}
	leased := *p
	leased.Entries, leased.Ranges, leased.BGP = slices.Clone(p.Entries), nil, slices.Clone(p.BGP)
	leased.Entries[index].Ranges = slices.Concat(p.Entries[index].Ranges, ranges)
	leased.Entries[index].leased = len(ranges)
	for _, entry := range leased.Entries {
		leased.Ranges = append(leased.Ranges, entry.Ranges...)
	}
	for i := range leased.BGP {
		leased.BGP[i].AggregationLength = hostBitsV4 // An aggregate would take in other hosts' addresses.
	}
	return &leased
}

func (e Entry) unleased() []netipx.IPRange { return e.Ranges[:len(e.Ranges)-e.leased] }

// leasesText lists an entry's leases, as in "2 of 16 leases: 192.0.2.51, 192.0.2.87".
func (e Entry) leasesText(limit int) string {
	if e.leased == 0 {
		return fmt.Sprintf("up to %d leases", limit)
	}
	var addrs []string
	for _, r := range e.Ranges[len(e.unleased()):] {
		addrs = append(addrs, r.From().String())
	}
	return fmt.Sprintf("%d of %d leases: %s", e.leased, limit, strings.Join(addrs, ", "))
}

// LeaseProblem says why a lease has no address, or may lose it.
func LeaseProblem(lease v1alpha1.DHCPLease) reason.Why {
	why := reason.Why{
		Reason: reason.Reason(lease.Problem.Reason),
		Detail: fmt.Sprintf("pool %q: %s", lease.Pool, lease.Problem.Message),
	}
	switch why.Reason {
	case NoDHCPOffer, LeaseExpiring:
		why.Fix = "check that a DHCP server runs on that link and has a free lease; if other hosts get leases, " +
			"suspect DHCP snooping on the switch, and turn off its check of hardware addresses for the nodes' ports"
	case LeaseRefused:
		why.Fix = "reserve an address for hardware address " + lease.MAC + " on the server"
	case LeaseDeclined:
		why.Fix = "take the address off that host, or out of the server's range"
	default:
		why.Reason, why.Detail = LeasePending, fmt.Sprintf("waiting for a DHCP lease from pool %q", lease.Pool)
		why.Fix = "if this lasts, check that a speaker runs on a node that has the pool's link, with fairlead doctor"
	}
	return why
}
