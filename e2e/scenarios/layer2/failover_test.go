package layer2_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// shortLease keeps the stories that wait for one to expire short.
const shortLease = 6 * time.Second

// failoverLimit leaves a busy machine 5 s beyond the slowest failover by the wire, which is that of a node with no
// hand-over or no control. No client doubts its cache sooner.
const failoverLimit = 8 * time.Second

var shortLeases = lab.SpeakerFlags("--lease-duration=" + shortLease.String())

// A nodeFault hits the interface of a node that answers for an address.
type nodeFault struct {
	name      string
	secondLAN bool
	inflict   func(*lab.Node, *lab.NIC) (undo func())
}

func pullCable(_ *lab.Node, nic *lab.NIC) func() {
	nic.PullCable()
	return nic.PlugCable
}

var nodeFaults = []nodeFault{
	{name: "its cable is pulled", inflict: pullCable},
	{name: "its second cable is pulled, with the first up", secondLAN: true, inflict: pullCable},
	{name: "its port is blocked", inflict: func(_ *lab.Node, nic *lab.NIC) func() { return nic.Block() }},
	// Last, because a node cannot come back from this one while the API server is down.
	{name: "it is powered off", inflict: func(node *lab.Node, _ *lab.NIC) func() {
		node.PowerOff()
		return node.PowerOn
	}},
}

func TestAddressesLeaveAFailedNode(t *testing.T) {
	t.Parallel()
	for _, nodes := range []int{2, 3} {
		t.Run(fmt.Sprint(nodes, " nodes"), func(t *testing.T) {
			t.Parallel()
			l := lab.New(t, lab.Nodes(nodes), lab.SecondLAN(), lab.LongLeases())
			l.Apply(lab.DefaultPool + lab.L2Pool("second", "10.77.1.200/32, fd77:1::200/128"))
			web, second := l.Service("web"), l.Service("second", lab.FromPool("second"))
			l.Client.Fetch(web)
			l.Client.Fetch(second)
			target := func(fault nodeFault) (*lab.Service, *lab.LAN) {
				if fault.secondLAN {
					return second, l.SecondLAN
				}
				return web, l.LAN
			}

			for _, fault := range nodeFaults {
				l.Story(t, fault.name, func(t *testing.T) {
					s, lan := target(fault)
					from, to, undo := failOver(l, s, lan, fault)
					waitRecordedOwner(l, s, to, to.On(lan).Interface)
					s.WaitEvent("nodeAssigned", strconv.Quote(to.Name), from.Name)
					to.Speaker.WaitLog(s.Addresses()[0].String(), from.Name)
					comeBack(t, l, s, lan, to, undo)
				})
			}

			l.API.Stop()
			for i, fault := range nodeFaults {
				l.Story(t, fault.name+", with the API server down", func(t *testing.T) {
					s, lan := target(fault)
					if _, to, undo := failOver(l, s, lan, fault); i < len(nodeFaults)-1 {
						comeBack(t, l, s, lan, to, undo)
					}
				})
			}

			l.Story(t, "the record catches up when the API server is back", func(*testing.T) {
				owner := l.Owner(web)
				l.API.Start()
				waitRecordedOwner(l, web, owner, "eth0")
			})
		})
	}
}

// failOver inflicts a fault on a Service's owner, and waits until another node has taken over and the client's traffic
// follows.
func failOver(l *lab.Lab, s *lab.Service, lan *lab.LAN, fault nodeFault) (from, to *lab.Node, undo func()) {
	from = l.Owner(s)
	l.WaitWatched(from.On(lan))
	l.WaitProxied(s)
	meter := l.Client.MeterOutage(s)
	defer meter.Stop()
	wire := l.Client.On(lan).Capture()
	undo = fault.inflict(from, from.On(lan))
	to = l.WaitOwner(s, from.Others()...)
	// The client would find the new owner by itself in the end, but only after many seconds.
	for _, addr := range s.Addresses() {
		wire.WaitFrame("the client to hear an announcement of "+addr.String(), func(f lab.Frame) bool {
			return f.Kind == lab.Announcement && f.Address == addr && f.At == to.On(lan).MAC
		})
	}
	meter.MustRecoverWithin(failoverLimit)
	return from, to, undo
}

// comeBack undoes a fault, and checks that the node takes nothing back, not even for a moment.
func comeBack(t *testing.T, l *lab.Lab, s *lab.Service, lan *lab.LAN, owner *lab.Node, undo func()) {
	t.Helper()
	conn := l.Client.Dial(s)
	undo()
	l.WaitWatched(owner.On(lan))
	l.WaitOwner(s, owner)
	l.Keeps(time.Second, s, owner)
	conn.MustEcho()
}

