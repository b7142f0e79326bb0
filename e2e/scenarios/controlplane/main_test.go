// These scenarios test fairlead control-plane, which holds the API server's own address. Each story is written once,
// and runs on stubs or on real API servers, in either family, with any number of members.
package controlplane_test

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"testing"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func TestMain(m *testing.M) {
	// Without its own health check, a watch of client-go on a dead connection ends only if Fairlead resets it.
	os.Setenv("HTTP2_READ_IDLE_TIMEOUT_SECONDS", "0")
	lab.Main(m, "keepalived", "ufw", "firewalld")
}

// haproxyPort is the one that clients of HAProxy are used to.
const serverPort, haproxyPort = 6443, 8443

var ipv4, ipv6 = netip.MustParseAddr("10.77.0.40"), netip.MustParseAddr("fd77::40")

// A story starts and ends with the plane at rest.
type story struct {
	name string
	run  func(*plane, *testing.T)
}

var (
	// These hold for one member too.
	withoutMove = []story{
		{"clients everywhere are served, and other ports reach the holder", (*plane).serve},
		{"no server is ready", (*plane).loseQuorum},
		{"the members are upgraded in turn, killed and frozen", (*plane).restartMembers},
	}
	failures = []story{
		{"the holder is powered off", (*plane).powerOff},
		{"its server is killed", (*plane).killServer},
		{"its server is frozen", (*plane).freezeServer},
		{"a partition heals", (*plane).partition},
		{"the rules are flushed", (*plane).flush},
	}
	neighbours = []story{
		{"an address that another host has is left to it", (*plane).leaveToStranger},
		{"keepalived is replaced", (*plane).replaceKeepalived},
		{"a second cluster, of one member, minds its own address", (*plane).shareLAN},
		{"malformed and forged hellos change nothing", (*plane).hearForgeries},
	}
	readiness = []story{
		{"a URL of the user's says whether a server is ready", (*plane).askHealthURL},
		{"anonymous access is off, and only a token shows that a server is not ready", (*plane).refuseAnonymous},
	}
	besideSpeakers = []story{
		{"a pool never gives the address out", (*plane).withhold},
		{"status and doctor show the members", (*plane).show},
		{"the holder's server is stopped", (*plane).stopServer},
	}
	kubeVIP = []story{{"a program that acts as kube-vip does is replaced", (*plane).replaceKubeVIP}}
	// hellosLost must come last.
	hellosLost = []story{{"with every hello lost there is still one holder", (*plane).loseHellos}}
)

func TestTwoMembersOnIPv6(t *testing.T) {
	t.Parallel()
	newStubLab(t, netip.AddrPortFrom(ipv6, haproxyPort), 2).tell(t, withoutMove, failures, kubeVIP)
}

func TestBesideOtherHostsAndPrograms(t *testing.T) {
	t.Parallel()
	newStubLab(t, netip.AddrPortFrom(ipv4, serverPort), 3).tell(t, neighbours, readiness, hellosLost)
}

func TestRealAPIServers(t *testing.T) {
	t.Parallel()
	p := newRealLab(t, netip.AddrPortFrom(ipv4, serverPort))
	// The first is as kubeadm's, and the others as k3s's.
	for _, node := range p.nodes[1:] {
		p.servers[node].RefuseAnonymous()
	}
	p.flags = []string{"--token-file=" + p.tokenFile}
	p.tell(t, besideSpeakers, withoutMove, failures)
}

func TestSlowEveryStoryWithRealAPIServers(t *testing.T) {
	for _, api := range []netip.AddrPort{netip.AddrPortFrom(ipv4, haproxyPort), netip.AddrPortFrom(ipv6, serverPort)} {
		t.Run(family(api), func(t *testing.T) {
			t.Parallel()
			newRealLab(t, api).tell(t, besideSpeakers, withoutMove, failures, neighbours, kubeVIP, readiness)
		})
	}
}

// TestSlowEveryStoryWithRealAPIServers has three members.
func TestSlowEveryStoryWithOneTwoAndFiveMembers(t *testing.T) {
	for _, api := range []netip.AddrPort{netip.AddrPortFrom(ipv4, serverPort), netip.AddrPortFrom(ipv6, haproxyPort)} {
		t.Run("1 on "+family(api), func(t *testing.T) {
			t.Parallel()
			newStubLab(t, api, 1).tell(t, withoutMove, neighbours, kubeVIP)
		})
		for _, members := range []int{2, 5} {
			t.Run(fmt.Sprint(members, " on ", family(api)), func(t *testing.T) {
				t.Parallel()
				newStubLab(t, api, members).tell(t, withoutMove, failures, neighbours, kubeVIP, readiness, hellosLost)
			})
		}
	}
}

func family(api netip.AddrPort) string {
	if api.Addr().Is4() {
		return "IPv4"
	}
	return "IPv6"
}

// tell builds the control plane, and runs the stories. Real servers have client-go watches that go on through all.
func (p *plane) tell(t *testing.T, stories ...[]story) {
	// Watches outlast the story in which they are opened.
	p.ctx = t.Context()
	p.Story(t, "the first member holds the address before any server exists", p.bootstrap)
	for _, s := range slices.Concat(stories...) {
		p.Story(t, s.name, func(t *testing.T) {
			s.run(p, t)
			p.watchesGoOn(t)
		})
	}
}
