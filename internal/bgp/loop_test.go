package bgp

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/bgp/bfd"
	"github.com/fairlead-lb/fairlead/internal/bgp/session"
	"github.com/fairlead-lb/fairlead/internal/config"
)

func peerWithBFD() config.Peer {
	p := externalPeer()
	p.BFD = &config.BFDProfile{TransmitInterval: 300 * time.Millisecond}
	return p
}

func TestEachSessionIsDialledAtOnceAndGetsTheWholeTable(t *testing.T) {
	withSession(t, externalPeer(), func(f *fixture) {
		f.addRoute("10.77.8.1/32", plainAd)
		f.addRoute("fd77:8::1/128", plainAd)
		f.start()
		for range 2 {
			f.expectCalls("dial")
			f.establish()
			f.expectCalls("announce 10.77.8.1/32 via 10.77.0.11")
			f.wait(steadyTime)
			f.sessionFails(session.Failure{WasEstablished: true})
		}
	})
}

func TestChangesDoNotPileUpWithoutASession(t *testing.T) {
	withSession(t, externalPeer(), func(f *fixture) {
		f.start()
		f.addRoute("10.77.8.1/32", plainAd)
		f.removeRoute("10.77.8.1/32", plainAd)
		if dirty := f.peer.table.takeDirty(); len(dirty) > 0 {
			f.t.Fatalf("the table remembers %v", dirty)
		}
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
		wordy := &config.BGPAdvertisement{}
		for i := range uint32(1000) {
			wordy.Communities = append(wordy.Communities, i)
		}
		f.addRoute("10.77.8.2/32", wordy)
		r := f.expectReport(session.Established, "")
		if !strings.Contains(r.Message, "1000 communities of 10.77.8.2/32") || r.PrefixesSent != 1 {
			f.t.Fatalf("the report is %+v", r)
		}
		f.removeRoute("10.77.8.2/32", wordy)
		if r := f.expectReport(session.Established, ""); r.Message != "" {
			f.t.Fatalf("the report is %+v", r)
		}
	})
}

func TestOnlyChangesToTheConnectionRestartTheSession(t *testing.T) {
	restart := []string{"cease", "dial"}
	for name, test := range map[string]struct {
		edit func(*peerConfig)
		want []string
	}{
		"the same ASN, as localASN": {func(c *peerConfig) { c.settings.MyASN, c.settings.LocalASN = 1, 64601 }, nil},
		"a cordon":                  {func(c *peerConfig) { c.cordoned = true }, nil},
		"a BFD profile": {
			func(c *peerConfig) { c.settings.BFD = peerWithBFD().BFD }, []string{"BFD every 300ms"},
		},
		"the password":         {func(c *peerConfig) { c.settings.Password = "sesame" }, restart},
		"the hold time":        {func(c *peerConfig) { c.settings.HoldTime = time.Hour }, []string{"drop", "dial"}},
		"the router ID":        {func(c *peerConfig) { c.settings.RouterID = ip("10.9.9.9") }, restart},
		"the connect time":     {func(c *peerConfig) { c.settings.ConnectTime = time.Hour }, nil},
		"becoming a duplicate": {func(c *peerConfig) { c.duplicateOf = "other" }, []string{"cease"}},
	} {
		t.Run(name, func(t *testing.T) {
			withEstablished(t, externalPeer(), func(f *fixture) {
				f.configure(test.edit)
				f.expectCalls(test.want...)
			})
		})
	}
}