func TestNothingMovesToANodeThatArrives(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(2), lab.LongLeases())
	l.Apply(lab.DefaultPool)
	owners := map[*lab.Service]*lab.Node{}
	for i := range 8 {
		owners[l.Service(fmt.Sprint("web", i),
			lab.Pinned(fmt.Sprint("10.77.0.20", i), fmt.Sprint("fd77::20", i)))] = nil
	}
	for s := range owners {
		owners[s] = l.Owner(s)
	}
	wire := l.LAN.Capture()
	newcomer := l.AddNode()
	var contested *lab.Service // by the hash, the newcomer's
	for s := range owners {
		if firstByHash(l.Nodes, s.Addresses()[0]) == newcomer {
			contested = s
		}
	}
	if contested == nil {
		t.Fatal("the hash gives the new node nothing, so this test would prove nothing")
	}
	conn := l.Client.Dial(contested)
	nothingMoved := func(*testing.T) {
		l.WaitWatched(owners[contested].NIC)
		l.Keeps(lab.Settling, contested, owners[contested])
		for s, owner := range owners {
			wire.MustNotHaveMoved(s, owner)
		}
		conn.MustEcho()
	}

	l.Story(t, "it joins", func(t *testing.T) {
		newcomer.Speaker.Start()
		newcomer.Speaker.WaitReady()
		nothingMoved(t)
	})

	l.Story(t, "it reboots", func(t *testing.T) {
		newcomer.PowerOff()
		newcomer.PowerOn()
		nothingMoved(t)
	})

	l.Story(t, "it flaps 20 times", func(t *testing.T) {
		// The pauses are the fault: from shorter than one probe to longer than a failover.
		for i := range 20 {
			undo := newcomer.PlugCable
			if i%2 == 0 {
				newcomer.PullCable()
			} else {
				undo = newcomer.Block()
			}
			time.Sleep(time.Duration(20+i*25) * time.Millisecond)
			undo()
			time.Sleep(time.Duration(20+i*7%20*15) * time.Millisecond)
		}
		nothingMoved(t)
	})

	l.Story(t, "unless it is in a better tier", func(*testing.T) {
		newcomer.PowerOff()
		l.Apply(lab.L2Advertisement("lan", preferring(newcomer)))
		l.Keeps(lab.Settling, contested, owners[contested])
		newcomer.PowerOn()
		for s := range owners {
			l.WaitOwner(s, newcomer)
		}
		l.Client.Fetch(contested)
	})

	testDeletedNodeKeepsItsConnections(t, l, contested)
}

func testAddressFollowsItsPod(t *testing.T, l *lab.Lab) {
	birch, cedar, elm := l.Nodes[0], l.Nodes[1], l.Nodes[2]
	web := l.Service("web", lab.Local(birch))
	l.WaitOwner(web, birch)
	addresses := web.Addresses()

	// moveTo asks without a pause until the node answers. No question is repeated, so one that is lost fails the story.
	moveTo := func(t *testing.T, node *lab.Node, endpoints ...lab.Endpoint) {
		wire := l.Gateway.Capture()
		web.SetEndpoints(endpoints...)
		deadline := time.Now().Add(lab.Patience)
		for i, moved := 0, 0; moved < len(addresses); i++ {
			addr, asked := addresses[i%len(addresses)], time.Now()
			wire.Send(l.Gateway.QuestionFrame(addr, lab.MAC{}))
			answer := wire.WaitFrame("an answer for "+addr.String(), func(f lab.Frame) bool {
				return f.Kind == lab.Answer && f.Address == addr && f.Time.After(asked)
			})
			if moved++; answer.At != node.MAC {
				moved = 0
			}
			if asked.After(deadline) {
				t.Fatalf("%s has not moved to %s", addr, node)
			}
		}
		l.WaitOwner(web, node)
		for _, page := range l.Client.Fetch(web) {
			if page.Backend != "pod-on-"+node.Name {
				t.Errorf("through %s came %q", page.Address, page.Text)
			}
		}
	}

	l.Story(t, "the pod moves", func(t *testing.T) {
		moveTo(t, cedar, lab.Ready(cedar))
		moveTo(t, elm, lab.Ready(elm))
	})

	l.Story(t, "a terminating pod keeps the address while no other is ready", func(*testing.T) {
		web.SetEndpoints(lab.Terminating(elm), lab.NotReady(birch))
		l.Keeps(lab.Settling, web, elm)
		l.Client.Fetch(web)
	})

	l.Story(t, "a ready pod beats a terminating one", func(t *testing.T) {
		moveTo(t, birch, lab.Terminating(elm), lab.Ready(birch))
	})

	l.Story(t, "a second ready pod takes nothing", func(*testing.T) {
		web.SetEndpoints(lab.Ready(birch), lab.Ready(cedar), lab.Ready(elm))
		l.Keeps(lab.Settling, web, birch)
	})

	l.Story(t, "when the owner dies, only a node with a pod takes over", func(*testing.T) {
		successor := firstByHash(birch.Others(), addresses[0]).Others()[1] // neither birch nor the hash's choice
		web.SetEndpoints(lab.Ready(birch), lab.Ready(successor))
		l.Keeps(lab.Settling, web, birch)
		l.WaitProxied(web)
		meter := l.Client.MeterOutage(web)
		birch.PowerOff()
		l.WaitOwner(web, successor)
		meter.MustRecoverWithin(failoverLimit)
		l.Client.Fetch(web)
	})
}

// powerOff powers off a Service's owner, and fails the story unless the client's traffic reaches another node within
// the limit. It returns that node.
func powerOff(l *lab.Lab, s *lab.Service, owner *lab.Node, limit time.Duration) *lab.Node {
	l.WaitProxied(s)
	meter := l.Client.MeterOutage(s)
	defer meter.Stop()
	owner.PowerOff()
	meter.MustRecoverWithin(limit)
	l.Client.Fetch(s)
	return l.WaitOwner(s, owner.Others()...)
}
