package config

import (
	"errors"
	"fmt"
	"math/big"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"go4.org/netipx"

	"github.com/fairlead-lb/fairlead/internal/config/document"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// EntryKind says where the addresses of a pool's entry come from.
type EntryKind uint8

// The kinds of Entry.
const (
	RangeEntry  EntryKind = iota // an address, a CIDR or a range
	AutoEntry                    // "auto": the last addresses of the nodes' subnet in each family, or DHCP leases
	SubnetEntry                  // "subnet+240-250" or "subnet6+f0-ff": host numbers in the nodes' subnet
	DHCPEntry                    // "dhcp" or "dhcp:max=32": one lease from the LAN's server for each address
)

// autoSize is how many addresses of each family "auto" stands for.
const autoSize = 16

// Entry is one item of a pool's addresses.
type Entry struct {
	Kind EntryKind
	// Text is a RangeEntry as it was written, and any other kind in its standard spelling.
	Text string
	// Ranges are the addresses that the entry stands for now. Only a RangeEntry has them without a cluster.
	Ranges []netipx.IPRange

	// family, first and last are the host numbers of a SubnetEntry.
	family      view.Family
	first, last uint64
	// leaseLimit is that of a DHCPEntry.
	leaseLimit int
	// leased is how many of the Ranges are DHCP leases. They come last.
	leased int
	// server is the DHCP server from which an AutoEntry has its new IPv4 addresses, if there is one.
	server netip.Addr
}

// ParseEntry reads one entry of a pool as people type it. It returns invalid if the text has no sure meaning, and a
// warning if the meaning may not be the one intended.
func ParseEntry(text string) (entry Entry, warning, invalid *reason.Why) {
	typed := strings.ToLower(tidy(text))
	word := leadingWord.FindString(typed)
	switch {
	case variable.MatchString(typed):
	case typed == "auto":
		return Entry{Kind: AutoEntry, Text: typed}, nil, nil
	case strings.HasPrefix(word, "dh"): // No address starts so.
		entry, unclear := parseDHCPEntry(typed)
		return entry, nil, unclear.why(InvalidAddress, text)
	case strings.HasPrefix(word, "auto") || document.Closest(word, []string{"auto"}) != "":
		unknown := mistake{"is not a kind of entry", `write "auto" alone, or choose host numbers as in subnet+240-250`}
		return Entry{}, nil, unknown.why(InvalidAddress, text)
	case document.Closest(word, []string{"subnet"}) != "":
		entry, unclear := parseSubnetEntry(typed)
		return entry, nil, unclear.why(InvalidAddress, text)
	}
	r, warning, invalid := ParseRange(text)
	if invalid != nil {
		return Entry{}, nil, invalid
	}
	return Entry{Kind: RangeEntry, Text: text, Ranges: []netipx.IPRange{r}}, warning, nil
}

const subnetForms = "write subnet+240-250 for IPv4, in decimal, or subnet6+f0-ff for IPv6, in hexadecimal"

var (
	leadingWord = regexp.MustCompile(`^[a-z]*`)
	subnetEntry = regexp.MustCompile(`^subnet(6?) *\+ *([^-]*?) *(?:(-) *(.*))?$`)
)

func parseSubnetEntry(text string) (Entry, *mistake) {
	match := subnetEntry.FindStringSubmatch(text)
	if match == nil {
		return Entry{}, &mistake{`does not start with "subnet+" or "subnet6+"`, subnetForms}
	}
	e, base := Entry{Kind: SubnetEntry, family: view.IPv4}, 10
	if match[1] != "" {
		e.family, base = view.IPv6, 16
	}
	first, last := match[2], match[4]
	if match[3] == "" {
		last = first
	}
	var invalid *mistake
	if e.first, invalid = parseHostNumber(first, base); invalid != nil {
		return Entry{}, invalid
	}
	if e.last, invalid = parseHostNumber(last, base); invalid != nil {
		return Entry{}, invalid
	}
	if e.first > e.last {
		cause := fmt.Sprintf("is reversed: the start, %s, is after the end, %s",
			strconv.FormatUint(e.first, base), strconv.FormatUint(e.last, base))
		return Entry{}, &mistake{cause, "put the lower host number first"}
	}
	e.Text = "subnet" + match[1] + "+" + strconv.FormatUint(e.first, base)
	if e.last > e.first {
		e.Text += "-" + strconv.FormatUint(e.last, base)
	}
	return e, nil
}

// parseHostNumber reads the part of an address that follows its subnet: decimal for IPv4, hexadecimal for IPv6.
func parseHostNumber(text string, base int) (uint64, *mistake) {
	bits := map[int]int{10: 24, 16: 64}[base] // No LAN is wider than an IPv4 /8 or an IPv6 /64.
	number, err := strconv.ParseUint(text, base, bits)
	has := "has the host number " + document.Quote(text)
	switch {
	case text == "":
		return 0, &mistake{"lacks a host number", subnetForms}
	case errors.Is(err, strconv.ErrRange):
		return 0, &mistake{has + ", which no subnet is large enough for", subnetForms}
	case strings.ContainsAny(text, ",;"):
		return 0, &mistake{"has a comma or a semicolon", "give each range an entry of its own"}
	case strings.ContainsAny(text, ".:/"):
		return 0, &mistake{has + ", which is written like an address", subnetForms}
	case err != nil && base == 10:
		return 0, &mistake{has + ", which is not decimal", subnetForms}
	case err != nil:
		return 0, &mistake{has + ", which is not plain hexadecimal digits", subnetForms}
	case number == 0:
		return 0, &mistake{has + ", which is the subnet's own address", "start at 1 or above"}
	}
	return number, nil
}

// UsesSubnet reports whether the entry takes addresses from the nodes' subnet of a family.
func (e Entry) UsesSubnet(family view.Family) bool {
	return e.Kind == AutoEntry || e.Kind == SubnetEntry && e.family == family
}

// rangeIn returns the addresses that the entry stands for in a subnet, and false if the subnet is too small.
func (e Entry) rangeIn(subnet netip.Prefix) (netipx.IPRange, bool) {
	all := netipx.RangeOfPrefix(subnet)
	first, last := new(big.Int).SetUint64(e.first), new(big.Int).SetUint64(e.last)
	if e.Kind == AutoEntry {
		last.Sub(RangeSize(all), big.NewInt(1))
		if subnet.Addr().Is4() {
			last.Sub(last, big.NewInt(1)) // The very last is the broadcast address.
		}
		first.Sub(last, big.NewInt(autoSize-1))
	}
	if first.Sign() <= 0 || last.Cmp(RangeSize(all)) >= 0 {
		return netipx.IPRange{}, false
	}
	return netipx.IPRangeFrom(advance(all.From(), first), advance(all.From(), last)), true
}

// advance returns the address that is some steps after another. There must be one.
func advance(addr netip.Addr, steps *big.Int) netip.Addr {
	sum := new(big.Int).SetBytes(addr.AsSlice())
	later, _ := netip.AddrFromSlice(sum.Add(sum, steps).FillBytes(addr.AsSlice()))
	return later
}

// String is the entry with what it stands for now, as in "subnet+240-250 (192.0.2.240-192.0.2.250)".
func (e Entry) String() string {
	var ranges []string
	for _, r := range e.Ranges {
		ranges = append(ranges, r.String())
	}
	switch {
	case e.Kind == RangeEntry:
		return ranges[0]
	case e.Kind == DHCPEntry:
		return fmt.Sprintf("%s (%s)", e.Text, e.leasesText(e.leaseLimit))
	case e.server.IsValid():
		// The first range is the IPv4 one, from which nothing more is given out.
		leases := fmt.Sprintf("from DHCP server %s, %s", e.server, e.leasesText(autoSize))
		return e.Text + " (" + strings.Join(append(ranges[1:len(e.unleased())], leases), "; ") + ")"
	case len(ranges) == 0:
		return e.Text
	}
	return e.Text + " (" + strings.Join(ranges, ", ") + ")"
}
