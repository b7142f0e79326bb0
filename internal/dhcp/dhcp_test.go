package dhcp

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/ipam"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const soon = 10 * time.Second

func leased(t *testing.T) *world {
	w := newWorld(t, "dhcp")
	w.apply("web")
	w.after(soon, "web=10.0.0.100")
	return w
}

func TestMessagesFollowTable5OfRFC2131(t *testing.T) {
	w := newWorld(t, "dhcp")
	w.pings = false
	w.used = func(addr netip.Addr) bool { return addr.String() == "10.0.0.100" }
	w.apply("web")
	w.after(6*time.Minute, "web=10.0.0.101")
	w.remove("web")
	w.run(soon)
	var got []string
	for _, m := range w.sent {
		got = append(got, fmt.Sprintf("%s broadcast=%t ciaddr=%s requested=%s server=%s name=%s", m.MessageType(),
			m.IsBroadcast(), m.ClientIPAddr, m.RequestedIPAddress(), m.ServerIdentifier(), m.HostName()))
		mac := m.ClientHWAddr
		id := fmt.Sprintf("%x", m.GetOneOption(dhcpv4.OptionClientIdentifier))
		if want := fmt.Sprintf("01%x", []byte(mac)); id != want {
			t.Errorf("%s has the client identifier %s, want %s", m.MessageType(), id, want)
		}
	}
	want := []string{
		"DISCOVER broadcast=true ciaddr=0.0.0.0 requested=<nil> server=<nil> name=web",
		"REQUEST broadcast=true ciaddr=0.0.0.0 requested=10.0.0.100 server=10.0.0.1 name=web",
		"DECLINE broadcast=false ciaddr=0.0.0.0 requested=10.0.0.100 server=10.0.0.1 name=",
		"DISCOVER broadcast=true ciaddr=0.0.0.0 requested=<nil> server=<nil> name=web",
		"REQUEST broadcast=true ciaddr=0.0.0.0 requested=10.0.0.101 server=10.0.0.1 name=web",
		"REQUEST broadcast=true ciaddr=0.0.0.0 requested=10.0.0.101 server=<nil> name=web",
		"RELEASE broadcast=false ciaddr=10.0.0.101 requested=<nil> server=10.0.0.1 name=",
	}
	if !slices.Equal(got, want) {
		t.Fatalf("sent:\n%s", strings.Join(got, "\n"))
	}
	if wait := w.sent[3].at.Sub(w.sent[2].at); wait < 10*time.Second {
		t.Errorf("it started again %v after declining", wait)
	}
	if wait := w.sent[5].at.Sub(w.sent[4].at); wait != 5*time.Minute {
		t.Errorf("it renewed a lease of ten minutes after %v", wait)
	}
}

func TestIdentityNeverChanges(t *testing.T) {
	want := sha256.Sum256([]byte("uid/shop/web/0"))
	want[0] = want[0]&0xfc | 2
	if got := macOf("uid", Lease{Namespace: "shop", Service: "web", Pool: "any"}, 0); got != view.MAC(want[:6]) {
		t.Errorf("the MAC is %s", got)
	}
	long := strings.Repeat("x", 62)
	for service, want := range map[string]string{"web": "web-shop", long: long} {
		if got := hostName(Lease{Namespace: "shop", Service: service}, 0); got != want {
			t.Errorf("the host name is %q, want %q", got, want)
		}
	}
}

func TestRetriesBackOffWithNoServer(t *testing.T) {
	w := newWorld(t, "dhcp")
	w.down = true
	w.stopSpeakerOfA()
	w.apply("web")
	w.after(2*time.Second, "web=LeasePending")
	w.after(5*time.Minute, "web=NoDHCPOffer")
	for i, seconds := range []time.Duration{4, 8, 16, 32, 64, 64} {
		if wait := w.sent[i+1].at.Sub(w.sent[i].at); (wait - seconds*time.Second).Abs() > time.Second+step {
			t.Errorf("retry %d came after %v", i+1, wait)
		}
	}
	w.down = false
	w.after(75*time.Second, "web=10.0.0.100")
}

