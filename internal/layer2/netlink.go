package layer2

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"log/slog"
	"net"
	"os"
	"reflect"
	"slices"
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

// WatchInterfaces sends the host's interfaces, at first and whenever they change, until the context ends.
func WatchInterfaces(ctx context.Context, log *slog.Logger, updates chan<- []Interface) error {
	// The events are only a cue to scan, so an overflow, which loses some, is as good as any.
	events, err := socket.Socket(unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_ROUTE, "netlink", nil)
	if err != nil {
		return fmt.Errorf("watching interfaces: %w", err)
	}
	defer events.Close()
	groups := unix.RTMGRP_LINK | unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR | unix.RTMGRP_IPV4_ROUTE | unix.RTMGRP_IPV6_ROUTE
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
			for pause := scanPause - time.Since(scanned); pause > 0; pause = scanPause - time.Since(scanned) {
				awaitEvent(ctx, events, pause)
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
		if err != nil || (kind != unix.RTM_NEWROUTE && kind != unix.RTM_DELROUTE) || bearsOnLinks(int(route[1]), int(route[5])) {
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
		passing := prefix.Addr().Is6() && addr.Flags&(unix.IFA_F_TEMPORARY|unix.IFA_F_TENTATIVE|unix.IFA_F_DADFAILED) != 0
		if i := byIndex[addr.LinkIndex]; i != nil && ok && !passing {
			i.Addresses = append(i.Addresses, prefix)
		}
	}
	slices.SortStableFunc(routes, func(a, b netlink.Route) int { return prefixLength(a) - prefixLength(b) })
	for _, route := range routes {
		if length := prefixLength(route); bearsOnLinks(length, int(route.Protocol)) {
			byIndex[route.LinkIndex].addRoute(length, route.Gw)
			for _, hop := range route.MultiPath {
				byIndex[hop.LinkIndex].addRoute(length, hop.Gw)
			}
		}
	}
	return all, nil
}

func prefixLength(route netlink.Route) int {
	if route.Dst == nil {
		return 0
	}
	length, _ := route.Dst.Mask.Size()
	return length
}

// bearsOnLinks reports whether a route can name a link's gateway. A routing daemon on the node can add thousands that
// do not.
func bearsOnLinks(prefixLength, protocol int) bool {
	return prefixLength == 0 || slices.Contains([]int{unix.RTPROT_BOOT, unix.RTPROT_STATIC, unix.RTPROT_DHCP, unix.RTPROT_RA}, protocol)
}

func describe(link netlink.Link) Interface {
	attrs := link.Attrs()
	i := Interface{Index: attrs.Index, Type: link.Type(), Master: attrs.MasterIndex, Up: attrs.RawFlags&unix.IFF_UP != 0}
	i.Name, i.NoCarrier = attrs.Name, attrs.RawFlags&unix.IFF_LOWER_UP == 0
	if len(attrs.HardwareAddr) == len(i.MAC) && attrs.RawFlags&(unix.IFF_BROADCAST|unix.IFF_NOARP|unix.IFF_LOOPBACK) == unix.IFF_BROADCAST {
		i.Ethernet, i.MAC = true, view.MAC(attrs.HardwareAddr)
		i.AnswersForAll = !ignoresARP("all") && !ignoresARP(i.Name)
		i.Wireless = wireless(i.Name)
	}
	return i
}

// addRoute takes routes widest first. A link's gateways are those of its default routes, else of its widest.
func (i *Interface) addRoute(prefixLength int, via net.IP) {
	if i == nil || (prefixLength > 0 && len(i.Gateways) > 0) {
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

func ignoresARP(name string) bool {
	value, err := os.ReadFile("/proc/sys/net/ipv4/conf/" + name + "/arp_ignore")
	return err == nil && !bytes.HasPrefix(value, []byte("0"))
}
