package bgp

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/bgp/bfd"
	"github.com/fairlead-lb/fairlead/internal/bgp/gobgp"
	"github.com/fairlead-lb/fairlead/internal/config"
)

func peerWithBFD() config.Peer {
	p := externalPeer()
	p.BFD = &config.BFDProfile{TransmitInterval: 300 * time.Millisecond}
	return p
}

// A router that has kept a restarting speaker's routes drops those that the new session does not start with.
func TestSessionDialsOnlyOnceItHasItsRoutes(t *testing.T) {
	withSession(t, externalPeer(), func(f *fixture) {
		f.addRoute("10.77.8.1/32", plainAd)
		f.addRoute("fd77:8::1/128", plainAd)
		f.start()
		f.expectCalls("reset as 10.77.0.11", "announce 10.77.8.1/32 via 10.77.0.11", "dial")
	})
}

func TestSessionSendsOnlyRoutesThatDiffer(t *testing.T) {
	withEstablished(t, externalPeer(), func(f *fixture) {
		same, tagged := &config.BGPAdvertisement{}, &config.BGPAdvertisement{Communities: []uint32{7}}
		f.addRoute("10.77.8.1/32", same)
		f.removeRoute("10.77.8.1/32", plainAd)
		f.expectCalls()
		f.addRoute("10.77.8.1/32", tagged)
		f.removeRoute("10.77.8.1/32", same)
		f.expectCalls("announce 10.77.8.1/32 via 10.77.0.11")
		f.removeRoute("10.77.8.1/32", tagged)
		f.expectCalls("withdraw 10.77.8.1/32")
	})
}

func TestRejectedRouteIsReportedUntilItIsGone(t *testing.T) {
	withEstablished(t, externalPeer(), func(f *fixture) {
		f.engine.announceErr = errors.New("too many communities")
		f.addRoute("10.77.8.2/32", plainAd)
		if r := f.expectReport(gobgp.Established, ""); r.Message != "too many communities" || r.PrefixesSent != 1 {
			f.t.Fatalf("the report is %+v", r)
		}
		f.removeRoute("10.77.8.2/32", plainAd)
		if r := f.expectReport(gobgp.Established, ""); r.Message != "" {
			f.t.Fatalf("the report is %+v", r)
		}
	})
}

func TestOnlyChangesToTheConnectionRestartTheSession(t *testing.T) {
	restart := []string{"disconnect", "dial"}
	for name, test := range map[string]struct {
		edit func(*peerConfig)
		want []string
	}{
		"the same ASN, as localASN": {func(c *peerConfig) { c.settings.MyASN, c.settings.LocalASN = 1, 64601 }, nil},
		"a cordon":                  {func(c *peerConfig) { c.cordoned = true }, nil},
		"a BFD profile": {
			func(c *peerConfig) { c.settings.BFD = peerWithBFD().BFD }, []string{"BFD every 300ms"},
		},
		"the password":  {func(c *peerConfig) { c.settings.Password = "sesame" }, restart},
		"the hold time": {func(c *peerConfig) { c.settings.HoldTime = time.Hour }, restart},
		"the router ID": {
			func(c *peerConfig) { c.settings.RouterID = ip("10.9.9.9") },
			[]string{"disconnect", "reset as 10.9.9.9", "announce 10.77.8.1/32 via 10.77.0.11", "dial"},
		},
		"becoming a duplicate": {func(c *peerConfig) { c.duplicateOf = "other" }, []string{"disconnect"}},
	} {
		t.Run(name, func(t *testing.T) {
			withEstablished(t, externalPeer(), func(f *fixture) {
				f.configure(test.edit)
				f.expectCalls(test.want...)
			})
		})
	}
}

