package main

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

const (
	costAddresses = 10000
	// Many short rounds, with and without the tables in turn, keep the machine's drift out of the difference.
	costRounds, packetsPerRound = 15, 50000
)

// packetCost times datagrams that a node forwards, to an address that is no Service's. Over veths the kernel carries a
// packet all the way within its sender's system call, so the sender's time is the whole path's.
func packetCost(b *bench) {
	c := fairlead(b, lab.Nodes(1))
	node := c.settle()
	// The speaker would restore the tables.
	node.Speaker.Kill()
	load, unload := "", ""
	for _, family := range []string{"inet", "ip", "ip6"} {
		load += node.Run("nft", "list", "table", family, "fairlead")
		unload += "delete table " + family + " fairlead\n"
	}
	load += manyAddresses("ip", "4", netip.MustParseAddr("10.78.0.0"), c.Gateway.IPv4) +
		manyAddresses("ip6", "6", netip.MustParseAddr("fd78::"), c.Gateway.IPv6)
	c.Client.IP("route add %s via %s\nroute add %s via %s", c.Backend.IPv4, node.IPv4, c.Backend.IPv6, node.IPv6)
	c.Backend.Nft("table inet sink {\nchain in {\ntype filter hook prerouting priority -300\nudp dport 9 drop\n}\n}")

	var figures []string
	for _, target := range []netip.Addr{c.Backend.IPv4, c.Backend.IPv6} {
		var with, without []time.Duration
		for range costRounds {
			node.Nft("%s", unload)
			without = append(without, timePackets(b, c.Client, target))
			node.Nft("%s", load)
			with = append(with, timePackets(b, c.Client, target))
		}
		// Whatever else the machine does can only add time.
		base := slices.Min(without)
		figures = append(figures, fmt.Sprintf("%d ns on %d", slices.Min(with)-base, base))
	}
	b.note(fmt.Sprintf("The tables' cost for each forwarded packet, at %d addresses of each family", costAddresses), "",
		costRounds, "%s", strings.Join(figures, " / "))
}

// manyAddresses is the nft commands that add the elements of a speaker whose every address has just moved to it.
func manyAddresses(family, suffix string, addr, from netip.Addr) string {
	var addresses, ports, first []string
	for range costAddresses {
		addr = addr.Next()
		addresses = append(addresses, addr.String())
		ports = append(ports, addr.String()+" . tcp . 80")
		first = append(first, addr.String()+" : "+from.String())
	}
	add := func(family, set string, elements []string) string {
		return fmt.Sprintf("add element %s fairlead %s { %s }\n", family, set, strings.Join(elements, ", "))
	}
	return add("inet", "addresses"+suffix, addresses) + add("inet", "ports"+suffix, ports) + add(family, "first", first)
}

// timePackets returns the time that one datagram to the discard port takes.
func timePackets(b *bench, from *lab.Host, to netip.Addr) (each time.Duration) {
	err := from.Do(func() error {
		conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(to, 9)))
		if err != nil {
			return err
		}
		defer conn.Close()
		payload, began := make([]byte, 64), time.Now()
		for i := 0; i < packetsPerRound && err == nil; i++ {
			_, err = conn.Write(payload)
		}
		each = time.Since(began) / packetsPerRound
		return err
	})
	if err != nil {
		b.Fatalf("%v", err)
	}
	return each
}
