package netfilter

import (
	"net/netip"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/internal/netfilter/handover"
)

// Nodes speak by sending each other a client's own packet, and its TTL is the message. Hosts start at 64, 128 or 255,
// so their packets are not in this range. The values are as set: dup lowers each by one. They are three apart, so that
// a message that a node without the rules has forwarded is no other message.
const (
	ttlAsk     = 208 // is this flow yours? If it is, deliver the packet and say so
	ttlPass    = 205 // this flow is yours
	ttlMine    = 202 // the answer to ttlAsk
	ttlOffer   = 199 // send this datagram back unless its flow is older than the move
	ttlDecline = 196 // the answer to ttlOffer

	// These go to this node's speaker, once every node has been asked for a connection.
	ttlDoubt = 194 // conntrack may have an entry for it
	ttlCopy  = 193 // conntrack has none

	// The speaker puts packets with these on the loopback device.
	ttlAskAgain = 191
	ttlReset    = 190
	ttlCheck    = 189 // conntrack refuses this, unless its entry is another connection's

	// ttlForeign replaces a TTL in the range that comes from no node.
	ttlForeign = 188
)

const (
	// askInterval is the least time between two questions about one flow. A flow whose node is known is asked of that
	// node this often, so that its death is noticed with no probe. TCP retransmits no sooner than after 200 ms.
	askInterval = 150 * time.Millisecond
	// homeLifetime is how long a flow's node is remembered after its last answer: as long as conntrack keeps UDP.
	homeLifetime = 2 * time.Minute
	// questionLifetime is how long a question counts as unanswered.
	questionLifetime = 20 * time.Second
	// recordLifetime is how long the rules' notes for the speaker last. It reads them every 5 s at most.
	recordLifetime = 10 * time.Second

	// maxFlows bounds the flows of one family whose nodes are remembered, and each other set of flows.
	maxFlows = 1 << 17
	// maxRecords bounds each set of notes.
	maxRecords = 1 << 16
	// searchRate and searchBurst bound the flows a second for which every node is asked.
	searchRate, searchBurst = 2000, 10_000
)

// handOverTable is one family's rules for hand-over. An inet table cannot have the dup statement.
type handOverTable struct {
	*table
	header header
	// tester is the source address of test packets.
	tester netip.Addr
	copier copier

	// The speaker writes these. asking has the protocols for which this node asks others, nodes maps a node's MAC to
	// its address, and former maps an address that has just moved here to the node that had it.
	addresses, asking, nodes, former *nftables.Set
	// The rules write these, by flow. home maps it to its node. It is in asked for askInterval after a question, in
	// waiting from a question until the answer, and in answered for resetDelay after that.
	home, asked, waiting, answered *nftables.Set
	// stale has the flows whose entries a check has just shown to be those of other connections.
	stale *nftables.Set
	// These have the keys of nodes, former and home. Linux before 6.5 cannot test a map for a key.
	nodeMACs, offering, homed *nftables.Set
	// The rules write these for the speaker: the tests that have entered and that have left, those that came back with
	// their MAC and destination, and the addresses for which a MAC has answered.
	testsEntered, testsSent, testsAnswered, handed *nftables.Set
	// moved and seized have the addresses of which the latest notice told a planned move, or any other.
	moved, seized *nftables.Set
	// claims has the clients whose UDP flows this node has claimed, each after the MAC that asked.
	claims *nftables.Set

	// toAll and toAsked copy a packet to the nodes, and learn notes its sender as the home of its flow.
	toAll, toAsked, learn *chain
	// These copy a packet to the node that a map has for it. askHome labels it as a question first.
	toHome, askHome, toSender, toFormer *chain
	// checkEntry returns unless conntrack's entry may be an older connection's.
	checkEntry *chain
	// fromLAN offers a datagram if it is a client's.
	fromLAN *chain
	// hold is empty until the first planned move, since nft cannot load a saved ruleset that has a target of iptables.
	// The HandOver's mutex guards holds, which says that it has its rule.
	hold  *chain
	holds bool
}

