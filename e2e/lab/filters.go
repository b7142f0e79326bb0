package lab

// DropIncomingIP gives the node a firewall that drops all but ARP and NDP from the LAN, until undo is called or the
// story ends.
func (n *Node) DropIncomingIP() (undo func()) {
	n.lab.t.Helper()
	n.Nft(`table inet firewall { chain incoming {
		type filter hook prerouting priority -400
		icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept
		iifname %s drop
	}; }`, n.Interface)
	return n.lab.untilStoryEnds(func() { n.Nft("delete table inet firewall") })
}

// DropBroadcasts has the switch send the interface no broadcast or multicast.
func (n *NIC) DropBroadcasts() (undo func()) {
	n.lan.lab.t.Helper()
	return n.lan.Drop("oifname " + n.port + " ether daddr & 01:00:00:00:00:00 == 01:00:00:00:00:00")
}