func TestAHostThatAnswersForAllDoesNotDrainTheServer(t *testing.T) {
	w := newWorld(t, "dhcp")
	w.pings = false
	w.used = netip.Addr.IsValid
	w.apply("web")
	w.after(time.Hour, "web=LeaseDeclined")
	if declines := len(w.sentOf(dhcpv4.MessageTypeDecline)); declines > 10 {
		t.Errorf("%d addresses were declined in an hour", declines)
	}
}

func TestALeaseOutlives(t *testing.T) {
	for name, fault := range map[string]func(*world){
		"a speaker's restart": func(w *world) { w.startSpeaker("a") },
		"a node":              func(w *world) { w.stopSpeakerOfA() },
		"a Node's deletion":   func(w *world) { w.stopSpeakerOfA(); delete(w.nodes, "a") },
		"a link's carrier":    func(w *world) { w.nodes["a"].Speaker.Links[0].NoCarrier = true },
		"a node's return with an old report": func(w *world) {
			w.stopSpeakerOfA()
			w.run(20 * time.Minute)
			w.startSpeaker("a")
		},
		"the server's memory": func(w *world) { clear(w.leased) },
		"the memory of a server that refuses what it does not know": func(w *world) {
			w.authoritative, w.pings = true, false
			clear(w.leased)
		},
		"the server's replacement": func(w *world) {
			w.server = newServer("10.0.0.2", "10.0.0.100-10.0.0.249")
		},
		"another server's refusals": func(w *world) {
			w.second = newServer("10.0.0.2", "10.0.0.20-10.0.0.29")
			w.second.authoritative = true
		},
		"another server's refusals while its own is down": func(w *world) {
			w.second = newServer("10.0.0.2", "10.0.0.20-10.0.0.29")
			w.second.authoritative, w.down = true, true
			w.run(6 * time.Minute)
			w.down = false
		},
		"its node's way to the server": func(w *world) { w.cutOff = "a" },
		"the API server": func(w *world) {
			for w.noAPI = true; len(w.sent) < 20; w.run(step) {
				if len(w.ended["a"])+len(w.ended["b"]) > 0 {
					w.t.Fatalf("the speakers have stopped announcing %v", w.ended)
				}
			}
			w.noAPI = false
		},
		"the stored state": func(w *world) { w.input.Memory = config.Memory{}; w.load() },
	} {
		t.Run(name, func(t *testing.T) {
			w := leased(t)
			w.allocator = nil
			w.run(12 * time.Minute)
			fault(w)
			for range 150 {
				if w.run(soon); len(w.ended["b"]) > 0 {
					t.Fatalf("it ended by %v", w.now)
				}
			}
			w.startController()
			w.after(soon, "web=10.0.0.100")
			if len(w.released)+len(w.sentOf(dhcpv4.MessageTypeRelease)) > 0 || w.now.After(w.cfg.Leases[0].Expires) {
				t.Errorf("released %v, leases %+v", w.released, w.cfg.Leases)
			}
		})
	}
}

func TestALeaseIsRenewedWithoutItsPoolUntilItsServiceGoes(t *testing.T) {
	w := leased(t)
	w.setPools()
	w.after(time.Hour, "web=10.0.0.100!Stranded")
	w.serverHas(1)
	w.remove("web")
	w.after(soon, "")
	w.serverHas(0)
}

func TestProbesWaitForTheLinksBudget(t *testing.T) {
	w := newWorld(t, "dhcp")
	w.noARPBudget = true
	w.apply("web")
	w.after(time.Minute, "web=LeasePending")
	w.noARPBudget = false
	w.after(soon, "web=10.0.0.100")
}

func TestAnotherNodeReleasesWhatADeadOneLeft(t *testing.T) {
	w := leased(t)
	w.stopSpeakerOfA()
	w.remove("web")
	w.after(soon, "")
	w.serverHas(0)
	w.apply("web")
	w.after(time.Minute, "web=10.0.0.100")
	if w.serverHas(1); len(w.sentOf(dhcpv4.MessageTypeRelease)) != 1 {
		t.Error("it released more than once")
	}
}

