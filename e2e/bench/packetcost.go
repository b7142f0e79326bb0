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
	for line := range strings.Lines(node.Run("nft", "list", "tables")) {
		if strings.Contains(line, "fairlead") {
			load, unload = load+node.Run("nft", "list", strings.TrimSpace(line)), unload+"delete "+line
		}
	}
	load += manyAddresses("ip", "4", netip.MustParseAddr("10.78.0.0")) +
		manyAddresses("ip6", "6", netip.MustParseAddr("fd78::"))
	c.Client.IP("route add %s via %s\nroute add %s via %s", c.Backend.IPv4, node.IPv4, c.Backend.IPv6, node.IPv6)
	c.Backend.Nft("table inet sink {\nchain in {\ntype filter hook prerouting priority -300\nudp dport 9 drop\n}\n}")

	var figures []string
	for _, target := range []netip.Addr{c.Backend.IPv4, c.Backend.IPv6} {
		var with, without []time.Duration
		conn := dialUDP(b, c.Client, netip.AddrPortFrom(target, 9))
		for range costRounds {
			node.Nft("%s", unload)
			without = append(without, timePackets(b, conn))
			node.Nft("%s", load)
			with = append(with, timePackets(b, conn))
		}
		// Whatever else the machine does can only add time.
		base := slices.Min(without)
		figures = append(figures, fmt.Sprintf("%d ns on %d", slices.Min(with)-base, base))
	}
	b.note(fmt.Sprintf("The tables' cost for each forwarded packet, at %d addresses of each family", costAddresses), "",
		costRounds, "%s", strings.Join(figures, " / "))
}

// passedPacketCost times the datagrams of one flow to a Service: on its own node, and then handed over by another.
func passedPacketCost(b *bench) {
	c := fairlead(b, lab.Nodes(2))
	owner := c.settle()
	c.Backend.Nft("table inet sink {\nchain in {\ntype filter hook prerouting priority -300\nudp dport %d drop\n}\n}",
		c.web.Port+1)
	var flows []net.Conn
	for _, addr := range c.web.Addresses() {
		flows = append(flows, dialUDP(b, c.Client, netip.AddrPortFrom(addr, c.web.Port+1)))
	}
	// The flows take turns, since conntrack soon forgets one that rests.
	fastest := func() (each []time.Duration) {
		for _, conn := range flows {
			each = append(each, timePackets(b, conn))
		}
		for range costRounds - 1 {
			for i, conn := range flows {
				each[i] = min(each[i], timePackets(b, conn))
			}
		}
		return each
	}
	direct := fastest()
	c.WaitPrints(fmt.Sprint("fairlead move web --to ", owner.Others()[0]), 0)
	passed := fastest()
	c.WaitPrints("fairlead status", 0, "2 from "+owner.Name)
	b.note("A packet to a Service, direct and handed over", "", costRounds,
		"%d and %d ns / %d and %d ns", direct[0], passed[0], direct[1], passed[1])
}

// manyAddresses is the nft commands that add the elements of a speaker that announces every address.
func manyAddresses(family, suffix string, addr netip.Addr) string {
	var addresses, ports []string
	for range costAddresses {
		addr = addr.Next()
		addresses = append(addresses, addr.String())
		ports = append(ports, addr.String()+" . tcp . 80")
	}
	add := func(table, set string, elements []string) string {
		return fmt.Sprintf("add element %s %s { %s }\n", table, set, strings.Join(elements, ", "))
	}
	return add("inet fairlead", "addresses"+suffix, addresses) + add("inet fairlead", "ports"+suffix, ports) +
		add("inet fairlead_ping", "addresses"+suffix, addresses) + add(family+" fairlead", "addresses", addresses)
}

func dialUDP(b *bench, from *lab.Host, to netip.AddrPort) (conn net.Conn) {
	err := from.Do(func() (err error) {
		conn, err = net.Dial("udp", to.String())
		return err
	})
	if err != nil {
		b.Fatalf("%v", err)
	}
	b.Cleanup(func() { conn.Close() })
	return conn
}

// timePackets returns the time that one datagram takes.
func timePackets(b *bench, conn net.Conn) time.Duration {
	payload, began := make([]byte, 64), time.Now()
	for range packetsPerRound {
		if _, err := conn.Write(payload); err != nil {
			b.Fatalf("%v", err)
		}
	}
	return time.Since(began) / packetsPerRound
}
