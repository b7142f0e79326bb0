package verdict

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"go4.org/netipx"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/ipam"
	"github.com/fairlead-lb/fairlead/internal/view"
)

func TestAFloatingAddressStaysWithheldBetweenNodes(t *testing.T) {
	w := newWorld()
	w.pool.Ranges = []netipx.IPRange{netipx.IPRangeFrom(first, second)}
	w.store(view.ServiceStatus{})
	w.request(first)
	link := &w.birch.Speaker.Links[0]
	link.Addresses = append(link.Addresses, netip.PrefixFrom(first, 32))
	e := w.evaluator()
	mustWait := func(when string, now time.Time) {
		t.Helper()
		if v := w.update(e, now); len(v.Assignment.Addresses) > 0 || !strings.Contains(v.Why.Detail, `node "birch"`) {
			t.Fatalf("%s: web has %v: %s", when, v.Assignment.Addresses, v.Why.Detail)
		}
	}
	mustWait("on birch", start)
	link.Addresses = link.Addresses[:2]
	mustWait("on no node", start.Add(time.Hour))

	data, err := config.Memory{}.WithCarried(e.Carried()).Encode()
	if err == nil {
		w.memory, err = config.DecodeMemory(data)
	}
	if err != nil {
		t.Fatal(err)
	}
	e = w.evaluator()
	restarted := start.Add(2 * time.Hour)
	mustWait("after a restart", restarted)
	mustWait("just before the end", restarted.Add(carriedFor-time.Second))
	verdicts, _ := e.Update(Changes{}, restarted.Add(carriedFor))
	if len(verdicts) != 1 || !slices.Contains(verdicts[0].Assignment.Addresses, first) || len(e.Carried()) > 0 {
		t.Errorf("at the end the verdicts are %+v, and it remembers %v", verdicts, e.Carried())
	}
}

func TestAPoolOverTheClusterIPsWarns(t *testing.T) {
	w := newWorld()
	w.store(view.ServiceStatus{})
	w.clusterIPs = []netip.Addr{first}
	e := w.evaluator()
	if got := w.update(e, start).Assignment.Addresses; !slices.Equal(got, []netip.Addr{second}) {
		t.Errorf("web has %v", got)
	}
	if why := e.Withheld("lan"); why == nil || !strings.Contains(why.Detail, "10.77.0.240 is the cluster IP of") {
		t.Errorf("the pool's warning is %+v", why)
	}
}

func TestALiveServiceWaitsOnItsOwnAddressForAnotherHosts(t *testing.T) {
	w := newWorld()
	expect := func(e *Evaluator, now time.Time, want string, addr netip.Addr) {
		t.Helper()
		v := w.update(e, now)
		if w.store(v.Status()); summary(v) != want || ipam.List(v.Assignment.Addresses) != addr.String() {
			t.Fatalf("web has %v: %s", v.Assignment.Addresses, summary(v))
		}
	}
	e := w.evaluator()
	w.request(second)
	expect(e, start, "Ready Announced", first)
	w.otherHostAnswers(second)
	expect(e, start, "Ready Announced !RequestIgnored", first)
	expect(e, start.Add(time.Hour), "Ready Announced !RequestIgnored", first)
	e = w.evaluator()
	expect(e, start, "Ready Announced !RequestIgnored", first)

	w.cedar.Speaker.Conflicts = nil
	w.l2 = append(w.l2, view.L2Status{Node: "cedar", Addresses: []netip.Addr{second}})
	expect(e, start, "Ready Announced", second)
}

func TestAnExchangeWaitsForNoCheckThatCannotCome(t *testing.T) {
	for name, change := range map[string]func(*world){
		"no endpoints": func(w *world) { w.endpoints = view.Endpoints{} },
		"no speakers":  func(w *world) { w.birch.Lease, w.cedar.Lease = view.LeaseGone, view.LeaseGone },
		"no layer 2":   func(w *world) { w.pool.L2 = nil },
		"no check":     func(w *world) { w.pool.SkipConflictCheck = true },
	} {
		w := newWorld()
		change(w)
		w.request(second)
		if got := w.update(w.evaluator(), start).Assignment.Addresses; ipam.List(got) != second.String() {
			t.Errorf("with %s web has %v", name, got)
		}
	}
}

func TestAnotherHostsAddressGetsNoRoute(t *testing.T) {
	w := newWorld()
	w.neverAnnounced()
	w.request(first)
	w.addBGP(view.Peer{Established: true, Families: []view.Family{view.IPv4}})
	w.otherHostAnswers(first)
	e := w.evaluator()
	v := w.update(e, start)
	routes := e.Cluster().Routes("birch", first, e.Holders(first))
	if v.Why.Reason != ipam.AddressConflict || routes != nil {
		t.Errorf("web is %s, with the routes %v", summary(v), routes)
	}
}
