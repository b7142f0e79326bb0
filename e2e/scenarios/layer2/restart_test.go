package layer2_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// waitStandIn waits until another node answers for each of the Service's addresses, with the owner's MAC.
func waitStandIn(l *lab.Lab, s *lab.Service, owner *lab.Node) {
	for _, addr := range s.Addresses() {
		l.Wait("a stand-in for "+addr.String(), func() error {
			answers := l.LAN.Ask(addr)
			if len(answers) == 0 || answers[0].From == owner.MAC || answers[0].At != owner.MAC {
				return fmt.Errorf("heard %v", answers)
			}
			return nil
		})
	}
}

func TestSpeakerOutagesBreakNoConnection(t *testing.T) {
	t.Parallel()
	// Seven seconds and a restart fit into the default Lease, but on a busy machine not by enough.
	l := lab.New(t, lab.SpeakerFlags("--lease-duration=60s"))
	l.Apply(lab.DefaultPool)
	web := l.Service("web")
	owner := l.Owner(web)
	speaker := owner.Speaker
	conn, wire := l.Client.Dial(web), l.LAN.Capture()

	away := func(period time.Duration, leave, comeBack func()) {
		l.WaitWatched(owner.NIC)
		l.WaitTested(owner)
		back := time.Now().Add(period)
		leave()
		waitStandIn(l, web, owner)
		// A client that has forgotten the address finds it again.
		l.Client.IP("neighbour flush dev eth0")
		l.Client.Fetch(web)
		l.Keeps(time.Until(back), web, owner)
		comeBack()
		speaker.WaitReady()
		waitOnlyAnswerFrom(l, l.LAN, web, owner.NIC)
		conn.MustEcho()
		wire.MustNotHaveMoved(web, owner)
	}

	l.Story(t, "the owner's speaker gets SIGTERM", func(t *testing.T) {
		away(lab.Settling, func() {
			if code := speaker.Stop(); code != 0 {
				t.Errorf("it exited with %d", code)
			}
		}, func() { speaker.Start() })
	})

	l.Story(t, "it is killed for 7 s", func(*testing.T) {
		away(7*time.Second, speaker.Kill, func() { speaker.Start() })
	})

	l.Story(t, "it is frozen for 7 s", func(*testing.T) {
		away(7*time.Second, speaker.Freeze, speaker.Thaw)
	})

	l.Story(t, "all speakers and the controller restart in turn", func(*testing.T) {
		for _, node := range l.Nodes {
			node.Speaker.Restart()
		}
		l.Controller.Restart()
		waitOnlyAnswerFrom(l, l.LAN, web, owner.NIC)
		conn.MustEcho()
		wire.MustNotHaveMoved(web, owner)
	})

	l.Story(t, "the node dies while another stands in for its speaker", func(*testing.T) {
		l.WaitWatched(owner.NIC)
		l.WaitTested(owner)
		speaker.Stop()
		waitStandIn(l, web, owner)
		wire := l.LAN.Capture()
		powerOff(l, web, owner, failoverLimit)
		wire.WaitFrame("an announcement", func(f lab.Frame) bool {
			return f.Kind == lab.Announcement && f.At != owner.MAC
		})
	})
}

