package netfilter

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/internal/wake"
)

// A client is remembered only while its packet passes. If the set is full, the packet is not dropped.
const clientLifetime, mostClients = time.Second, 1 << 16

// statusSeenReply is the flag of a conntrack entry that has had a reply.
const statusSeenReply = 1 << 1

// avoider keeps new connections from the pods of dead nodes. Conntrack would pin a client's retries to the pod that its
// first packet drew. So that packet is dropped before conntrack confirms it, and the retry draws again. Translating in
// kube-proxy's place would bypass source ranges and affinity.
//
// It takes two rules, one on each side of the translation, with the client in a set between them. One rule could look
// up conntrack's original address, but only in a form that makes nft crash when it lists the ruleset.
type avoider struct {
	*table
	// addresses are those that have pods to avoid, and pods are all of those.
	addresses, pods map[header]*nftables.Set
	// added is sent when an address has other pods to avoid.
	added wake.Signal

	mu sync.Mutex
	// avoided has the pods of each address, and uses counts the addresses of each pod.
	avoided map[netip.Addr][]netip.Addr
	uses    map[netip.Addr]int
}

func newAvoider(r *Rules) *avoider {
	a := &avoider{
		addresses: map[header]*nftables.Set{}, pods: map[header]*nftables.Set{},
		avoided: map[netip.Addr][]netip.Addr{}, uses: map[netip.Addr]int{}, added: wake.New(),
	}
	a.table = r.newTable(nftables.TableFamilyINet, purpose{
		suffix: "_avoid", job: "avoiding dead pods", modules: "nft_ct",
		loss: "new connections can hang on a dead node's pods until Kubernetes drops them",
	})
	before := a.hook("prerouting", nftables.ChainTypeFilter, nftables.ChainHookPrerouting, atDNAT-1)
	after := a.hook("forward", nftables.ChainTypeFilter, nftables.ChainHookForward, afterDNAT)
	for _, h := range headers() {
		a.addresses[h] = a.set(&nftables.Set{Name: "addresses" + h.version, KeyType: h.addressType})
		a.pods[h] = a.set(&nftables.Set{Name: "pods" + h.version, KeyType: h.addressType})
		clients := a.set(&nftables.Set{
			Name: "clients" + h.version, KeyType: h.portType(),
			Dynamic: true, Size: mostClients, Timeout: clientLifetime,
		})
		isNew := append(state(expr.CtStateBitNEW), h.isFamily()...)
		before.add(isNew, clause{h.destination(), in(a.addresses[h])}, h.client(), clause{update(clients)})
		after.add(isNew, clause{h.destination(), in(a.pods[h])}, h.client(), clause{in(clients)}, drop)
	}
	return a
}

// client loads the concatenation of source address, protocol and source port, which translating the destination leaves
// alone.
func (h header) client() clause {
	length := h.addressType.Bytes
	return clause{
		load(expr.PayloadBaseNetworkHeader, h.destinationAt-length, length),
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: unix.NFT_REG32_00 + length/4},
		&expr.Payload{DestRegister: unix.NFT_REG32_00 + length/4 + 1, Base: expr.PayloadBaseTransportHeader, Len: 2},
	}
}

// Avoid says which pods new connections to an address are to be kept from. Unless there are none, they must be all of
// its pods that any address avoids.
func (t *Table) Avoid(addr netip.Addr, pods []netip.Addr) {
	a := t.avoider
	a.mu.Lock()
	defer a.mu.Unlock()
	was := a.avoided[addr]
	if slices.Equal(was, pods) {
		return
	}
	if a.avoided[addr] = pods; len(pods) == 0 {
		delete(a.avoided, addr)
	}
	a.include("address", a.addresses, addr, len(pods) > 0)
	for _, pod := range pods {
		a.uses[pod]++
		a.include("pod", a.pods, pod, true)
	}
	for _, pod := range was {
		if a.uses[pod]--; a.uses[pod] == 0 {
			delete(a.uses, pod)
			a.include("pod", a.pods, pod, false)
		}
	}
	if len(pods) > 0 {
		a.added.Send()
	}
}

// include puts an address in the set of its family, or takes it out.
func (a *avoider) include(kind string, sets map[header]*nftables.Set, addr netip.Addr, included bool) {
	var elements []element
	if h := headerOf(addr); included && h.has(addr) && sets[h] != nil {
		elements = []element{{set: sets[h], key: raw(addr), lifetime: shortLifetime}}
	}
	a.put(group{name: kind, addr: addr}, elements)
}

// run frees the connections that drew a dead pod before its death was known, so that their retries draw again too.
func (a *avoider) run(ctx context.Context) {
	// In a rush of changes conntrack is read no more often than clients retry.
	const rest = 500 * time.Millisecond
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.added:
		}
		a.await()
		var pinned [][]byte
		err := eachFlow(func(f flow) {
			if a.pins(f) {
				pinned = append(pinned, slices.Clone(f.message))
			}
		})
		for i := 0; err == nil && i < len(pinned); i++ {
			err = deleteEntry(pinned[i])
		}
		if err != nil {
			a.owner.log.Debug("could not free the connections to dead pods", "error", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(rest):
		}
	}
}

// pins reports whether a flow has had no reply from a pod that is avoided. An open connection is left alone: the node
// may only have paused.
func (a *avoider) pins(f flow) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return f.status&statusSeenReply == 0 && slices.Contains(a.avoided[f.destination], f.replier)
}