func newHandOverTable(r *Rules, h header, tester netip.Addr) *handOverTable {
	t := &handOverTable{header: h, tester: tester, table: r.newTable(h.family, purpose{
		job: "hand-over", loss: handover.Loss,
		modules: "nft_ct, nft_hash, nft_limit, nft_reject_ipv4, nft_reject_ipv6, and nft_dup_ipv4 and 6 or xt_TEE",
	})}
	t.copier = t.findCopier(h)
	t.declareSets()
	t.toHome, t.askHome = t.variableChain("to-home"), t.variableChain("ask-home")
	t.toSender, t.toFormer = t.variableChain("to-sender"), t.variableChain("to-former")
	t.toAll, t.toAsked, t.learn = t.variableChain("to-all"), t.variableChain("to-asked"), t.variableChain("learn")
	t.checkEntry, t.hold = t.variableChain("check-entry"), t.variableChain("hold")
	t.fromLAN = t.variableChain("from-lan")
	t.sortPackets()
	t.askForUnknown()
	t.doubtEntries()
	t.offerDatagrams()
	t.releaseDatagrams()
	t.answerOffers()
	t.readMessages()
	t.answerNodes()
	t.obeySpeaker()
	t.answerTests()
	t.passNotices()
	t.readLabels()
	t.hideFromIPVS()
	return t
}

func (t *handOverTable) declareSets() {
	address, port, mac := t.header.addressType, nftables.TypeInetService, nftables.TypeEtherAddr
	t.addresses = t.set(&nftables.Set{Name: "addresses", KeyType: address})
	t.asking = t.set(&nftables.Set{Name: "asking", KeyType: nftables.TypeInetProto})
	t.nodes = t.set(&nftables.Set{Name: "nodes", KeyType: mac, IsMap: true, DataType: address})
	t.former = t.set(&nftables.Set{Name: "former", KeyType: address, IsMap: true, DataType: address})
	t.nodeMACs = t.set(&nftables.Set{Name: "node-macs", KeyType: mac})
	t.offering = t.set(&nftables.Set{Name: "offering", KeyType: address})

	dynamic := func(name string, key nftables.SetDatatype, size uint32, timeout time.Duration) *nftables.Set {
		return t.set(&nftables.Set{Name: name, KeyType: key, Dynamic: true, Size: size, Timeout: timeout})
	}
	flow := nftables.MustConcatSetType(nftables.TypeClassID, port, port, nftables.TypeInetProto)
	t.home = dynamic("home", flow, maxFlows, homeLifetime)
	t.home.IsMap, t.home.DataType = true, address
	t.homed = dynamic("homed", flow, maxFlows, homeLifetime)
	t.asked = dynamic("asked", flow, maxFlows, askInterval)
	t.waiting = dynamic("waiting", flow, maxFlows, questionLifetime)
	t.answered = dynamic("answered", flow, maxFlows, resetDelay)
	t.stale = dynamic("stale", flow, maxFlows, resetDelay/2)
	t.moved = dynamic("planned", address, maxRecords, offerTime)
	t.seized = dynamic("seized", address, maxRecords, offerTime)
	t.claims = dynamic("claims", nftables.MustConcatSetType(mac, port, address), maxFlows, homeLifetime)
	t.testsEntered = dynamic("tests-entered", port, maxRecords, recordLifetime)
	t.testsSent = dynamic("tests-sent", port, maxRecords, recordLifetime)
	answer := nftables.MustConcatSetType(mac, port, address)
	t.testsAnswered = dynamic("tests-answered", answer, maxRecords, recordLifetime)
	t.handed = dynamic("handed", nftables.MustConcatSetType(mac, address), maxRecords, recordLifetime)
}

