package verdict

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"go4.org/netipx"

	"github.com/fairlead-lb/fairlead/internal/ipam"
	"github.com/fairlead-lb/fairlead/internal/view"
)

var (
	established = view.Peer{Established: true, Families: []view.Family{view.IPv4}}
	refused     = view.Peer{Problem: "connection refused"}
)

// summary is as in "Ready Announced !Stranded".
func summary(v Verdict) string {
	text := string(v.Why.Reason)
	if v.Ready {
		text = "Ready " + text
	}
	for _, warning := range v.Warnings {
		text += " !" + string(warning.Reason)
	}
	return text
}

var readinessCases = map[string]struct {
	change     func(*world)
	want, says string
}{
	"answered on layer 2":         {func(*world) {}, "Ready Announced", "10.77.0.240 is announced on layer 2"},
	"no report yet":               {func(w *world) { w.l2 = nil }, "Announcing", "waiting for a speaker"},
	"a dead speaker's report":     {func(w *world) { w.birch.Lease = view.LeaseGone }, "Announcing", "waiting"},
	"a stopping speaker's report": {func(w *world) { w.birch.Lease = view.LeaseStopping }, "Ready Announced", ""},
	"a report on another address": {func(w *world) { w.l2[0].Addresses = []netip.Addr{second} }, "Announcing", ""},
	"MetalLB's report":            {func(w *world) { w.l2[0].Addresses = nil }, "Ready Announced", ""},
	"MetalLB's report, and a new address": {func(w *world) {
		w.neverAnnounced()
		w.l2 = []view.L2Status{{Node: "birch"}}
	}, "Announcing", ""},
	"no address": {
		func(w *world) { w.store(view.ServiceStatus{}); w.request(netip.MustParseAddr("10.9.9.9")) },
		"AddressNotInPool", "10.9.9.9",
	},
	"a request that cannot be met": {
		func(w *world) { w.request(netip.MustParseAddr("10.9.9.9")) }, "Ready Announced !RequestIgnored", "",
	},
	"its only pod is on a dead node": {func(w *world) {
		w.endpoints.Pods = []view.Pod{{Node: "cedar", Health: view.Ready}, {Node: "birch", Health: view.Terminating}}
		w.birch.Speaker.DeadNodes, w.cedar.Lease = []string{"cedar"}, view.LeaseGone
	}, "PodsOnDeadNode", `stopped answering: "cedar"`},
	"one pod of two is on a dead node": {func(w *world) {
		w.endpoints.Pods = []view.Pod{{Node: "cedar", Health: view.Ready}, {Node: "birch", Health: view.Ready}}
		w.birch.Speaker.DeadNodes, w.cedar.Lease = []string{"cedar"}, view.LeaseGone
	}, "Ready Announced", ""},
	"its pod's node has died, and its Lease still runs": {func(w *world) {
		w.endpoints.Pods, w.birch.Speaker.DeadNodes = []view.Pod{{Node: "cedar", Health: view.Ready}}, []string{"cedar"}
	}, "PodsOnDeadNode", ""},
	"its pod's node is silent, and reports that the other is": {func(w *world) {
		w.endpoints.Pods, w.birch.Speaker.DeadNodes = []view.Pod{{Node: "cedar", Health: view.Ready}}, []string{"cedar"}
		w.cedar.Speaker.DeadNodes = []string{"birch"}
	}, "Ready Announced", ""},
	"no selector": {
		func(w *world) { w.endpoints, w.web.Service.NoSelector = view.Endpoints{}, true },
		"NoEndpoints", "it has no selector, so its EndpointSlices must come from",
	},
	"no advertisement":     {func(w *world) { w.pool.L2 = nil }, "NoAdvertisement", `pool "lan"`},
	"no endpoint":          {func(w *world) { w.endpoints = view.Endpoints{} }, "NoEndpoints", ""},
	"one node has carrier": {func(w *world) { w.birch.Speaker.Links[0].NoCarrier = true }, "Ready Announced", ""},
	"no node has carrier": {func(w *world) {
		w.birch.Speaker.Links[0].NoCarrier, w.cedar.Speaker.Links[0].NoCarrier = true, true
	}, "NoCarrier", `eth0 of node "birch"`},
	"both protocols": {func(w *world) { w.addBGP(established) }, "Ready Announced", "on layer 2 and by BGP"},
	"layer 2 of both": {
		func(w *world) { w.addBGP(refused) }, "Ready Announced !NoBGPSession", "connection refused",
	},
	"BGP of both": {
		func(w *world) { w.addBGP(established); w.l2 = nil }, "Ready Announced", "announced by BGP",
	},
	"a session that fails":      {func(w *world) { w.addBGP(refused); w.onlyRouted() }, "NoBGPSession", "refused"},
	"a session that is opening": {func(w *world) { w.addBGP(view.Peer{}); w.onlyRouted() }, "Announcing", "BGP"},
	"a session of the other family": {func(w *world) {
		w.addBGP(view.Peer{Established: true, Families: []view.Family{view.IPv6}})
		w.onlyRouted()
	}, "NoBGPSession", "takes no IPv4 routes"},
	"a route that is not sent yet": {func(w *world) {
		w.addBGP(established)
		w.onlyRouted()
		w.bgp = nil
	}, "Announcing", "BGP"},
	"one address of two": {func(w *world) {
		w.web.Spec.Families = []view.Family{view.IPv4, view.IPv6}
	}, "Announcing", "fd77::f0"},
	"another host answers for an address in service": {
		func(w *world) { w.otherHostAnswers(first) }, "Ready Announced !AddressConflict", "02:00:00:00:00:09",
	},
	"another host answers for a requested address": {func(w *world) {
		w.neverAnnounced()
		w.request(first)
		w.otherHostAnswers(first)
	}, "AddressConflict", `heard on eth0 of node "cedar"`},
	"one address of the two that it requires": {func(w *world) {
		w.pool.Ranges = w.pool.Ranges[:1]
		w.web.Spec.Families, w.web.Spec.RequireDualStack = []view.Family{view.IPv4, view.IPv6}, true
	}, "FamilyMissing", "needs an IPv6 address"},
	"a pool that something else announces": {(*world).allocateOnly, "Ready Allocated", `pool "lan"`},
	"the same, with no endpoint": {func(w *world) {
		w.allocateOnly()
		w.endpoints = view.Endpoints{}
	}, "NoEndpoints", "is allocated"},
	"a node's own address": {(*world).onBirchsAddress, "Ready Announced !NodeAddress", "kernel"},
	"a dead node's own address": {func(w *world) {
		w.onBirchsAddress()
		w.birch.Lease = view.LeaseGone
	}, "NodeDown !NodeAddress", `10.77.0.11 is on eth0 of node "birch"`},
	"a dead node's address that another node has too": {func(w *world) {
		w.onBirchsAddress()
		w.cedar.Lease, w.cedar.Speaker = view.LeaseGone, w.birch.Speaker
	}, "Ready Announced !NodeAddress", `node "birch"`},
	"a node's own address, with no carrier": {func(w *world) {
		w.onBirchsAddress()
		w.birch.Speaker.Links[0].NoCarrier = true
	}, "NoCarrier !NodeAddress", "cable"},
	"a node's own address, with the only local pod elsewhere": {func(w *world) {
		w.onBirchsAddress()
		w.web.Service.Local, w.endpoints.ByNode = true, map[string]view.Health{"cedar": view.Ready}
	}, "NoLocalEndpoint !NodeAddress", "shop/web"},
	"another program's address": {func(w *world) {
		w.store(view.ServiceStatus{Addresses: []netip.Addr{netip.MustParseAddr("10.9.9.9")}})
		w.web.OtherWriter = "other"
	}, "NotInPool !Stranded !StatusContested", `"other" put 10.9.9.9`},
}