func TestNodesTakeTurnsToRestartForAnEdit(t *testing.T) {
	lengthen := func(c *peerConfig) { c.turn, c.settings.HoldTime = 2, time.Hour }
	for name, story := range map[string]func(*fixture){
		"it waits for its turn": func(f *fixture) {
			f.wait(2*turnTime - time.Millisecond)
			f.expectCalls()
			f.wait(time.Millisecond)
			f.expectCalls("drop", "dial")
		},
		"routes change meanwhile": func(f *fixture) {
			f.removeRoute("10.77.8.1/32", plainAd)
			f.expectCalls("withdraw 10.77.8.1/32")
		},
		"another edit starts the turns again": func(f *fixture) {
			f.wait(turnTime)
			f.configure(func(c *peerConfig) { c.settings.GracefulRestart = true })
			f.wait(2*turnTime - time.Millisecond)
			f.expectCalls()
			f.wait(time.Millisecond)
			f.expectCalls("drop", "dial")
		},
		"an edit that is undone restarts nothing": func(f *fixture) {
			f.configure(func(c *peerConfig) { c.settings = externalPeer() })
			f.wait(time.Hour)
			f.expectCalls()
		},
		"a session that fails has nothing to wait for": func(f *fixture) {
			f.sessionFails(session.Failure{WasEstablished: true})
			if f.expectCalls("dial"); f.session.config.HoldTime != time.Hour {
				f.t.Fatalf("it dials with %+v", f.session.config)
			}
		},
		"nor has a new password": func(f *fixture) {
			f.configure(func(c *peerConfig) { c.settings.Password = "sesame" })
			f.expectCalls("cease", "dial")
		},
	} {
		t.Run(name, func(t *testing.T) {
			withEstablished(t, externalPeer(), func(f *fixture) {
				f.configure(lengthen)
				story(f)
			})
		})
	}
}

func TestNewTimersAreAGracefulRestart(t *testing.T) {
	settings := peerWithBFD()
	settings.GracefulRestart = true
	withEstablished(t, settings, func(f *fixture) {
		f.configure(func(c *peerConfig) { c.settings.HoldTime = time.Hour })
		f.expectCalls("BFD parked for 2m0s", "drop", "BFD dormant", "dial")
		f.establish()
		f.wait(bfdDelayRestart - time.Millisecond)
		f.expectCalls("announce 10.77.8.1/32 via 10.77.0.11")
		f.wait(time.Millisecond)
		f.expectCalls("BFD every 300ms")
		// Routes that were left with the router would outlive a session that it may never accept again.
		f.configure(func(c *peerConfig) { c.settings.MyASN++ })
		f.expectCalls("cease", "BFD closed", "dial")
	})
}

func TestLostSessionIsRedialledAtOnceAndRemembersWhy(t *testing.T) {
	withEstablished(t, externalPeer(), func(f *fixture) {
		f.sessionFails(session.Failure{Message: "the router left", WasEstablished: true})
		f.expectCalls("dial")
		if r := f.peer.lastReport(); len(r.Families) != 0 || f.peer.lastStats().drops != 1 {
			f.t.Fatalf("the report is %+v, and the statistics are %+v", r, f.peer.lastStats())
		}
		f.establish()
		f.expectReport(session.Established, "the router left")
	})
}

func TestGapsBetweenAttempts(t *testing.T) {
	for name, test := range map[string]struct {
		failure     session.Failure
		connectTime time.Duration
		want        string
	}{
		"refused": {session.Failure{Message: "no"}, 0, "[50ms 100ms 200ms 400ms 800ms 1s]"},
		"rejected": {
			session.Failure{Cause: session.Notified, Message: "no"}, 0, "[50ms 100ms 200ms 400ms 800ms 1s 5s]",
		},
		"flapping": {session.Failure{WasEstablished: true}, 0, "[50ms 100ms 200ms 400ms 800ms 1s 5s]"},
		"with connectTime": {
			session.Failure{Cause: session.Notified, Message: "no"}, 6 * time.Second,
			"[50ms 100ms 200ms 400ms 800ms 1.6s 3.2s 6s]",
		},
	} {
		settings := externalPeer()
		settings.ConnectTime = test.connectTime
		withSession(t, settings, func(f *fixture) {
			f.start()
			var gaps []time.Duration
			for range 75 {
				gaps = append(gaps, f.gapAfter(test.failure))
			}
			if got := fmt.Sprint(slices.Compact(gaps)); got != test.want {
				f.t.Errorf("%s: the gaps are %s, want %s", name, got, test.want)
			}
		})
	}
}

func TestRoutersReasonOutlastsTheConnectionsThatItThenCloses(t *testing.T) {
	withEstablished(t, externalPeer(), func(f *fixture) {
		f.gapAfter(session.Failure{Cause: session.Notified, Message: "back at noon", WasEstablished: true})
		f.gapAfter(session.Failure{Message: "it closed the connection"})
		f.expectReport(session.Active, "back at noon. Since then, it closed the connection")
		f.gapAfter(session.Failure{Cause: session.Notified, Message: "wrong ASN"})
		if r := f.expectReport(session.Active, "wrong ASN"); r.LastError != "wrong ASN" {
			f.t.Fatalf("the report is %+v", r)
		}
	})
}