// sortPackets picks out the messages, and the packets of flows that conntrack does not know. It runs before kube-proxy,
// which would take those for new.
func (t *handOverTable) sortPackets() {
	h := t.header
	c := t.hook("prerouting", nftables.ChainTypeFilter, nftables.ChainHookPrerouting, beforeDNAT)
	c.add(h.isMessage(), jump("message"))
	c.add(protocol(unix.IPPROTO_UDP), t.forService(), state(expr.CtStateBitNEW|expr.CtStateBitESTABLISHED),
		t.isAsking(), goTo("datagram"))
	c.add(state(expr.CtStateBitNEW|expr.CtStateBitINVALID), t.forService(), t.isAsking(), goTo("unknown"))
	c.add(protocol(unix.IPPROTO_TCP), t.forService(), state(expr.CtStateBitESTABLISHED), jump(t.checkEntry.Name))

	c = t.chain("unknown")
	c.add(tcpFlags(tcpSYN|tcpACK, expr.CmpOpNeq, tcpSYN), h.hashAddresses(), goTo("segment"))
	// Path MTU discovery needs the errors about a connection to reach its node too.
	c.add(state(expr.CtStateBitINVALID), h.icmpType(h.tooBig), goTo("search"))
}

// askForUnknown passes a packet to its flow's node, or finds that node.
func (t *handOverTable) askForUnknown() {
	h := t.header
	c := t.chain("segment")
	c.add(flowNotIn(t.asked), addFlow(t.asked), goTo("question"))
	c.add(goTo("pass"))

	c = t.chain("pass")
	// A packet with a foreign TTL may be one that this node has passed on, and a router has brought back.
	c.add(h.ttlIsNot(ttlForeign), h.setTTL(ttlPass), jump(t.toHome.Name))
	c.add(drop)

	c = t.chain("question")
	c.add(flowIn(t.homed), flowNotIn(t.waiting), addFlow(t.waiting), goTo("question-home"))
	c.add(t.forgetHome(), goTo("search"))

	c = t.chain("question-home")
	c.add(h.setTTL(ttlAsk), jump(t.toHome.Name))
	c.add(drop)

	c = t.chain("search")
	c.add(overSearchRate(), drop)
	c.add(notResetting(), state(expr.CtStateBitNEW), h.setTTL(ttlCopy), t.copier.to(h.loopback()))
	c.add(notResetting(), state(expr.CtStateBitINVALID|expr.CtStateBitESTABLISHED), h.setTTL(ttlDoubt),
		t.copier.to(h.loopback()))
	c.add(h.setTTL(ttlAsk), jump(t.toAsked.Name))
	c.add(drop)
}

// readMessages sorts the packets whose TTL is in the range by where they come from.
func (t *handOverTable) readMessages() {
	h := t.header
	fromNode := append(sourceMAC(), in(t.nodeMACs))

	c := t.chain("message")
	c.add(h.sourceIs(t.tester), goTo("test"))
	c.add(t.forService(), fromLoopback, goTo("from-speaker"))
	c.add(t.forService(), fromNode, goTo("from-node"))
	c.add(t.forService(), h.setTTL(ttlForeign))
	// While this node's speaker is down, others may ask about newer addresses. kube-proxy would have those reset.
	c.add(h.ttlIs(ttlAsk-1), fromNode, state(expr.CtStateBitNEW|expr.CtStateBitINVALID), drop)
}