func TestReadiness(t *testing.T) {
	for name, test := range readinessCases {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			test.change(w)
			v := w.update(w.evaluator(), start)
			if message := v.Status().Ready.Message; summary(v) != test.want || !strings.Contains(message, test.says) {
				t.Errorf("got %s: %s\nwant %s, saying %q", summary(v), message, test.want, test.says)
			}
		})
	}
}

func TestOnlyLayer2ConfirmsAnAddressThatItIsToAnnounce(t *testing.T) {
	for onLayer2, provisional := range map[bool]string{true: first.String(), false: ""} {
		w := newWorld()
		w.neverAnnounced()
		w.addBGP(established)
		if !onLayer2 {
			w.pool.L2 = nil
		}
		if v := w.update(w.evaluator(), start); !v.Ready || v.Status().Provisional != provisional {
			t.Errorf("with an L2Advertisement: %t: got %+v", onLayer2, v.Status())
		}
	}
}

func TestAHostThatAnswersForEveryAddressStopsTheSearch(t *testing.T) {
	w := newWorld()
	w.neverAnnounced()
	e := w.evaluator()
	var got []string
	for range 4 {
		w.otherHostAnswers(w.web.Status.Addresses[0])
		v := w.update(e, start)
		w.store(v.Status())
		got = append(got, fmt.Sprint(ipam.List(v.Assignment.Addresses), " ", v.Why.Reason))
	}
	const want = "[10.77.0.241 Announcing 10.77.0.242 Announcing " +
		"10.77.0.242 ProxyARPSuspected 10.77.0.242 ProxyARPSuspected]"
	if fmt.Sprint(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if v := w.update(w.evaluator(), start); v.Why.Reason != ProxyARPSuspected {
		t.Errorf("after a restart: got %+v", v.Status())
	}
}

func TestAnAddressThatAnotherHostUsedIsTriedAgainLater(t *testing.T) {
	w := newWorld()
	w.pool.Ranges = []netipx.IPRange{netipx.IPRangeFrom(first, first)}
	w.neverAnnounced()
	w.otherHostAnswers(first)
	e := w.evaluator()
	w.store(w.update(e, start).Status())
	w.cedar.Speaker.Conflicts = nil
	if v := w.update(e, start.Add(avoidFor)); v.Why.Reason != ipam.PoolExhausted {
		t.Errorf("at first: got %+v", v.Status())
	}
	if v := w.update(e, start.Add(avoidFor+time.Second)); ipam.List(v.Assignment.Addresses) != first.String() {
		t.Errorf("later: got %+v", v.Status())
	}
}

func TestTheLaterOfTwoReportsNamesTheOwner(t *testing.T) {
	w := newWorld()
	w.l2 = append([]view.L2Status{{
		Node: "cedar", Created: start, Addresses: []netip.Addr{firstSix, first}, Interfaces: []string{"eth0", "eth1"},
	}}, w.l2...)
	e := w.evaluator()
	w.update(e, start)
	if owner, _ := e.Owner(w.web.Key, first); owner != (Owner{"cedar", "eth1"}) {
		t.Errorf("got %v", owner)
	}
}

func TestAServiceIsNotReadyAsStoredUntilItsAddressIsWritten(t *testing.T) {
	for _, test := range []struct {
		stored         view.Condition
		controllerRuns bool
		want           string
	}{
		{view.Condition{}, false, "NoController: no controller is running; one would give it 10.77.0.240"},
		{view.Condition{}, true, "NotWritten: the controller has yet to give it 10.77.0.240"},
		{view.Condition{Reason: "StatusContested"}, true, "StatusContested: another program keeps removing"},
		{view.Condition{Reason: "PoolExhausted", Message: "in use by a host"}, true, "in use by a host"},
	} {
		w := newWorld()
		w.store(view.ServiceStatus{Ready: test.stored})
		v := w.update(w.evaluator(), start).AsStored(test.controllerRuns)
		if got := summary(v) + ": " + v.Why.Message(); v.Ready || !strings.Contains(got, test.want) {
			t.Errorf("got %s, want %s", got, test.want)
		}
	}
}
