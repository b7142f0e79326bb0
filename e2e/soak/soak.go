// Package soak puts a lab through one fault after another while Services, pools and endpoints keep changing, and checks
// from outside that nothing is lost.
//
// Three checks run throughout: statusCheck follows every Service's status, wireCheck asks the LAN and the router about
// every address, and trafficCheck connects to every Ready Service. After each fault the churn pauses until the API, the
// wire and the router agree, so that a later change cannot hide what the fault broke.
//
// The seed fixes the faults, their details and the order of the changes. It cannot fix how they fall in time.
package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// Options say what to run.
type Options struct {
	Seed uint64
	// Duration is how long new faults begin, in random order and with roles killed in the middle of some. With none,
	// each fault comes once, alone.
	Duration time.Duration
	// Only, if set, leaves out the faults whose names do not match this regular expression.
	Only string
	// Binary, if set, is the fairlead to run.
	Binary string
	// Logs, if set, is a folder for the whole journal and the roles' logs.
	Logs string
}

// soak belongs to the story's goroutine.
type soak struct {
	*lab.Lab
	Options
	t       lab.T
	random  *rand.Rand
	journal *journal

	router          *lab.Router
	controllers     []*role
	speakers        []*role
	churn           *churn
	wireCheck       *wireCheck
	trafficCheck    *trafficCheck
	levels          levels
	anchors         []*anchor
	anchorAddresses []netip.Addr
	onLayer2, byBGP tally
	// exposed are the open connections that the present fault may break.
	exposed lab.Flows
	// bareLAN is made by the first fault that needs it.
	bareLAN *lab.LAN
	// down is the role that the present fault keeps dead or frozen, if any.
	down *role
	// owners says who answered for the anchors when the cluster last settled.
	owners []string
	// revocations are the periods in which the roles may be denied a request.
	revocations [][2]time.Time
}

// role is a controller or a speaker, with its own way to the API server.
type role struct {
	*lab.Role
	name        string
	metricsPort uint16
	proxy       *proxy
}

// firstMetricsPort is the default. The controllers share a host, so the second takes the next.
const firstMetricsPort = 7472

func (s *soak) addRole(name string, r *lab.Role, metricsPort uint16) *role {
	return &role{Role: r, name: name, metricsPort: metricsPort, proxy: s.putBehindProxy(r)}
}

func (r *role) start() { r.Start(fmt.Sprintf("--port=%d", r.metricsPort)) }

// Run soaks a lab of its own, and fails t if an invariant breaks.
func Run(t lab.T, options Options) {
	only, err := regexp.Compile(options.Only)
	if err != nil {
		t.Fatalf("the pattern for the faults' names: %v", err)
	}
	chosen := slices.DeleteFunc(faults(), func(f fault) bool { return !only.MatchString(f.name) })
	if len(chosen) == 0 || options.Duration < 0 {
		t.Fatalf("nothing to do for %v with the faults named %q; the faults are %v",
			options.Duration, options.Only, faults())
	}
	t.Logf("seed %d", options.Seed)
	// The denials are checked here, where it is known when to expect them.
	settings := []lab.Option{lab.K3s(), lab.NoRoles(), lab.ExpectDenials()}
	if options.Binary != "" {
		settings = append(settings, lab.Binary(options.Binary))
	}
	s := &soak{Lab: lab.New(t, settings...), Options: options, t: t, random: rand.New(rand.NewPCG(options.Seed, 1)),
		journal: newJournal(), exposed: lab.Flows{}}
	t.Cleanup(s.report)
	s.start()

	count := 0
	for end := time.Now().Add(s.Duration); count == 0 || time.Now().Before(end); {
		if s.Duration > 0 {
			s.random.Shuffle(len(chosen), func(i, j int) { chosen[i], chosen[j] = chosen[j], chosen[i] })
		}
		for _, f := range chosen {
			if s.Duration == 0 || count == 0 || time.Now().Before(end) {
				s.inflict(f)
				count++
			}
		}
	}
	s.checkDenials()
	t.Logf("%d faults and %d changes; %s", count, s.churn.made.Load(), s.wireCheck.summary())
	t.Logf("%s", s.trafficCheck.summary())
	t.Logf("open connections on layer 2 %v; by BGP they %v", s.onLayer2, s.byBGP)
	t.Logf("%s", s.levels.summary())
}

func (s *soak) start() {
	s.router = s.Gateway.AddRouter(lab.BIRD)
	s.router.Start(lab.ECMPConfigWithBFD(s.Nodes...))
	s.controllers = []*role{
		s.addRole("controller-a", s.Controller, firstMetricsPort),
		s.addRole("controller-b", s.AddController("second controller"), firstMetricsPort+1),
	}
	for _, node := range s.Nodes {
		s.speakers = append(s.speakers, s.addRole(node.Name, node.Speaker, firstMetricsPort))
	}
	statuses := newStatusCheck(s.Kube, s.journal)
	s.trafficCheck = newTrafficCheck(s.Lab, s.journal, statuses.all)
	s.Apply(standingConfig)
	s.addAnchors()
	s.churn = newChurn(s.Lab, s.journal, rand.New(rand.NewPCG(s.Seed, 2)))
	s.wait("the first Services and pools", s.churn.populate)
	for _, r := range s.roles() {
		r.start()
	}
	s.wireCheck = newWireCheck(s.Lab, s.journal)

	ctx, cancel := context.WithCancel(context.Background())
	var tasks sync.WaitGroup
	s.t.Cleanup(func() {
		cancel()
		tasks.Wait()
	})
	for _, task := range []func(context.Context){statuses.run, s.wireCheck.run, s.trafficCheck.run, s.churn.run} {
		tasks.Go(func() { task(ctx) })
	}
	s.settle()
	for _, a := range s.anchors {
		a.connections = s.Client.Dial(a.Service)
	}
}

