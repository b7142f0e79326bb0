package host

import (
	"context"
	"encoding/binary"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mdlayher/socket"
	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	// Pods come and go in bursts, each with several events, and one scan after the burst does for them all.
	scanPause = 100 * time.Millisecond
	// No event tells of a changed sysctl.
	rescanInterval = 10 * time.Second
)

// Watch sends the host's interfaces, at first and whenever they change, until the context ends.
func Watch(ctx context.Context, log *slog.Logger, updates chan<- []Interface) error {
	// The events are only a cue to scan, so an overflow, which loses some, is as good as any.
	events, err := socket.Socket(unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_ROUTE, "netlink", nil)
	if err != nil {
		return fmt.Errorf("watching interfaces: %w", err)
	}
	defer events.Close()
	// The library heeds only the deadline of a context that has one, and not its cancellation.
	defer context.AfterFunc(ctx, func() { events.Close() })()
	groups := unix.RTMGRP_LINK | unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR |
		unix.RTMGRP_IPV4_ROUTE | unix.RTMGRP_IPV6_ROUTE
	if err := events.Bind(&unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: uint32(groups)}); err != nil {
		return fmt.Errorf("watching interfaces: %w", err)
	}
	var last []Interface
	for ctx.Err() == nil {
		wait := rescanInterval
		all, err := scan()
		switch {
		case err != nil:
			// Mostly a dump that a change interrupted.
			log.Debug("could not list interfaces", "error", err)
			wait = scanPause
		case !reflect.DeepEqual(all, last):
			last = all
			select {
			case updates <- all:
			case <-ctx.Done():
			}
		}
		scanned := time.Now()
		if awaitEvent(ctx, events, wait) {
			for time.Since(scanned) < scanPause && ctx.Err() == nil {
				awaitEvent(ctx, events, scanPause-time.Since(scanned))
			}
		}
	}
	return nil
}

// awaitEvent reports whether an event that can bear on the links came within the limit.
func awaitEvent(ctx context.Context, events *socket.Conn, limit time.Duration) bool {
	wait, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	// Enough for the message's type, and a route's prefix length and protocol; the rest is dropped.
	var head [unix.SizeofNlMsghdr + unix.SizeofRtMsg]byte
	for {
		_, _, err := events.Recvfrom(wait, head[:], 0)
		if wait.Err() != nil {
			return false
		}
		kind, route := binary.NativeEndian.Uint16(head[4:]), head[unix.SizeofNlMsghdr:]
		isRoute := kind == unix.RTM_NEWROUTE || kind == unix.RTM_DELROUTE
		if err != nil || !isRoute || bearsOnLinks(int(route[1]), int(route[5])) {
			return true
		}
	}
}

func scan() ([]Interface, error) {
	links, err := netlink.LinkList()
	if err != nil {
		return nil, err
	}
	addresses, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return nil, err
	}
	routes, err := netlink.RouteList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(links, func(a, b netlink.Link) int { return strings.Compare(a.Attrs().Name, b.Attrs().Name) })
	all, byIndex := make([]Interface, len(links)), map[int]*Interface{}
	for n, link := range links {
		all[n] = describe(link)
		byIndex[all[n].Index] = &all[n]
	}
	for _, addr := range addresses {
		prefix, ok := netipx.FromStdIPNet(addr.IPNet)
		// Privacy addresses change all day, and an address that is still being checked cannot be spoken from.
		const unstable = unix.IFA_F_TEMPORARY | unix.IFA_F_TENTATIVE | unix.IFA_F_DADFAILED
		skip := prefix.Addr().Is6() && addr.Flags&unstable != 0
		if i := byIndex[addr.LinkIndex]; i != nil && ok && !skip {
			i.Addresses = append(i.Addresses, prefix)
			if prefix.Addr().Is6() && addr.Flags&unix.IFA_F_DEPRECATED != 0 {
				i.Deprecated = append(i.Deprecated, prefix.Addr())
			}
		}
	}
	addRoutes(byIndex, routes)
	return all, nil
}

