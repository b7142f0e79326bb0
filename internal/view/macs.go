package view

// MACs says whose each MAC is that the frames of a node with a Speaker can carry. It is never changed.
type MACs map[MAC]MACOwner

// MACOwner is the link that has a MAC.
type MACOwner struct {
	// Node is empty if several nodes list the MAC, as cloned machines do.
	Node string
	// Link is the MAC by which the link is known. It differs from the key only for the port of a bond.
	Link MAC
}

// IndexMACs indexes the links of all nodes that have a Speaker.
func IndexMACs(nodes []*Node) MACs {
	macs := MACs{}
	for _, node := range nodes {
		if node.Speaker == nil {
			continue
		}
		for _, link := range node.Speaker.Links {
			macs.add(link.MAC, MACOwner{node.Name, link.MAC})
			for _, port := range link.PortMACs {
				macs.add(port, MACOwner{node.Name, link.MAC})
			}
		}
	}
	return macs
}

// add allows for the links of one node that share a MAC: a VLAN has its parent's.
func (m MACs) add(mac MAC, owner MACOwner) {
	if known, listed := m[mac]; listed {
		if known.Node != owner.Node {
			owner.Node = ""
		}
		if owner.Link != mac {
			owner.Link = known.Link
		}
	}
	m[mac] = owner
}
