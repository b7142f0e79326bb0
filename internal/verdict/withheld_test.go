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

func TestALiveServiceGoesBackFromAnotherHostsAddress(t *testing.T) {
	w := newWorld()
	e := w.evaluator()
	w.request(second)
	w.store(w.update(e, start).Status())
	w.otherHostAnswers(second)
	v := w.update(e, start)
	if summary(v) != "Ready Announced !RequestIgnored" || ipam.List(v.Assignment.Addresses) != first.String() {
		t.Errorf("web has %v: %s", v.Assignment.Addresses, summary(v))
	}
}