// answerNodes acts on the messages of other nodes. No answer is answered and none is sent on, so none can circle.
func (t *handOverTable) answerNodes() {
	h := t.header
	known := state(expr.CtStateBitESTABLISHED)
	knownUDP := append(protocol(unix.IPPROTO_UDP), confirmed(expr.CmpOpNeq)...)
	answer := goTo("answer")

	c := t.chain("from-node")
	c.add(h.ttlIs(ttlPass-1), known, accept)
	c.add(h.ttlIs(ttlPass-1), knownUDP, accept)
	c.add(h.ttlIs(ttlAsk-1), known, protocol(unix.IPPROTO_TCP), jump(t.checkEntry.Name))
	// This node may have served a datagram of the flow, while the answer of the flow's own node was late.
	c.add(h.ttlIs(ttlAsk-1), knownUDP, h.hashAddresses(), flowIn(t.homed), drop)
	c.add(h.ttlIs(ttlAsk-1), knownUDP, sourceMAC(),
		clause{sourcePortIn(afterMAC), h.sourceIn(afterMAC + 1), update(t.claims)})
	c.add(h.ttlIs(ttlAsk-1), knownUDP, clearHash, answer)
	c.add(h.ttlIs(ttlAsk-1), known, answer)
	c.add(h.ttlIs(ttlAsk-1), state(expr.CtStateBitRELATED), accept)
	c.add(h.ttlIs(ttlMine-1), h.hashAddresses(), goTo("claimed"))
	c.add(h.ttlIs(ttlOffer-1), h.hashAddresses(), goTo("offered"))
	c.add(h.ttlIs(ttlDecline-1), h.hashAddresses(), goTo("declined"))
	c.add(drop)

	c = t.chain("answer")
	c.add(h.setTTL(ttlMine), jump(t.toSender.Name))
	// The TTL is put back, since a sum that the kernel keeps of an IPv6 packet covers it.
	c.add(h.setTTL(ttlAsk-1), accept)

	c = t.chain("claimed")
	c.add(deleteFlow(t.waiting), updateFlow(t.answered))
	c.add(sourceMAC(), clause{h.destinationIn(afterMAC), update(t.handed)})
	c.add(jump(t.learn.Name))
	c.add(drop)
}

// obeySpeaker asks again for a connection that no node has claimed, and in the end resets it.
func (t *handOverTable) obeySpeaker() {
	h := t.header
	c := t.chain("from-speaker")
	c.add(h.hashAddresses(), flowIn(t.homed), drop)
	c.add(h.ttlIs(ttlAskAgain), h.setTTL(ttlAsk), jump(t.toAsked.Name))
	c.add(h.ttlIs(ttlCheck), state(expr.CtStateBitESTABLISHED), updateFlow(t.stale))
	c.add(flowIn(t.answered), drop)
	c.add(h.ttlIs(ttlReset), state(expr.CtStateBitNEW), clearHash, reset)
	// A reset for a packet that conntrack has taken would close the entry, which may be that of a living connection.
	c.add(h.ttlIs(ttlReset), state(expr.CtStateBitINVALID), flowIn(t.stale), deleteFlow(t.stale), clearHash, reset)
	c.add(drop)
}

// answerTests sends a test to every node the way that a question goes, and has it come back the way of an answer. Its
// source port names it.
func (t *handOverTable) answerTests() {
	h := t.header
	c := t.chain("test")
	c.add(jump("notice"))
	c.add(fromLoopback, h.setTTL(ttlAsk), jump(t.toAll.Name))
	c.add(fromLoopback, clause{sourcePortIn(register), update(t.testsEntered)})
	c.add(fromLoopback, drop)
	c.add(state(expr.CtStateBitUNTRACKED), drop)
	c.add(h.ttlIs(ttlAsk-1), h.setTTL(ttlMine), jump(t.toSender.Name))
	c.add(h.ttlIs(ttlMine-1), sourceMAC(), clause{in(t.nodeMACs)},
		sourceMAC(), clause{sourcePortIn(afterMAC), h.destinationIn(afterMAC + 1), update(t.testsAnswered)})
	c.add(drop)

	t.hook("postrouting", nftables.ChainTypeFilter, nftables.ChainHookPostrouting, afterFirewalls).
		add(h.ttlIs(ttlAsk-1), h.sourceIs(t.tester), clause{sourcePortIn(register), update(t.testsSent)})
}

// readLabels gives a copy the TTL that its label asks for. That is for the copies of a packet that may yet be served
// here, and so must keep its own TTL: a sum that the kernel keeps of an IPv6 packet covers it.
func (t *handOverTable) readLabels() {
	c := t.hook("output", nftables.ChainTypeFilter, nftables.ChainHookOutput, beforeDNAT)
	for _, ttl := range []byte{ttlAsk, ttlOffer, ttlDoubt} {
		c.add(hasLabel(ttl), state(expr.CtStateBitUNTRACKED), t.header.setTTL(ttl-1))
	}
}