func TestLeasesDecideWhatTheWireCannot(t *testing.T) {
	t.Parallel()
	l := lab.New(t, shortLeases)
	l.Apply(lab.DefaultPool)
	web := l.Service("web")

	l.Story(t, "while the API server is down no Lease expires, nor when it is back", func(*testing.T) {
		owner := l.Owner(web)
		conn, wire := l.Client.Dial(web), l.LAN.Capture()
		l.API.Stop()
		l.Keeps(2*shortLease, web, owner)
		l.API.Start()
		l.Keeps(shortLease+lab.Settling, web, owner)
		conn.MustEcho()
		wire.MustNotHaveMoved(web, owner)
		web.WaitReady()
	})

	l.Story(t, "an owner that alone has lost the API server yields when its Lease ends", func(*testing.T) {
		first := l.Owner(web)
		undo := l.LAN.Partition(lab.Hosts(first), []*lab.Host{l.Control})
		second := l.WaitOwner(web, first.Others()...)
		web.WaitEvent("nodeAssigned", "from node "+first.Name, "Lease ran out")
		l.Keeps(lab.Settling, web, second)
		undo()
		waitRecordedOwner(l, web, second, "eth0")
		// The next story needs a third speaker whose Lease is held.
		l.WaitWatched(second.NIC)
	})

	l.Story(t, "a speaker that got SIGTERM may stay away for longer than its Lease", func(*testing.T) {
		owner := l.Owner(web)
		conn, wire := l.Client.Dial(web), l.LAN.Capture()
		l.WaitTested(owner)
		owner.Speaker.Stop()
		l.Keeps(shortLease+lab.Settling, web, owner)
		owner.Speaker.Start()
		owner.Speaker.WaitReady()
		conn.MustEcho()
		wire.MustNotHaveMoved(web, owner)
	})

	l.Story(t, "the addresses leave a speaker that stays frozen, and do not go back", func(*testing.T) {
		first := l.Owner(web)
		first.Speaker.Freeze()
		second := l.WaitOwner(web, first.Others()...)
		conn := l.Client.Dial(web)
		first.Speaker.Thaw()
		l.WaitWatched(second.NIC)
		l.WaitOwner(web, second)
		conn.MustEcho()
	})

	l.Story(t, "the addresses leave a speaker that stays dead", func(*testing.T) {
		first := l.Owner(web)
		first.Speaker.Kill()
		second := l.WaitOwner(web, first.Others()...)
		waitRecordedOwner(l, web, second, "eth0")
		second.Speaker.WaitLog(web.Addresses()[0].String(), first.Name)
		l.Client.Fetch(web)
	})

	l.Story(t, "when every speaker is dead, the Service says so and no owner is on record", func(*testing.T) {
		for _, node := range l.Nodes {
			node.Speaker.Kill()
		}
		web.WaitCondition("NoSpeaker")
		waitNoL2Status(l, web)
	})
}

// The simulator counts the probes and claims that these flags lead to. A busy machine can only delay a claim, so the
// lab checks that the first does not come early.
func TestSpeakerFlags(t *testing.T) {
	t.Parallel()
	const interval, misses = 100 * time.Millisecond, 40
	l := lab.New(t, lab.Nodes(2), lab.LongLeases(), lab.SpeakerFlags("--stand-in=false",
		fmt.Sprint("--probe-interval=", interval), fmt.Sprint("--probe-misses=", misses)))
	l.Apply(lab.DefaultPool)
	web := l.Service("web")
	owner := testedOwner(l, web)
	other := owner.Others()[0]

	l.Story(t, "stand-in", func(*testing.T) {
		l.WaitTested(owner)
		owner.Speaker.Stop()
		wire := l.LAN.Capture()
		l.Holds(2*lab.Settling, "no answer", func() error {
			for _, addr := range web.Addresses() {
				if answers := l.LAN.Ask(addr); len(answers) > 0 {
					return fmt.Errorf("heard %v", answers)
				}
			}
			return nil
		})
		owner.Speaker.Start()
		l.WaitOwner(web, owner)
		wire.MustNotHaveMoved(web, owner)
	})

	l.Story(t, "probe-interval and probe-misses", func(t *testing.T) {
		l.WaitWatched(owner.NIC)
		wire, failedAt := l.LAN.Capture(), time.Now()
		owner.PowerOff()
		first := wire.WaitFrame("a claim", func(f lab.Frame) bool {
			return f.Kind == lab.Announcement && f.At == other.MAC
		})
		if waited := first.Time.Sub(failedAt); waited < misses*interval/2 {
			t.Errorf("the first claim came after %v", waited)
		}
	})
}
