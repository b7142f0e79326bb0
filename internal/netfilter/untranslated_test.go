package netfilter

import "testing"

// newIPVSBed has one node, which has the Service's addresses as under IPVS.
func newIPVSBed(t *testing.T) (*bed, *node) {
	t.Helper()
	b := newBed(t, 1)
	n := b.nodes[0]
	n.start(n.rules())
	b.route(n)
	for _, addr := range serviceAddresses {
		n.ip("address add %s dev lo", addr)
	}
	return b, n
}

// The node has a server of its own on the Service's port.
func TestPacketsThatIPVSLeavesToTheNodeAreNoticed(t *testing.T) {
	for _, network := range []string{"tcp", "udp"} {
		t.Run(network, func(t *testing.T) {
			t.Parallel()
			b, n := newIPVSBed(t)
			for _, addr := range serviceAddresses {
				n.Expect(addr, servicePorts, true)
			}
			<-n.untranslated.flushed()
			for _, addr := range serviceAddresses {
				b.wait("the Service", func() error { return b.client.knock(network, addr, servicePort) })
				b.wait("a refusal", func() error { return b.client.isRefused(addr) })
			}
			if noticed := n.Untranslated(); len(noticed) > 0 {
				t.Fatalf("with the rules in place, it noticed %v", noticed)
			}
			n.nft("delete table inet proxy")
			for _, addr := range serviceAddresses {
				if b.client.knock(network, addr, servicePort) == nil || n.Untranslated()[addr].IsZero() {
					t.Errorf("a packet to %s reached the node's own server, or went unnoticed", addr)
				}
			}
		})
	}
}

func TestPingIsAnsweredThoughKubeProxyRefusesItUnderIPVS(t *testing.T) {
	t.Parallel()
	b, n := newIPVSBed(t)
	for _, addr := range serviceAddresses {
		family := map[bool]string{true: "ip", false: "ip6"}[addr.Is4()]
		// kube-proxy rejects it, but a pinger would take that for a reply.
		n.nft(`table %[1]s ipvs { chain input {
			type filter hook input priority 0
			ct state new %[1]s daddr %s drop
		}; }`, family, addr)
		if b.client.answersPing(addr) == nil {
			t.Fatalf("%s answers unaided", addr)
		}
		n.Expect(addr, servicePorts, true)
		b.wait("a reply to a client", func() error { return b.client.answersPing(addr) })
		b.wait("a reply to the node", func() error { return n.answersPing(addr) })
	}
}