// hideFromIPVS gives a message another port while it passes IPVS's hooks. A copy leaves as this node's own packets do,
// and IPVS would take an answer, whose flow it knows, to a pod.
func (t *handOverTable) hideFromIPVS() {
	const beforeIPVS, afterIPVS = -101, -97
	ours := slices.Concat(t.header.isMessage(), state(expr.CtStateBitUNTRACKED), t.forService(),
		clause{meta(expr.MetaKeyL4PROTO), compare(expr.CmpOpNeq, t.header.icmp)})
	t.hook("before-ipvs", nftables.ChainTypeFilter, nftables.ChainHookOutput, beforeIPVS).
		add(ours, invertPort, clearHash)
	t.hook("after-ipvs", nftables.ChainTypeFilter, nftables.ChainHookOutput, afterIPVS).add(ours, invertPort)
}

// perHop returns the rules of a variable chain: for the first network that holds a packet's destination, those of each
// of its hops.
func (t *handOverTable) perHop(networks []handover.Network, rules func(handover.Hop) []clause) (all []clause) {
	for _, n := range networks {
		if !t.header.has(n.Subnet.Addr()) {
			continue
		}
		within := t.header.destinationWithin(n.Subnet)
		for _, hop := range n.Hops {
			for _, rule := range rules(hop) {
				all = append(all, slices.Concat(within, rule))
			}
		}
		all = append(all, slices.Concat(within, back))
	}
	return all
}

func (t *handOverTable) copyRules(hop handover.Hop) []clause {
	return []clause{t.copier.to(hop.Address)}
}

func (t *handOverTable) learnRules(hop handover.Hop) (rules []clause) {
	for _, mac := range hop.MACs {
		rules = append(rules, slices.Concat(sourceMAC(), clause{compare(expr.CmpOpEq, mac[:]...)}, flowKey, clause{
			&expr.Immediate{Register: spareRegister, Data: hop.Address.AsSlice()},
			&expr.Dynset{
				Operation: unix.NFT_DYNSET_OP_UPDATE, SetName: t.home.Name,
				SrcRegKey: register, SrcRegData: spareRegister,
			},
		}, updateFlow(t.homed), back))
	}
	return rules
}

func (t *handOverTable) forService() clause { return clause{t.header.destination(), in(t.addresses)} }

func (t *handOverTable) isAsking() clause { return clause{meta(expr.MetaKeyL4PROTO), in(t.asking)} }

// putNeighbours fills the chains that copy a packet to one node. It is given every address that the maps may have.
func (t *handOverTable) putNeighbours(all []netip.Addr) {
	own := slices.DeleteFunc(slices.Clone(all), func(addr netip.Addr) bool { return !t.header.has(addr) })
	home := slices.Concat(flowKey, clause{lookUp(t.home)})
	t.putRules(t.toHome, t.copier.toFound(home, nil, own))
	t.putRules(t.askHome, t.copier.toFound(home, label(ttlAsk), own))
	t.putRules(t.toSender, t.copier.toFound(append(sourceMAC(), lookUp(t.nodes)), nil, own))
	t.putRules(t.toFormer, t.copier.toFound(clause{t.header.destination(), lookUp(t.former)}, nil, own))
}

// forgetHome gives the value that the kernel demands, and ignores.
func (t *handOverTable) forgetHome() clause {
	return slices.Concat(deleteFlow(t.homed), flowKey, clause{t.header.destinationIn(spareRegister), &expr.Dynset{
		Operation: dynsetDelete, SetName: t.home.Name, SrcRegKey: register, SrcRegData: spareRegister,
	}})
}

func (h header) isMessage() clause {
	return clause{h.ttl(), compare(expr.CmpOpGte, ttlForeign), compare(expr.CmpOpLte, ttlAsk)}
}

func overSearchRate() clause {
	return clause{&expr.Limit{
		Type: expr.LimitTypePkts, Rate: searchRate, Unit: expr.LimitTimeSecond, Burst: searchBurst, Over: true,
	}}
}
