package soak

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

type fault struct {
	name string
	// begin returns once the fault has been felt.
	begin func(*soak) (undo func())
	// harmless is true if it gives no cause to move an address or to reset a BGP session.
	harmless bool
	// prompt is true if changes reach the nodes as fast as ever meanwhile, so that every Ready Service must be
	// reachable throughout, and not only the anchors.
	prompt bool
	// revokes is true if the API server may deny a role meanwhile.
	revokes bool
}

func (f fault) String() string { return fmt.Sprintf("%q", f.name) }

func faults() []fault {
	return []fault{
		{name: "only changes", begin: (*soak).letChurnRun, harmless: true, prompt: true},
		{name: "controller killed", begin: (*soak).killController, harmless: true},
		{name: "speaker killed", begin: (*soak).killSpeaker},
		{name: "leader frozen", begin: (*soak).freezeLeader, harmless: true},
		{name: "API server restarted", begin: (*soak).stopAPIServer, harmless: true},
		{name: "etcd restarted", begin: (*soak).stopEtcd, harmless: true},
		{name: "watches expired", begin: (*soak).expireWatches, harmless: true},
		{name: "writes refused", begin: (*soak).refuseWrites, harmless: true},
		{name: "writes throttled", begin: (*soak).throttleWrites, harmless: true},
		{name: "writes conflicting", begin: (*soak).contestWrites, harmless: true},
		{name: "RBAC revoked", begin: (*soak).revokeRBAC, harmless: true, revokes: true},
		{name: "CRDs deleted", begin: (*soak).deleteCRDs, harmless: true},
		{name: "link flapping", begin: (*soak).flapLink},
		{name: "malformed frames", begin: (*soak).flood, harmless: true, prompt: true},
		{name: "kube-proxy restarted", begin: (*soak).restartKubeProxy, harmless: true},
		{name: "frames lost", begin: (*soak).loseFrames, harmless: true},
		{name: "speakers upgraded", begin: (*soak).upgradeSpeakers},
		{name: "move: the router hashes anew", begin: (*soak).rehash, prompt: true},
		{name: "move: through every node", begin: (*soak).moveAround, prompt: true},
		{name: "move: cordon and rebalance", begin: (*soak).drainOwner, prompt: true},
		{name: "move: owner stalled", begin: (*soak).stallOwner},
		{name: "dark: Kubernetes stopped", begin: (*soak).stopKubernetes},
		{name: "dark: Kubernetes stopped, and the node refuses", begin: (*soak).refuseWithoutKubernetes},
		{name: "dark: kube-proxy lost", begin: (*soak).loseKubeProxy},
		{name: "dark: kube-proxy lost, for UDP", begin: (*soak).loseKubeProxyForUDP},
		{name: "dark: firewall drops IP", begin: (*soak).dropIP},
		{name: "dark: ruleset flushed", begin: (*soak).flushRuleset},
		{name: "dark: forwarding off", begin: (*soak).stopForwarding},
		{name: "dark: overlay lost", begin: (*soak).loseOverlay},
		{name: "dark: one Service without rules", begin: (*soak).skipServiceInFirstSync},
		{name: "dark: a boot without kube-proxy", begin: (*soak).bootWithoutKubeProxy},
		{name: "policy: Kubernetes stopped", begin: (*soak).stopKubernetesUnderPolicy},
		{name: "policy: speaker upgraded", begin: (*soak).upgradeUnderPolicy},
		{name: "node: powered off", begin: (*soak).powerOff},
		{name: "node: a Local Service's only one isolated", begin: (*soak).isolateOnlyNode},
		{name: "node: rp_filter on a bare link", begin: (*soak).filterOnBareLink},
		{name: "node: cut off from the API server", begin: (*soak).cutOffFromAPI},
		{name: "node: no broadcasts", begin: (*soak).dropBroadcasts},
		{name: "node: one kind forbidden", begin: (*soak).forbidOneKind},
		{name: "node: dead behind an ARP cache", begin: (*soak).dieBehindARPCache},
		{name: "node: dead with a Service on its own address", begin: (*soak).dieWithOwnAddress},
		{name: "every node boots without kube-proxy", begin: (*soak).bootAllWithoutKubeProxy},
	}
}