func (s *soak) roles() []*role { return slices.Concat(s.controllers, s.speakers) }

// inflict takes one fault from its start to the cluster's rest.
func (s *soak) inflict(f fault) {
	began := time.Now()
	s.journal.begin(f.name)
	owners, sessions := s.owners, s.router.Connections()
	s.churn.resume()
	s.pause(s.between(0, time.Second))

	if !f.prompt {
		s.trafficCheck.limitTo(isAnchor)
	}
	undo := f.begin(s)
	if s.Duration > 0 && s.random.IntN(3) == 0 {
		if f.prompt {
			s.trafficCheck.limitTo(isAnchor)
		}
		f.harmless = s.killMeanwhile() && f.harmless
	}
	s.pause(s.between(time.Second, s.longestFault()))
	// Changes that go on can race with the recovery, but can also cover up a write that it lost.
	if s.choice(2) == 0 {
		s.churn.pause()
	}
	s.journal.note("undoing the fault")
	undo()
	s.pause(s.between(0, time.Second))
	s.settle()

	if f.harmless && !slices.Equal(s.owners, owners) {
		s.t.Fatalf("addresses moved without cause: %v became %v", owners, s.owners)
	}
	if now := s.router.Connections(); f.harmless && !slices.Equal(now, sessions) {
		s.t.Fatalf("a BGP session was reset without cause: the router had %v, and has %v", sessions, now)
	}
	s.checkConnections(f)
	if f.revokes {
		s.revocations = append(s.revocations, [2]time.Time{began, time.Now()})
	}
	s.t.Logf("%s: survived, in %.0f s", f.name, time.Since(began).Seconds())
}

// longestFault lets a quarter of a timed run's faults outlast every Lease.
func (s *soak) longestFault() time.Duration {
	if s.Duration > 0 && s.random.IntN(4) == 0 {
		return 30 * time.Second
	}
	return 3 * time.Second
}

// quieten waits, with the churn paused, until the API, the wire and the router agree.
func (s *soak) quieten() {
	s.churn.pause()
	s.wait("the cluster to settle", s.settled)
}

// settle also wants every Service reachable from now on, and nothing leaked.
func (s *soak) settle() {
	s.quieten()
	s.trafficCheck.limitTo(anyService)
	s.wait("the roles' goroutines, sockets and memory to be back at their level", s.levelled)
	for _, r := range s.roles() {
		if _, rest, raced := strings.Cut(r.Log(), "WARNING: DATA RACE"); raced {
			report, _, _ := strings.Cut(rest, "\n==================")
			s.t.Fatalf("%s has a data race:%s", r.name, report)
		}
	}
	s.journal.note("settled")
}

func (s *soak) between(least, most time.Duration) time.Duration {
	return least + time.Duration(s.random.Int64N(int64(most-least)))
}

// wait is Lab.Wait, cut short by a broken invariant.
func (s *soak) wait(what string, check func() error) {
	s.Wait(what, func() error {
		err := check()
		s.mustHold()
		return err
	})
}

// pause lets a fault last.
func (s *soak) pause(period time.Duration) {
	select {
	case <-time.After(period):
	case <-s.journal.broken:
	}
	s.mustHold()
}

func (s *soak) mustHold() {
	if err := s.journal.violation(); err != nil {
		s.t.Fatalf("%v", err)
	}
}

func (s *soak) must(err error) {
	if err != nil {
		s.t.Fatalf("%v", err)
	}
}

// checkDenials does for this lab what the suite's audit does for the others.
func (s *soak) checkDenials() {
	for _, r := range s.API.Requests() {
		revoked := slices.ContainsFunc(s.revocations, func(p [2]time.Time) bool {
			return r.Time.After(p[0]) && r.Time.Before(p[1])
		})
		if r.Denied && !revoked {
			s.t.Fatalf("the API server denied a request while the shipped RBAC was in force: %+v", r)
		}
	}
}

func (s *soak) report() {
	if s.t.Failed() {
		s.t.Logf("what led up to the failure:\n%s", s.journal.digest())
		s.t.Logf("to try again: make soak SEED=%d DURATION=%v ONLY='%s'", s.Seed, s.Duration, s.Only)
	}
	if s.Logs == "" {
		return
	}
	save := func(name, text string) error {
		return os.WriteFile(filepath.Join(s.Logs, name+".log"), []byte(text), 0o644)
	}
	err := errors.Join(os.MkdirAll(s.Logs, 0o755), save("journal", s.journal.whole()))
	for _, r := range s.roles() {
		err = errors.Join(err, save(r.name, r.Log()))
	}
	if err != nil {
		s.must(fmt.Errorf("saving the logs: %w", err))
	}
	s.t.Logf("the journal and the roles' logs are in %s", s.Logs)
}