// addRoutes tells the interfaces what the main routing table says of them.
func addRoutes(byIndex map[int]*Interface, routes []netlink.Route) {
	slices.SortStableFunc(routes, func(a, b netlink.Route) int { return prefixLength(a) - prefixLength(b) })
	isDefault4 := func(r netlink.Route) bool { return r.Family == unix.AF_INET && prefixLength(r) == 0 }
	bestMetric := math.MaxInt
	for _, route := range routes {
		if isDefault4(route) {
			bestMetric = min(bestMetric, route.Priority)
		}
	}
	for _, route := range routes {
		length := prefixLength(route)
		if !bearsOnLinks(length, int(route.Protocol)) {
			continue
		}
		for _, hop := range append(route.MultiPath, &netlink.NexthopInfo{LinkIndex: route.LinkIndex, Gw: route.Gw}) {
			i := byIndex[hop.LinkIndex]
			if i == nil {
				continue
			}
			i.addRoute(length, hop.Gw)
			i.BestDefault = i.BestDefault || (isDefault4(route) && route.Priority == bestMetric)
			if length > 0 && hop.Gw == nil {
				subnet, _ := netipx.FromStdIPNet(route.Dst)
				i.addSubnet(subnet)
			}
		}
	}
}

func prefixLength(route netlink.Route) int {
	if route.Dst == nil {
		return 0
	}
	length, _ := route.Dst.Mask.Size()
	return length
}

// bearsOnLinks reports whether a route can name a link's gateway or subnet. A routing daemon on the node can add
// thousands that do not.
func bearsOnLinks(prefixLength, protocol int) bool {
	protocols := []int{unix.RTPROT_KERNEL, unix.RTPROT_BOOT, unix.RTPROT_STATIC, unix.RTPROT_DHCP, unix.RTPROT_RA}
	return prefixLength == 0 || slices.Contains(protocols, protocol)
}

func describe(link netlink.Link) Interface {
	attrs := link.Attrs()
	i := Interface{Index: attrs.Index, Type: link.Type(), Master: attrs.MasterIndex}
	i.Name, i.Up, i.NoCarrier = attrs.Name, attrs.RawFlags&unix.IFF_UP != 0, attrs.RawFlags&unix.IFF_LOWER_UP == 0
	// A veth names its other end as its parent, and an index in another namespace means nothing in this one.
	if slices.Contains(hardwareTypes, i.Type) && attrs.NetNsID < 0 && attrs.ParentIndex != attrs.Index {
		i.Parent = attrs.ParentIndex
	}
	flags := attrs.RawFlags & (unix.IFF_BROADCAST | unix.IFF_NOARP | unix.IFF_LOOPBACK)
	if len(attrs.HardwareAddr) == len(i.MAC) && flags == unix.IFF_BROADCAST {
		i.Ethernet, i.MAC = true, view.MAC(attrs.HardwareAddr)
		i.AnswersForAll, i.RPFilter = ipv4Setting(i.Name, "arp_ignore") == 0, ipv4Setting(i.Name, "rp_filter")
		i.Wireless = wireless(i.Name)
	}
	return i
}

// addSubnet gives a single address the length of an on-link route that holds it, unless another address has that
// subnet already. DHCPv6 gives out a /128, and leaves the subnet to the router's advertisement.
func (i *Interface) addSubnet(subnet netip.Prefix) {
	for n, own := range i.Addresses {
		covers := func(p netip.Prefix) bool { return !p.IsSingleIP() && p.Contains(own.Addr()) }
		if covers(subnet) && !slices.ContainsFunc(i.Addresses, covers) {
			i.Addresses[n] = netip.PrefixFrom(own.Addr(), subnet.Bits())
		}
	}
}

// addRoute takes routes widest first. A link's gateways are those of its default routes, else of its widest.
func (i *Interface) addRoute(prefixLength int, via net.IP) {
	if prefixLength > 0 && len(i.Gateways) > 0 {
		return
	}
	i.Default = i.Default || prefixLength == 0
	if gateway, ok := netipx.FromStdIP(via); ok && !slices.Contains(i.Gateways, gateway) {
		i.Gateways = append(i.Gateways, gateway)
	}
}

// wireless asks sysfs, since netlink calls a wireless card an Ethernet device like any other. Old drivers have only the
// second name.
func wireless(name string) bool {
	return slices.ContainsFunc([]string{"phy80211", "wireless"}, func(mark string) bool {
		_, err := os.Lstat("/sys/class/net/" + name + "/" + mark)
		return err == nil
	})
}

// ipv4Setting reads one of the sysctls for which the kernel takes the greater of an interface's value and that of all.
func ipv4Setting(name, setting string) (value int) {
	for _, scope := range []string{"all", name} {
		text, _ := os.ReadFile("/proc/sys/net/ipv4/conf/" + scope + "/" + setting) // the interface may have just gone
		n, _ := strconv.Atoi(strings.TrimSpace(string(text)))
		value = max(value, n)
	}
	return value
}