func TestEachProblemHasItsOwnFix(t *testing.T) {
	withSession(t, externalPeer(), func(f *fixture) {
		f.start()
		f.gapAfter(session.Failure{Cause: session.Notified, Message: `it says "down; sorry"`})
		f.gapAfter(session.Failure{Message: "it refuses; start it"})
		want := []v1alpha1.Note{
			{Reason: v1alpha1.PeerDown, Message: `it says "down; sorry"`},
			{Reason: v1alpha1.PeerDown, Message: "it refuses", Fix: "start it"},
		}
		if r := f.expectReport(session.Active, "it refuses"); !slices.Equal(r.Problems, want) {
			f.t.Fatalf("the problems are %+v", r.Problems)
		}
	})
}

func TestOnlyWhatNobodyChoseIsGivenUp(t *testing.T) {
	unset := externalPeer()
	unset.HoldTime, unset.FallbackHoldTime = 15*time.Second, 90*time.Second
	for want, settings := range map[time.Duration]config.Peer{90 * time.Second: unset, time.Minute: externalPeer()} {
		withSession(t, settings, func(f *fixture) {
			f.start()
			f.gapAfter(session.Failure{Cause: session.HoldTimeRefused})
			if c := f.session.config; c.HoldTime != want || c.Form != session.UsualOpen {
				f.t.Fatalf("it dials with %+v, want a hold time of %v", c, want)
			}
			f.gapAfter(session.Failure{Cause: session.Notified, TryForm: session.PlainOpen})
			if c := f.session.config; c.HoldTime != want || c.Form != session.PlainOpen {
				f.t.Fatalf("it dials with %+v, want no capabilities", c)
			}
		})
	}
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
			f.sessionFails(session.Failure{Message: "timed out", Cause: session.Unanswered})
			f.expectReport(session.Active, want)
		})
	}
}

func TestSessionWaitsForAPath(t *testing.T) {
	withSession(t, externalPeer(), func(f *fixture) {
		f.paths.err = errors.New("no route")
		f.start()
		f.expectReport(session.Idle, "no route")
		f.expectCalls()
		f.paths.err = nil
		f.wait(pathIntervalDown)
		f.expectCalls("dial")
	})
}

func TestEstablishedSessionEndsOnlyWithItsAddress(t *testing.T) {
	withEstablished(t, externalPeer(), func(f *fixture) {
		f.paths.err = errors.New("no route")
		f.wait(pathIntervalUp)
		f.expectCalls()
		f.paths.err = fmt.Errorf("10.77.0.11 %w", errNoSuchAddress)
		f.wait(pathIntervalUp)
		f.expectCalls("cease")
		f.expectReport(session.Idle, "not a usable address")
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
		if r := f.expectReport(session.Established, ""); r.PrefixesSent != 1 || len(f.peer.reported) == 0 {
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
		"BGP is rejected":    {func(f *fixture) { f.sessionFails(session.Failure{Message: "no"}) }, bfdDelayRejected},
		"BGP hangs": {
			func(f *fixture) { f.sessionReports(session.Status{State: session.OpenConfirm}) }, bfdDelayRejected,
		},
	} {
		t.Run(name, func(t *testing.T) {
			withSession(t, peerWithBFD(), func(f *fixture) {
				f.start()
				f.sessionFails(session.Failure{Cause: session.Unanswered})
				f.wait(time.Minute)
				f.expectCalls("BFD dormant", "dial", "dial")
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
		f.expectCalls("cease", "BFD closed", "dial")
		f.expectReport(session.Active, "BFD lost contact")
	})
}

func TestBFDIsRetriedWhileBGPRuns(t *testing.T) {
	withSession(t, peerWithBFD(), func(f *fixture) {
		f.bfdOpenErr = errors.New("the port is taken")
		f.start()
		f.wait(bfdDelayRestart)
		f.establish()
		r := f.expectReport(session.Established, "")
		if r.BFD != "Unavailable" || !strings.Contains(r.BFDMessage, "port") {
			f.t.Fatalf("the report is %+v", r)
		}
		f.calls, f.bfdOpenErr = nil, nil
		f.wait(bfdRetryDelay)
		f.expectCalls("BFD every 300ms")
	})
}
