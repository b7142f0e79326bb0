package bgp_test

import (
	"net"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func TestBGPThroughFailures(t *testing.T) {
	withEachRouter(t, func(t *testing.T, kind lab.RouterKind) {
		r := newRoutedLab(t, kind)
		r.startRouter()
		r.Story(t, "BFD timers change while it is up", r.bfdTimersChange)
		r.Story(t, "turning graceful restart on withdraws nothing", func(t *testing.T) {
			r.editsPeer(t, `"holdTime": "12s", "enableGracefulRestart": true`, 12, len(r.Nodes))
		})
		r.Story(t, "a graceful restart with BFD withdraws nothing", func(t *testing.T) {
			kept := r.restartsGracefully(t, lab.PatientBFDMillis*time.Millisecond+time.Second/2)
			// The routes must also outlast the return to the profile's timers.
			r.router.WaitBFD(r.birch.IPv4, lab.PatientBFDMillis)
			kept()
		})
		r.Story(t, "new timers under graceful restart withdraw nothing", func(t *testing.T) {
			r.editsPeer(t, `"holdTime": "90s"`, 90, len(r.Nodes))
		})
		r.Story(t, "a cordoned node withdraws its routes at SIGTERM, with BFD", r.cordonThenStop)
		r.Story(t, "BFD going down ends the session", r.bfdEndsSession)
		r.Story(t, "BFD withdraws a dead node's routes", r.bfdWithdraws)
		r.Story(t, "sessions return after the router restarts", r.routerRestarts)
		r.Story(t, "a graceful restart without BFD withdraws nothing", func(t *testing.T) {
			r.replacePeer(", enableGracefulRestart: true")
			r.restartsGracefully(t, 0)()
		})
		r.Story(t, "a cordoned node withdraws its routes at SIGTERM, without BFD", r.cordonThenStop)
		r.Story(t, "BGP comes up though BFD's port is taken", r.bfdPortTaken)
		r.Story(t, "with no field set, a shutdown withdraws the routes, and a slow upgrade does not", r.upgrade)
		r.Story(t, "nodes take turns for any other edit", func(t *testing.T) {
			r.editsPeer(t, `"holdTime": "21s", "dualStackAddressFamily": false`, 21, 1)
		})
		r.Story(t, "routes stay without the API server, and go at SIGTERM", r.withoutAPIServer)
	})
}

func (r *routedLab) bfdTimersChange(t *testing.T) {
	r.router.WaitBFD(r.birch.IPv4, lab.PatientBFDMillis)
	kept := keepsSessions(t, r.router)
	r.Apply(lab.BGPObject("BFDProfile", "quick",
		"transmitInterval: 900, receiveInterval: 2000, detectMultiplier: 5, echoMode: true"))
	r.router.WaitBFD(r.birch.IPv4, 4500)
	r.birch.WaitBFD("router", "Up", "echoMode is not in use")
	r.Apply(lab.BGPObject("BFDProfile", "quick", lab.PatientBFD))
	r.router.WaitBFD(r.birch.IPv4, lab.PatientBFDMillis)
	kept()
}

func (r *routedLab) restartsGracefully(t *testing.T, absence time.Duration) (kept func()) {
	connections := r.Client.Dial(r.web)
	log := r.router.LogRoutes(r.web.Addresses()...)
	if code := r.birch.Speaker.Stop(); code != 0 {
		t.Fatalf("the speaker exited with %d", code)
	}
	// The router drops this route only once the new speaker has sent its whole table, which marks the restart's end.
	r.local.SetEndpoints(lab.Ready(r.cedar))
	r.Holds(absence, "the routes to stay", func() error {
		return r.router.Reaches(r.local.Addresses(), r.Nodes...)
	})
	r.birch.Speaker.Start()
	r.router.WaitReaches(r.local, r.cedar)
	r.router.WaitReaches(r.web, r.Nodes...)
	r.local.SetEndpoints(lab.Ready(r.birch), lab.Ready(r.cedar))
	r.router.WaitReaches(r.local, r.Nodes...)
	return func() {
		connections.MustEcho()
		for _, change := range log.Changes() {
			if len(change.NextHops) != len(r.Nodes) {
				t.Fatalf("a route was withdrawn: %v", log.Changes())
			}
		}
	}
}

// upgrade stops a speaker whose DaemonSet has changed: as its node's shutdown would, and as the rollout does.
func (r *routedLab) upgrade(t *testing.T) {
	r.Kubectl("-n", r.Namespace, "run", "birch", "--image=none",
		`--overrides={"spec": {"nodeName": "birch", "serviceAccountName": "speaker"}}`)
	awaitRollout := func() {
		r.birch.Speaker.Start("--pod-name=birch")
		r.router.WaitReaches(r.web, r.Nodes...)
		r.router.WaitBFD(r.birch.IPv4, lab.PatientBFDMillis)
		r.Kubectl("-n", r.Namespace, "rollout", "restart", "daemonset/speaker")
	}
	shutDown := func() {
		r.birch.Speaker.Stop()
		// The router would keep them for 9 s at least.
		r.WaitUpTo(7*time.Second, "the routes to go", func() error {
			return r.router.Reaches(r.web.Addresses(), r.cedar)
		})
	}
	shutDown()
	awaitRollout()
	shutDown()
	awaitRollout()

	r.Kubectl("-n", r.Namespace, "delete", "pod", "birch", "--wait=false")
	// This outlasts the 9 s for which the router waits for a speaker that has crashed.
	kept := r.restartsGracefully(t, 11*time.Second)
	r.router.WaitBFD(r.birch.IPv4, lab.PatientBFDMillis)
	kept()
}

// editsPeer changes the BGPPeer's spec, and checks that the router never has fewer than so many next hops meanwhile.
func (r *routedLab) editsPeer(t *testing.T, spec string, holdSeconds, leastHops int) {
	ipv4 := r.web.Addresses()[:1]
	routed := func() error { return r.router.Reaches(ipv4, r.Nodes...) }
	r.Wait("the routes", routed)
	// FRR changes an IPv6 route's next hops by deleting the route and adding it again, so only IPv4 shows a true gap.
	log := r.router.LogRoutes(ipv4...)
	r.Kubectl("-n", r.Namespace, "patch", "bgppeer", "router", "--type=merge", "-p", `{"spec": {`+spec+`}}`)
	for _, node := range r.Nodes {
		r.router.WaitNeighbor(node.IPv4, lab.Neighbor{RouterID: node.IPv4, HoldSeconds: holdSeconds})
	}
	for _, node := range r.Nodes {
		r.router.WaitBFD(node.IPv4, lab.PatientBFDMillis)
	}
	r.Wait("the routes", routed)
	for _, change := range log.Changes() {
		if len(change.NextHops) < leastHops {
			t.Fatalf("the routes changed: %v", log.Changes())
		}
	}
}

func (r *routedLab) cordonThenStop(t *testing.T) {
	addresses := r.web.Addresses()
	kept := keepsSessions(t, r.router)
	// With a sound node beside it, the cordon alone would withdraw them.
	r.cedar.SetCondition("Ready", "False")
	defer r.cedar.SetCondition("Ready", "True")
	r.Kubectl("cordon", r.birch.Name)
	r.Holds(2*time.Second, "the routes to stay", func() error { return r.router.Reaches(addresses, r.Nodes...) })
	kept()
	r.birch.Speaker.Stop()
	// A graceful restart would keep them for two minutes.
	r.WaitUpTo(30*time.Second, "the routes to go", func() error { return r.router.Reaches(addresses, r.cedar) })
	r.Kubectl("uncordon", r.birch.Name)
	r.birch.Speaker.Start()
	r.router.WaitReaches(r.web, r.Nodes...)
}

func (r *routedLab) bfdEndsSession(t *testing.T) {
	r.birch.WaitBFD("router", "Up", "")
	earlier := len(r.birch.Speaker.Log())
	// With the router's Cease lost too, only the speaker's own BFD can end the session before the hold time does.
	undo := r.LAN.Drop("ip saddr 10.77.0.1 ip daddr 10.77.0.11")
	r.birch.WaitPeer("router", "down", func(p v1alpha1.Peer) bool {
		return p.State != v1alpha1.PeerEstablished && p.BFD == "Down"
	})
	if log := r.birch.Speaker.Log()[earlier:]; !strings.Contains(log, "BFD lost contact") {
		t.Fatalf("the session ended for another cause:\n%s", log)
	}
	undo()
	r.birch.WaitPeer("router", "back, with the cause", func(p v1alpha1.Peer) bool {
		return p.BFD == "Up" && strings.Contains(p.LastError, "BFD")
	})
	r.router.WaitReaches(r.web, r.Nodes...)
}

func (r *routedLab) bfdWithdraws(*testing.T) {
	r.router.WaitBFD(r.cedar.IPv4, lab.PatientBFDMillis)
	addresses := r.web.Addresses()
	r.cedar.PowerOff()
	// Without BFD it would take the hold time, which is a minute longer than this.
	r.WaitUpTo(30*time.Second, "the routes to go", func() error { return r.router.Reaches(addresses, r.birch) })
	r.Client.Fetch(r.web)
	r.cedar.PowerOn()
	r.router.WaitReaches(r.web, r.Nodes...)
}

func (r *routedLab) routerRestarts(*testing.T) {
	r.router.Crash()
	r.web.WaitCondition("refused the connection")
	r.startRouter()
	r.web.WaitReady()
	r.Client.Fetch(r.web)
}

// replacePeer deletes the BGPPeer, which loses its routes, graceful restart or not, and creates it anew.
func (r *routedLab) replacePeer(spec string) {
	r.Kubectl("-n", r.Namespace, "delete", "bgppeer", "router")
	r.router.WaitReaches(r.web)
	r.Apply(lab.BGPObject("BGPPeer", "router",
		"myASN: 64601, peerASN: 64600, peerAddress: 10.77.0.1, dualStackAddressFamily: true"+spec))
	r.router.WaitReaches(r.web, r.Nodes...)
	r.router.WaitReaches(r.local, r.Nodes...)
}

func (r *routedLab) bfdPortTaken(t *testing.T) {
	var other *net.UDPConn
	if err := r.birch.Do(func() (err error) {
		other, err = net.ListenUDP("udp4", &net.UDPAddr{Port: 3784})
		return err
	}); err != nil {
		t.Fatal(err)
	}
	defer other.Close()
	r.replacePeer(", bfdProfile: quick")
	r.birch.WaitBFD("router", "Unavailable", "UDP port 3784 on 10.77.0.11 is taken")
	other.Close()
	r.birch.WaitBFD("router", "Up", "")
}

func (r *routedLab) withoutAPIServer(t *testing.T) {
	// Without BFD, nothing but the speaker's own Cease can withdraw the routes.
	r.replacePeer("")
	addresses := r.web.Addresses()
	kept := keepsSessions(t, r.router)
	r.API.Stop()
	r.Holds(3*time.Second, "the routes to stay", func() error { return r.router.Reaches(addresses, r.Nodes...) })
	r.Client.Fetch(r.web)
	kept()
	r.birch.Speaker.Stop()
	r.WaitUpTo(30*time.Second, "the routes to go", func() error { return r.router.Reaches(addresses, r.cedar) })
}