func TestWithTheServerGoneTheAddressLastsAsLongAsTheLease(t *testing.T) {
	w := leased(t)
	w.down = true
	w.after(5*time.Minute+20*time.Second, "web=10.0.0.100!LeaseExpiring")
	w.after(4*time.Minute+25*time.Second, "web=10.0.0.100!LeaseExpiring")
	w.after(30*time.Second, "web=NoDHCPOffer")
	w.down, w.reserved[w.cfg.Leases[0].MAC] = false, netip.MustParseAddr("10.0.0.7")
	w.after(75*time.Second, "web=10.0.0.7")
	if len(w.released) != 1 || w.released[0].Reason != ipam.LeaseEnded {
		t.Errorf("released %v", w.released)
	}
}

func TestAnAddressThatEndedWhileTheControllerWasAwayIsTakenAgain(t *testing.T) {
	w := leased(t)
	w.allocator, w.down = nil, true
	clear(w.leased)
	w.run(15 * time.Minute)
	w.down = false
	w.run(2 * time.Minute)
	w.startController()
	if w.after(soon, "web=10.0.0.100"); len(w.released)+len(w.sentOf(dhcpv4.MessageTypeDecline)) > 0 {
		t.Errorf("it was given up: %v", w.released)
	}
}

func TestTheServerCanSwapTwoServicesAddresses(t *testing.T) {
	w := leased(t)
	w.apply("other")
	w.after(soon, "other=10.0.0.101 web=10.0.0.100")
	a, b := w.cfg.Leases[0], w.cfg.Leases[1]
	w.reserved[a.MAC], w.reserved[b.MAC] = b.Address, a.Address
	w.after(8*time.Minute, "other=10.0.0.100 web=10.0.0.101")
}

func TestPoolsInTurn(t *testing.T) {
	for _, c := range []struct{ pools, services, want string }{
		{"dhcp:max=2", "a b c", "a=10.0.0.100 b=10.0.0.101 c=PoolExhausted"},
		{"dhcp:max=1|10.0.0.200", "a b", "a=10.0.0.100 b=10.0.0.200"},
		{"10.0.0.200|dhcp", "a b", "a=10.0.0.200 b=10.0.0.100"},
		{"dhcp 10.0.0.200", "a b", "a=10.0.0.200 b=10.0.0.100"},
		{"dhcp fd00::1|10.0.0.200 fd00::2", "dual", "dual=10.0.0.100+fd00::1"},
		{"dhcp", "dual", "dual=WrongFamily"},
	} {
		t.Run(c.pools, func(t *testing.T) {
			w := newWorld(t, strings.Split(c.pools, "|")...)
			for name := range strings.FieldsSeq(c.services) {
				w.apply(name)
			}
			w.after(time.Minute, c.want)
			for _, m := range w.sentOf(dhcpv4.MessageTypeDiscover) {
				if !w.leased[m.ClientHWAddr.String()].IsValid() {
					t.Errorf("%s has asked for a lease that it does not need", m.HostName())
				}
			}
		})
	}
}

func TestSharersHaveOneLease(t *testing.T) {
	w := newWorld(t, "dhcp")
	for _, name := range []string{"a", "b", "c"} {
		w.apply(name, config.SharingAnnotation, "key")
	}
	w.after(soon, "a=10.0.0.100 b=10.0.0.100 c=10.0.0.100")
	w.serverHas(1)
	w.remove("a")
	w.after(time.Hour, "b=10.0.0.100 c=10.0.0.100")
	w.apply("a")
	w.after(soon, "a=10.0.0.101 b=10.0.0.100 c=10.0.0.100")
	w.serverHas(2)
}

func TestSharersWaitForTheLeaseOfTheFirst(t *testing.T) {
	for _, pool := range []string{"dhcp", "dhcp:max=1"} {
		w := newWorld(t, pool)
		w.down = true
		w.apply("a", config.SharingAnnotation, "key")
		w.apply("b", config.SharingAnnotation, "key")
		if w.after(time.Minute, "a=NoDHCPOffer b=NoDHCPOffer"); len(w.cfg.Leases) != 1 {
			t.Fatalf("they ask for %+v", w.cfg.Leases)
		}
		w.down, w.reserved[w.cfg.Leases[0].MAC] = false, netip.MustParseAddr("10.0.0.7")
		w.after(2*time.Minute, "a=10.0.0.7 b=10.0.0.7")
	}
}