func TestStoppingWithdrawsUnlessARestartIsGraceful(t *testing.T) {
	withdraws, keeps := []string{"disconnect", "BFD closed"}, []string{"BFD parked for 2m0s"}
	for name, test := range map[string]struct {
		graceful bool
		edit     func(*peerConfig)
		want     []string
	}{
		"no graceful restart":  {false, func(*peerConfig) {}, withdraws},
		"graceful restart":     {true, func(*peerConfig) {}, keeps},
		"the node is cordoned": {true, func(c *peerConfig) { c.cordoned = true }, withdraws},
		"the peer is removed":  {true, func(c *peerConfig) { c.removed = true }, withdraws},
	} {
		t.Run(name, func(t *testing.T) {
			settings := peerWithBFD()
			settings.GracefulRestart = test.graceful
			withEstablished(t, settings, func(f *fixture) {
				f.configure(test.edit)
				f.stop()
				f.expectCalls(test.want...)
			})
		})
	}
}

func TestLostSessionIsRedialledAtOnceAndRemembersWhy(t *testing.T) {
	withEstablished(t, externalPeer(), func(f *fixture) {
		f.engineFails(gobgp.Failure{Message: "the router left", WasEstablished: true})
		f.expectCalls("disconnect", "dial")
		if r := f.peer.lastReport(); len(r.Families) != 0 || f.peer.lastStats().drops != 1 {
			f.t.Fatalf("the report is %+v, and the statistics are %+v", r, f.peer.lastStats())
		}
		f.establish()
		f.expectReport(gobgp.Established, "the router left")
	})
}

func TestEveryRejectionIsRetriedAtOnceWhileTheRouterMayHoldAnEarlierSession(t *testing.T) {
	withSession(t, externalPeer(), func(f *fixture) {
		f.start()
		f.calls = nil
		for range 3 {
			f.engineFails(gobgp.Failure{Message: "rejected"})
			f.expectCalls("disconnect", "dial")
		}
	})
}

func TestOnlyANewFailureIsRetriedAtOnce(t *testing.T) {
	withSession(t, externalPeer(), func(f *fixture) {
		f.start()
		f.wait(takeOverTime)
		f.calls = nil
		f.engineFails(gobgp.Failure{Message: "rejected"})
		f.expectCalls("disconnect", "dial")
		f.engineFails(gobgp.Failure{Message: "rejected"})
		f.expectReport(gobgp.Idle, "rejected")
		f.expectCalls()
		f.establish()
		f.expectReport(gobgp.Established, "")
	})
}

func TestEngineThatGaveUpIsRedialledAfterADelay(t *testing.T) {
	withSession(t, externalPeer(), func(f *fixture) {
		f.start()
		f.calls, f.engine.dialled = nil, false
		f.engineFails(gobgp.Failure{Message: "wrong ASN"})
		f.wait(redialDelay - time.Millisecond)
		f.expectCalls()
		f.wait(pathIntervalDown)
		f.expectCalls("dial")
	})
}

func TestUnansweredDialIsExplainedFromTheNodesTables(t *testing.T) {
	routed := onLink
	routed.gateway = ip("10.77.0.5")
	for want, paths := range map[string]fakePaths{
		"timed out":                             {path: onLink},
		"no host on the link answers":           {path: onLink, noNeighbour: true},
		"is off-link, behind gateway 10.77.0.5": {path: routed},
	} {
		withSession(t, externalPeer(), func(f *fixture) {
			paths.f = f
			f.paths = paths
			f.start()
			f.engineFails(gobgp.Failure{Message: "timed out", Unanswered: true})
			f.expectReport(gobgp.Idle, want)
		})
	}
}

func TestSessionWaitsForAPath(t *testing.T) {
	withSession(t, externalPeer(), func(f *fixture) {
		f.paths.err = errors.New("no route")
		f.start()
		f.expectReport(gobgp.Idle, "no route")
		f.expectCalls()
		f.paths.err = nil
		f.wait(pathIntervalDown)
		f.expectCalls("reset as 10.77.0.11", "dial")
	})
}

