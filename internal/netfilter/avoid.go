package netfilter

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/internal/view"
	"github.com/fairlead-lb/fairlead/internal/wake"
)

// A client is remembered only while its packet passes. If the set is full, the packet is not dropped.
const clientLifetime, mostClients = time.Second, 1 << 16

const (
	// avoidInterval is the time between two passes of run. Several fit between a client's retries.
	avoidInterval = 250 * time.Millisecond
	// avoidShare keeps the passes to about a third of a core where the tables are large.
	avoidShare = 2
)

// statusSeenReply is the flag of a conntrack entry that has had a reply.
const statusSeenReply = 1 << 1

// avoider keeps new connections from the pods of dead nodes. Conntrack would pin a client's retries to the pod that its
// first packet drew. So that packet is dropped before conntrack confirms it, and the retry draws again. Translating in
// kube-proxy's place would bypass source ranges and affinity.
//
// It takes two rules, one on each side of the translation, with the client in a set between them. One rule could look
// up conntrack's original address, but only in a form that makes nft crash when it lists the ruleset.
//
// Session affinity and IPVS each remember a draw in a table of their own: see endAffinities and ipvsWeights.
type avoider struct {
	*table
	// addresses are those that have pods to avoid, and pods are all of those.
	addresses, pods map[header]*nftables.Set
	// turnedAway has the client and the pod of the packets that were dropped in the last second.
	turnedAway map[header]*nftables.Set
	// added is sent when an address has other pods to avoid.
	added wake.Signal

	mu sync.Mutex
	// avoided has the pods of each address, and uses counts how often it has each pod.
	avoided map[netip.Addr][]view.PodPort
	uses    map[netip.Addr]int
	isNew   bool
}

func newAvoider(r *Rules) *avoider {
	a := &avoider{
		addresses: map[header]*nftables.Set{}, pods: map[header]*nftables.Set{},
		turnedAway: map[header]*nftables.Set{},
		avoided:    map[netip.Addr][]view.PodPort{}, uses: map[netip.Addr]int{}, added: wake.New(),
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
		a.turnedAway[h] = a.set(&nftables.Set{
			Name: "turned-away" + h.version, KeyType: nftables.MustConcatSetType(h.addressType, h.addressType),
			Dynamic: true, Size: mostTurnedAway, Timeout: clientLifetime,
		})
		isNew := append(state(expr.CtStateBitNEW), h.isFamily()...)
		before.add(isNew, clause{h.destination(), in(a.addresses[h])}, h.client(), clause{update(clients)})
		toDeadPod := slices.Concat(isNew, clause{h.destination(), in(a.pods[h])}, h.client(), clause{in(clients)})
		// A full set ends a rule, so the drop has one of its own.
		after.add(toDeadPod, clause{
			h.source(), h.destinationIn(unix.NFT_REG32_00 + h.addressType.Bytes/4), update(a.turnedAway[h]),
		})
		after.add(toDeadPod, drop)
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
func (t *Table) Avoid(addr netip.Addr, pods []view.PodPort) {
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
		a.uses[pod.Address]++
		a.include("pod", a.pods, pod.Address, true)
	}
	for _, pod := range was {
		if a.uses[pod.Address]--; a.uses[pod.Address] == 0 {
			delete(a.uses, pod.Address)
			a.include("pod", a.pods, pod.Address, false)
		}
	}
	if len(pods) > 0 {
		a.isNew = true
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

// take returns the pods that each address avoids, and whether some may be new since the last call.
func (a *avoider) take() (avoided map[netip.Addr][]view.PodPort, isNew bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	isNew, a.isNew = a.isNew, false
	return maps.Clone(a.avoided), isNew
}

// run does what the rules cannot: after each change, and again and again while any pod is avoided.
func (a *avoider) run(ctx context.Context) {
	var weights ipvsWeights
	var kubeProxy connection
	defer kubeProxy.close()
	// A weight has no timeout, so none is left behind.
	defer func() { a.report("restore the weights of IPVS", weights.set(nil)) }()
	for {
		began := time.Now()
		avoided, isNew := a.take()
		weighing := weights.set(avoided)
		a.report("set the weights of IPVS", weighing)
		if len(avoided) > 0 {
			a.await()
			if isNew {
				a.report("free the connections to dead pods", freeWaiting(avoided))
			}
			a.report("end the affinity to dead pods", a.endAffinities(&kubeProxy, avoided))
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(max(avoidInterval, avoidShare*time.Since(began))):
		}
		if len(avoided) == 0 && weighing == nil {
			select {
			case <-ctx.Done():
				return
			case <-a.added:
			}
		}
	}
}

func (a *avoider) report(what string, err error) {
	if err != nil {
		a.owner.log.Debug("could not "+what, "error", err)
	}
}

// freeWaiting deletes the conntrack entries of the connections that drew a dead pod before its death was known, so that
// their retries draw again too. An open connection is left alone: the node may only have paused.
func freeWaiting(avoided map[netip.Addr][]view.PodPort) error {
	var waiting [][]byte
	err := eachFlow(func(f flow) {
		if f.status&statusSeenReply == 0 && hasPod(avoided[f.destination], f.replier) {
			waiting = append(waiting, slices.Clone(f.message))
		}
	})
	for i := 0; err == nil && i < len(waiting); i++ {
		err = deleteEntry(waiting[i])
	}
	return err
}

func hasPod(pods []view.PodPort, addr netip.Addr) bool {
	return slices.ContainsFunc(pods, func(pod view.PodPort) bool { return pod.Address == addr })
}