func TestAPinIsAskedOfTheServer(t *testing.T) {
	w := leased(t)
	w.apply("web", config.AddressesAnnotation, "10.0.0.150")
	w.apply("far", config.AddressesAnnotation, "10.9.9.9")
	w.after(5*time.Minute, "far=LeaseRefused web=10.0.0.150")
	w.serverHas(1)
	w.apply("web", config.AddressesAnnotation, "10.9.9.8")
	if w.after(5*time.Minute, "far=LeaseRefused web=10.0.0.150!RequestIgnored"); len(w.released) > 1 {
		t.Errorf("a request that the server refuses cost web its lease: %v", w.released)
	}
}

func TestRepliesThatAreIgnored(t *testing.T) {
	server := func(ip ...byte) dhcpv4.Modifier { return dhcpv4.WithOption(dhcpv4.OptServerIdentifier(ip)) }
	for name, change := range map[string]dhcpv4.Modifier{
		"":                   func(*dhcpv4.DHCPv4) {},
		"another exchange":   func(m *dhcpv4.DHCPv4) { m.TransactionID[0]++ },
		"another client":     dhcpv4.WithHwAddr([]byte{2, 0, 0, 0, 0, 9}),
		"another server":     server(10, 0, 0, 2),
		"no server":          dhcpv4.WithoutOption(dhcpv4.OptionServerIdentifier),
		"no lease time":      dhcpv4.WithoutOption(dhcpv4.OptionIPAddressLeaseTime),
		"a one-second lease": dhcpv4.WithLeaseTime(1),
		"no address":         dhcpv4.WithYourIP([]byte{0, 0, 0, 0}),
		"a request":          func(m *dhcpv4.DHCPv4) { m.OpCode = dhcpv4.OpcodeBootRequest },
	} {
		now := time.Unix(1e9, 0)
		c := newClient(Lease{MAC: "02:00:00:00:00:01"}, now, rand.New(rand.NewPCG(1, 0)))
		reply := func(kind dhcpv4.MessageType, change dhcpv4.Modifier) {
			c.tick(now)
			m, _ := dhcpv4.NewReplyFromRequest(c.out[len(c.out)-1].Message, dhcpv4.WithMessageType(kind),
				dhcpv4.WithYourIP([]byte{10, 0, 0, 9}), dhcpv4.WithLeaseTime(1<<32-1), server(10, 0, 0, 1), change)
			c.receive(m, now)
		}
		reply(dhcpv4.MessageTypeOffer, func(*dhcpv4.DHCPv4) {})
		reply(dhcpv4.MessageTypeAck, change)
		if c.lease.Address.IsValid() != (name == "") {
			t.Errorf("%q: the lease is %+v", name, c.lease)
		}
	}
}

func TestAnyNodeThatReachesTheServerGetsANewLease(t *testing.T) {
	w := newWorld(t, "dhcp")
	w.cutOff = "a"
	w.apply("web")
	w.after(20*time.Second, "web=10.0.0.100")
	sent := len(w.sent)
	if w.after(16*time.Minute, "web=10.0.0.100"); len(w.sent) != sent+3 {
		t.Errorf("three renewals took %d messages", len(w.sent)-sent)
	}
}