func TestEstablishedSessionEndsOnlyWithItsAddress(t *testing.T) {
	withEstablished(t, externalPeer(), func(f *fixture) {
		f.paths.err = errors.New("no route")
		f.wait(pathIntervalUp)
		f.expectCalls()
		f.paths.err = fmt.Errorf("10.77.0.11 %w", errNoSuchAddress)
		f.wait(pathIntervalUp)
		f.expectCalls("disconnect")
		f.expectReport(gobgp.Idle, "not a usable address")
	})
}

func TestNextHopFollowsTheNodesAddressWithoutARestart(t *testing.T) {
	settings := externalPeer()
	settings.DualStack = true
	withEstablished(t, settings, func(f *fixture) {
		f.addRoute("fd77:8::1/128", plainAd)
		f.paths.path.ipv6 = ip("fd77::99")
		f.wait(pathIntervalUp)
		f.expectCalls("announce fd77:8::1/128 via fd77::11", "announce fd77:8::1/128 via fd77::99")
	})
}

func TestOnlyAChangeOfFamiliesIsReportedAtOnce(t *testing.T) {
	withSession(t, externalPeer(), func(f *fixture) {
		f.start()
		f.establish()
		f.addRoute("10.77.8.1/32", plainAd)
		if r := f.peer.lastReport(); fmt.Sprint(r.Families) != "[IPv4]" || r.PrefixesSent != 0 {
			f.t.Fatalf("at first the report is %+v", r)
		}
		<-f.peer.reported
		if r := f.expectReport(gobgp.Established, ""); r.PrefixesSent != 1 || len(f.peer.reported) == 0 {
			f.t.Fatalf("later the report is %+v, and the speaker was woken %d times", r, len(f.peer.reported))
		}
		<-f.peer.reported
		if f.wait(time.Hour); len(f.peer.reported) != 0 {
			f.t.Fatal("an idle session woke the speaker")
		}
	})
}

func TestWhenBFDStarts(t *testing.T) {
	for name, test := range map[string]struct {
		happen func(*fixture)
		delay  time.Duration
	}{
		"BGP is established": {(*fixture).establish, bfdDelayEstablished},
		"BGP is rejected":    {func(f *fixture) { f.engineFails(gobgp.Failure{Message: "no"}) }, bfdDelayRejected},
		"BGP hangs": {
			func(f *fixture) { f.engineReports(gobgp.Status{State: gobgp.OpenConfirm}) }, bfdDelayRejected,
		},
	} {
		t.Run(name, func(t *testing.T) {
			withSession(t, peerWithBFD(), func(f *fixture) {
				f.start()
				f.engineFails(gobgp.Failure{Unanswered: true})
				f.wait(time.Minute)
				f.expectCalls("BFD dormant", "reset as 10.77.0.11", "dial")
				test.happen(f)
				f.calls = nil
				f.wait(test.delay - time.Millisecond)
				f.expectCalls()
				f.wait(time.Millisecond)
				f.expectCalls("BFD every 300ms")
			})
		})
	}
}

func TestOnlyABFDFailureEndsTheSession(t *testing.T) {
	withEstablished(t, peerWithBFD(), func(f *fixture) {
		f.bfdReports(bfd.Status{State: bfd.Up})
		// This is how the router's AdminDown shows.
		f.bfdReports(bfd.Status{State: bfd.Down})
		f.expectCalls()
		f.bfdReports(bfd.Status{State: bfd.Down, Failures: 1})
		f.expectCalls("disconnect", "BFD closed", "dial")
		f.expectReport(gobgp.Idle, "BFD lost contact")
	})
}

func TestBFDIsRetriedWhileBGPRuns(t *testing.T) {
	withSession(t, peerWithBFD(), func(f *fixture) {
		f.bfdOpenErr = errors.New("the port is taken")
		f.start()
		f.establish()
		r := f.expectReport(gobgp.Established, "")
		if r.BFD != "Unavailable" || !strings.Contains(r.BFDMessage, "port") {
			f.t.Fatalf("the report is %+v", r)
		}
		f.calls, f.bfdOpenErr = nil, nil
		f.wait(bfdRetryDelay)
		f.expectCalls("BFD every 300ms")
	})
}
