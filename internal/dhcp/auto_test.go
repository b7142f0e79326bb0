package dhcp

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/view"
)

func TestAutoLeasesWhereAServerAnswers(t *testing.T) {
	for name, c := range map[string]struct {
		lan  func(*world)
		want string
	}{
		"a server":                   {func(*world) {}, "web=10.0.0.100"},
		"one that ignores INFORM":    {func(w *world) { w.ignoresInform = true }, "web=10.0.0.100"},
		"one that a node can't hear": {func(w *world) { w.cutOff = "a" }, "web=10.0.0.100"},
		"one with no lease left": {func(w *world) {
			w.server = newServer("10.0.0.1", "10.0.0.239-10.0.0.239")
			w.leased["asleep"] = w.pool.From()
		}, "web=NoDHCPOffer"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "auto")
			c.lan(w)
			w.apply("web")
			w.after(time.Minute, c.want)
			if len(w.released) > 0 {
				t.Errorf("it had another address first: %v", w.released)
			}
		})
	}
}

func TestAutoKeepsItsAddressesWhenAServerAppears(t *testing.T) {
	w := newWorld(t, "auto")
	w.down = true
	w.apply("old", config.SharingAnnotation, "key")
	w.after(5*time.Second, "old=10.0.0.239")
	w.apply("gone")
	w.after(step, "gone=10.0.0.240 old=10.0.0.239")

	w.down = false
	w.run(soon)
	w.remove("gone")
	w.apply("new")
	w.apply("sharer", config.SharingAnnotation, "key")
	w.apply("granted", config.AddressesAnnotation, "10.0.0.245")
	w.apply("refused", config.AddressesAnnotation, "10.0.0.250")
	const want = "granted=10.0.0.245 new=10.0.0.100 old=10.0.0.239 refused=LeaseRefused sharer=10.0.0.239"
	w.after(time.Minute, want)
	w.serverHas(2)
	if usage := w.allocator.Usage("p0", view.IPv4); usage.Assigned != 3 || usage.Available != 14 {
		t.Errorf("the pool's usage is %+v", usage)
	}
	if text := w.cfg.Pools[0].Entries[0].String(); !strings.Contains(text, "DHCP server 10.0.0.1, 2 of 16 leases") {
		t.Errorf("the entry is %s", text)
	}

	// The server's leases outlast it, so its silence frees nothing.
	w.down = true
	w.startController()
	w.apply("waits")
	w.after(20*time.Second, want+" waits=NoDHCPOffer")
}

func TestAutoInANewSubnet(t *testing.T) {
	for want, serves := range map[string]bool{"web=10.0.1.100": true, "web=10.0.1.239": false} {
		w := newWorld(t, "auto")
		w.down = true
		w.apply("web")
		w.after(soon, "web=10.0.0.239")
		w.down = !serves
		w.run(soon)
		w.server = newServer("10.0.1.1", "10.0.1.100-10.0.1.249")
		w.down = !serves
		for _, node := range w.nodes {
			own := netip.AddrFrom4([4]byte{10, 0, 1, node.Addresses[0].As4()[3]})
			node.Addresses[0], node.Speaker.Links[0].Addresses[0] = own, netip.PrefixFrom(own, 24)
		}
		w.after(time.Minute, want)
	}
}