// letChurnRun is no fault. It gives the traffic check time to judge the Services that keep changing.
func (s *soak) letChurnRun() (undo func()) {
	s.pause(unreachableSamples * sampleInterval)
	return func() {}
}

// leads reads from a controller's log whether it takes itself for the leader.
func (r *role) leads() bool {
	log := r.Log()
	return strings.LastIndex(log, "msg=leading") > max(strings.LastIndex(log, `msg="no longer leading"`),
		strings.LastIndex(log, `msg="starting the`))
}

// leader waits until one controller leads.
func (s *soak) leader() (leader, standby *role) {
	s.wait("one controller to lead", func() error {
		if leader, standby = s.controllers[0], s.controllers[1]; standby.leads() {
			leader, standby = standby, leader
		}
		if !leader.leads() || standby.leads() {
			return errors.New("none does, or both")
		}
		return nil
	})
	return leader, standby
}

// killableSpeaker is never the first, so that whatever a speaker leaks has the whole run to add up.
func (s *soak) killableSpeaker() *role { return s.speakers[1+s.random.IntN(len(s.speakers)-1)] }

func (s *soak) kill(r *role) {
	if !r.Running() {
		s.t.Fatalf("%s has exited", r.name)
	}
	s.journal.note("killing %s", r.name)
	r.Kill()
}

func (s *soak) revive(r *role) {
	if !r.Running() {
		s.journal.note("starting %s", r.name)
		r.start()
	}
}

// killTwice kills a role at work, and again while it starts.
func (s *soak) killTwice(r *role) (undo func()) {
	s.kill(r)
	s.revive(r)
	s.pause(s.between(0, 1500*time.Millisecond))
	s.kill(r)
	s.down = r
	return func() {
		s.down = nil
		s.revive(r)
	}
}

func (s *soak) killController() (undo func()) {
	leader, _ := s.leader()
	return s.killTwice(leader)
}

func (s *soak) killSpeaker() (undo func()) { return s.killTwice(s.killableSpeaker()) }

// killMeanwhile has a role start afresh in the middle of another fault, and reports whether that is harmless.
func (s *soak) killMeanwhile() (harmless bool) {
	victim := s.killableSpeaker()
	if s.random.IntN(2) == 0 {
		victim = s.controllers[s.random.IntN(len(s.controllers))]
	}
	if victim == s.down {
		return true
	}
	s.kill(victim)
	s.revive(victim)
	return slices.Contains(s.controllers, victim)
}

func (s *soak) freezeLeader() (undo func()) {
	leader, standby := s.leader()
	s.journal.note("freezing %s", leader.name)
	leader.Freeze()
	s.wait(standby.name+" to take over", func() error {
		if !standby.leads() {
			return errors.New("it stands by")
		}
		return nil
	})
	s.journal.note("%s leads", standby.name)
	s.down = leader
	return func() {
		s.down = nil
		leader.Thaw()
		s.leader()
	}
}

// flapLink takes a node off the LAN and back a few times, in three ways, and leaves it off.
func (s *soak) flapLink() (undo func()) {
	node := s.Nodes[s.random.IntN(len(s.Nodes))]
	s.expose(node)
	for _, way := range s.random.Perm(3) {
		switch way {
		case 0:
			s.journal.note("pulling the cable of %s for a moment", node.Name)
			node.PullCable()
			s.pause(s.between(0, time.Second))
			node.PlugCable()
		case 1:
			s.journal.note("blocking the port of %s for a moment", node.Name)
			unblock := node.Block()
			s.pause(s.between(0, time.Second))
			unblock()
		case 2:
			s.journal.note("making the interface of %s afresh", node.Name)
			node.Recreate()
			node.AddRoutes()
		}
		s.pause(s.between(0, time.Second))
	}
	s.journal.note("pulling the cable of %s", node.Name)
	node.PullCable()
	return node.PlugCable
}