func TestSpeakersStopAnsweringWithNoController(t *testing.T) {
	for name, c := range map[string]struct {
		fault        func(*world)
		before, when time.Duration
	}{
		"the lease runs out": {func(w *world) { w.down = true }, 9*time.Minute + 45*time.Second, soon},
		"the server moves it": {
			func(w *world) { w.reserved[w.cfg.Leases[0].MAC] = netip.MustParseAddr("10.0.0.7") },
			4 * time.Minute, time.Minute,
		},
	} {
		for _, pool := range []string{"dhcp", "auto"} {
			w := newWorld(t, pool)
			w.server = newServer("10.0.0.1", "10.0.0.240-10.0.0.249")
			w.apply("web")
			w.after(soon, "web=10.0.0.240")
			w.allocator = nil
			c.fault(w)
			w.run(c.before)
			early := fmt.Sprint(w.ended)
			w.run(c.when)
			if late := fmt.Sprint(w.ended); early != "map[a:[] b:[]]" || late != "map[a:[10.0.0.240] b:[10.0.0.240]]" {
				t.Errorf("%s, %s: ended are %s, and then %s", pool, name, early, late)
			}
			w.startController()
			if w.run(soon); len(w.released) != 1 || w.released[0].Reason != ipam.LeaseEnded {
				t.Errorf("%s, %s: released %v", pool, name, w.released)
			}
		}
	}
}

func TestAControllerThatIsBackFirstWaitsForTheRenewals(t *testing.T) {
	w := leased(t)
	w.allocator, w.noAPI = nil, true
	w.run(time.Hour)
	w.startController()
	w.run(soon)
	w.noAPI = false
	if w.after(soon, "web=10.0.0.100"); len(w.released) > 0 {
		t.Errorf("released %v", w.released)
	}
}

func TestNoTwoLeasesHaveOneHostName(t *testing.T) {
	long := strings.Repeat("x", 63)
	c := Cluster{Config: &config.Config{}, Held: func(netip.Addr) bool { return false }}
	names := func(now int64, requests ...Lease) (names []string) {
		c.Config.Leases = Resolve(c, "id", requests, time.Unix(now, 0))
		for _, lease := range c.Config.Leases {
			if len(validation.IsDNS1123Label(lease.HostName)) > 0 || slices.Contains(names, lease.HostName) {
				t.Errorf("%q is invalid, or among %q", lease.HostName, names)
			}
			names = append(names, lease.HostName)
		}
		return names
	}
	first := names(1, Lease{Namespace: "shop-prod", Service: "web"}, Lease{Namespace: "prod", Service: "web-shop"},
		Lease{Namespace: "default", Service: "web-shop-prod"},
		Lease{Namespace: "a", Service: long}, Lease{Namespace: "b", Service: long})
	if first[0] != "web-shop-prod" || first[3] != long {
		t.Errorf("the first to ask did not get the plain names: %q", first)
	}
	if rest := names(2, c.Config.Leases[1:]...); !slices.Equal(rest, first[1:]) {
		t.Errorf("when the first had gone the others were renamed to %q", rest)
	}
	names(3, c.Config.Leases[2], Lease{Namespace: "a", Service: long})
	if moved := names(4, c.Config.Leases[1]); moved[0] != long {
		t.Errorf("a Service that moved to another lease is now %q", moved)
	}
}

// TestStoredLeasesKeepTheirIdentity reads a state as release 0.2.0 wrote it.
func TestStoredLeasesKeepTheirIdentity(t *testing.T) {
	w := leased(t)
	const state = `{"dhcpLeases":[{"namespace":"default","service":"web","pool":"p0","mac":"02:01:02:03:04:05",` +
		`"created":"2030-01-01T00:00:00Z","address":"10.0.0.100","server":"10.0.0.1",` +
		`"granted":"2030-01-01T00:00:01.5Z","expires":"2030-01-01T00:10:01Z"}]}`
	var err error
	if w.input.Memory, err = config.DecodeMemory(map[string]string{"format": "1", "state.json": state}); err != nil {
		t.Fatal(err)
	}
	w.leased = map[string]netip.Addr{"02:01:02:03:04:05": netip.MustParseAddr("10.0.0.100")}
	w.nodes["a"].Speaker.DHCPLeases, w.sent, w.cutOff = nil, nil, "a"
	w.startSpeaker("a")
	w.startController()
	w.after(30*time.Minute, "web=10.0.0.100")
	w.remove("web")
	w.after(soon, "")
	w.serverHas(0)
	for _, m := range w.sent {
		id := fmt.Sprintf("%x", m.GetOneOption(dhcpv4.OptionClientIdentifier))
		if id != "ff0203040500030001020102030405" {
			t.Fatalf("%s has the client identifier %s", m.MessageType(), id)
		}
	}
}
