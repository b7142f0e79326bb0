package bgp

import (
	"slices"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/bgp/bfd"
)

func TestStoppingWithdrawsUnlessARestartIsGraceful(t *testing.T) {
	withdraws, keeps := []string{"cease", "BFD closed"}, []string{"BFD parked for 2m0s", "drop"}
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

func TestAnUpgradeWithdrawsFromARouterThatCannotKeepRoutes(t *testing.T) {
	withSession(t, peerWithBFD(), func(f *fixture) {
		f.upgraded, f.noRestart = true, true
		f.start()
		f.establish()
		f.calls = nil
		f.stop()
		f.expectCalls("cease", "BFD closed")
	})
}

func TestAnUpgradeAsksForTheLongRestartTime(t *testing.T) {
	withEstablished(t, externalPeer(), func(f *fixture) {
		f.upgraded = true
		f.stop()
		if f.expectCalls("drop", "dial"); f.session.config.RestartTime != longRestartTime {
			f.t.Fatalf("it dials with %+v", f.session.config)
		}
		f.establish()
		f.wait(routerReadTime - time.Millisecond)
		f.expectCalls("announce 10.77.8.1/32 via 10.77.0.11")
		f.wait(reopenStep)
		f.expectCalls("drop")
	})
}

func TestAnUpgradeParksBFDAgainOnceItIsBack(t *testing.T) {
	withEstablished(t, peerWithBFD(), func(f *fixture) {
		f.bfdReports(bfd.Status{State: bfd.Up})
		f.upgraded = true
		f.stop()
		f.establish()
		f.wait(2 * routerReadTime)
		f.calls = nil
		if f.bfdReports(bfd.Status{State: bfd.Up}); !slices.Contains(f.calls, "BFD parked for 2m0s") {
			f.t.Fatalf("the loop's calls are %q", f.calls)
		}
	})
}

func TestAnUpgradeGivesUpOnARouterThatDoesNotAnswerAgain(t *testing.T) {
	withEstablished(t, externalPeer(), func(f *fixture) {
		f.upgraded = true
		f.stop()
		f.wait(reopenTime)
		f.expectCalls("drop", "dial", "drop")
	})
}
