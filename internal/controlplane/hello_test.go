package controlplane

import (
	"fmt"
	"math"
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"github.com/fairlead-lb/fairlead/internal/controlplane/report"
	"github.com/fairlead-lb/fairlead/internal/view"
)

var apiAddress = netip.MustParseAddr("10.77.0.40")

func helloOf(name string, number byte) hello {
	return hello{
		Address: apiAddress, Name: name, Running: true, Server: report.Ready, MACs: []view.MAC{{2, 5: number}},
		Own: netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 77, 0, number}), 24),
	}
}

// hearAtBirch parses a datagram from cedar's MAC.
func hearAtBirch(datagram []byte) (hello, error) {
	return parseHello(datagram, view.MAC{2, 5: 12}, apiAddress, helloOf("birch", 11).Own)
}

func manyClients(count int) (clients []netip.AddrPort) {
	for port := range count {
		clients = append(clients, netip.AddrPortFrom(netip.MustParseAddr("10.77.0.100"), uint16(30000+port)))
	}
	return clients
}

// Members of two releases meet in every upgrade.
const releasedHello = `{"fairlead":"10.77.0.40","name":"cedar","macs":[[2,0,0,0,0,12]],"own":"10.77.0.12/24",` +
	`"challenge":7,"response":9,"running":true,"server":"Ready","holding":true,"clients":["10.77.0.100:30000"]}`

func TestHelloKeepsItsFormat(t *testing.T) {
	want := helloOf("cedar", 12)
	want.Challenge, want.Response, want.Holding, want.Clients = 7, 9, true, manyClients(1)
	if datagram := want.encode(); string(datagram) != releasedHello {
		t.Errorf("the hello is %s", datagram)
	}
	later := strings.Replace(releasedHello, "{", `{"added":1,`, 1)
	if got, err := hearAtBirch([]byte(later)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestHellosThatAreIgnored(t *testing.T) {
	for what, change := range map[string][2]string{
		"another cluster's":           {"10.77.0.40", "10.77.0.41"},
		"in another host's name":      {"0,12]]", "0,13]]"},
		"with a broadcast MAC":        {"[[", "[[255,255,255,255,255,255],["},
		"with no MAC":                 {"[[2,0,0,0,0,12]]", "[]"},
		"from off the subnet":         {"10.77.0.12/", "10.78.0.12/"},
		"from the receiver's address": {"10.77.0.12/", "10.77.0.11/"},
		"from the address itself":     {"10.77.0.12/", "10.77.0.40/"},
		"with a line in its name":     {"cedar", `cedar\nlevel=ERROR`},
		"with an unknown health":      {"Ready", "Best"},
		"with a global link-local":    {"{", `{"linkLocal":"fd77::12",`},
		"cut short":                   {"]}", ""},
		"too long":                    {"{", "{" + strings.Repeat(" ", longestHello)},
	} {
		if h, err := hearAtBirch([]byte(strings.Replace(releasedHello, change[0], change[1], 1))); err == nil {
			t.Errorf("a hello %s is taken: %+v", what, h)
		}
	}
}

func withSecret(secret byte) *challenger { return &challenger{secret: [32]byte{secret}} }

func TestHelloCountsOnlyWithTheChallengeForItsIdentity(t *testing.T) {
	atBirch, atCedar, birch, cedar := withSecret(1), withSecret(2), helloOf("birch", 11), helloOf("cedar", 12)
	challenge := atBirch.reply(birch, cedar)
	response := atCedar.reply(cedar, challenge)
	if atBirch.proves(cedar) || atCedar.proves(challenge) {
		t.Error("a broadcast counts, or the reply to one")
	}
	if !atBirch.proves(response) || !atCedar.proves(atBirch.reply(birch, response)) {
		t.Error("the exchange does not end with both hellos counting")
	}
	if withSecret(3).proves(response) {
		t.Error("a hello counts at another process than the one that it was sent to")
	}
	for what, change := range map[string]func(*hello){
		"name":    func(h *hello) { h.Name = "elm" },
		"address": func(h *hello) { h.Own = helloOf("elm", 13).Own },
		"MAC":     func(h *hello) { h.MACs = append(helloOf("elm", 13).MACs, h.MACs...) },
	} {
		forged := response
		if change(&forged); atBirch.proves(forged) {
			t.Errorf("a member's response serves for another %s", what)
		}
	}
	if atBirch.ticks += ticksPerChallenge; !atBirch.proves(response) {
		t.Error("a hello that was under way when the challenge changed does not count")
	}
	if atBirch.ticks += ticksPerChallenge; atBirch.proves(response) {
		t.Error("a response that a listener has overheard counts for good")
	}
}

func TestEveryClientIsListedInTurnAndNewOnesFirst(t *testing.T) {
	var own ownClients
	var heard clientSet
	all := manyClients(maxClients)
	own.setAll(all[1:])
	own.addFresh(all[0])
	for i := range maxClients / 35 {
		sent := helloOf("cedar", 12)
		sent.Clients, _ = own.next(sent)
		datagram := new(challenger).reply(sent, hello{MACs: sent.MACs, Challenge: math.MaxUint64}).encode()
		h, err := hearAtBirch(datagram)
		if err != nil || (i == 0 && h.Clients[0] != all[0]) {
			t.Fatalf("hello %d is %s: %v", i, datagram, err)
		}
		heard.add(h.Clients)
	}
	if got := heard.take(); len(got) != len(all) {
		t.Errorf("%d of %d clients were heard of", len(got), len(all))
	}
}

func TestFloodOfClientsTakesBoundedMemory(t *testing.T) {
	var own ownClients
	var heard clientSet
	for i := range 10 * maxClients {
		client := netip.MustParseAddrPort(fmt.Sprintf("10.1.%d.1:%d", i/1000, 1000+i%1000))
		own.addFresh(client)
		heard.add([]netip.AddrPort{client})
	}
	if kept := len(heard.take()); kept > 2*(maxClients+1) || len(own.fresh) > maxClients {
		t.Errorf("%d and %d are kept", kept, len(own.fresh))
	}
}

func FuzzHello(f *testing.F) {
	f.Add([]byte(releasedHello))
	f.Fuzz(func(t *testing.T, datagram []byte) {
		h, err := hearAtBirch(datagram)
		if err != nil {
			return
		}
		if withSecret(1).proves(h) {
			t.Fatalf("%q counts, although its sender has had no challenge", datagram)
		}
		r := newRoster(helloOf("birch", 11))
		if m := r.admit(h); m != nil {
			r.hear(m, h)
			m.link("eth0")
			r.tick()
		}
		if _, err := report.Parse(report.Encode(r.report())); err != nil {
			t.Fatalf("%q leads to a report that speakers refuse: %v", datagram, err)
		}
	})
}
