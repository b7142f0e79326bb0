package ipam

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"go4.org/netipx"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// cluster stands in for the API server and the controller's loop: it stores Services, and writes what is decided.
type cluster struct {
	*Allocator
	setting Setting
	stored  map[string]Service
	// unwritten are the Services whose Assignment may differ from their status.
	unwritten map[string]bool
	// noSpeakers keeps next addresses from being checked.
	noSpeakers bool
	// clock counts writes, and time is what the Allocator is told.
	clock int
	time  time.Time
}

func newCluster(pools ...*config.Pool) *cluster {
	c := &cluster{Allocator: New(), stored: map[string]Service{}, unwritten: map[string]bool{}, time: time.Unix(1e9, 0)}
	c.setPools(pools...)
	return c
}

func (c *cluster) setPools(pools ...*config.Pool) {
	c.setting.Config = &config.Config{
		Pools: slices.SortedFunc(slices.Values(pools),
			func(a, b *config.Pool) int { return strings.Compare(a.Name, b.Name) }),
	}
	c.Configure(c.setting)
}

// apply creates a Service or replaces its spec, and decides nothing yet.
func (c *cluster) apply(services ...Service) {
	for _, s := range services {
		if old, exists := c.stored[s.Key.Name]; exists {
			s.Key, s.UID, s.Created = old.Key, old.UID, old.Created
			s.Addresses, s.Provisional, s.Joined, s.Pool = old.Addresses, old.Provisional, old.Joined, old.Pool
		} else {
			s.UID, s.Created = strconv.Itoa(c.clock), time.Unix(int64(c.clock), 0)
		}
		c.store(s)
	}
}

func (c *cluster) store(s Service) {
	c.clock++
	s.Version = strconv.Itoa(c.clock)
	c.stored[s.Key.Name] = s
	c.Observe(s)
}

func (c *cluster) remove(name string) {
	c.Forget(c.stored[name].Key)
	delete(c.stored, name)
	delete(c.unwritten, name)
}

func (c *cluster) decide() {
	c.Advance(c.time)
	for keys := c.Decide(); len(keys) > 0; keys = c.Decide() {
		for _, key := range keys {
			if c.unwritten[key.Name] = true; !c.noSpeakers {
				c.Checked(key, c.Assignment(key).Next)
			}
		}
	}
}

func (c *cluster) write(name string) {
	delete(c.unwritten, name)
	s, next := c.stored[name], c.of(name)
	if !s.Unmanaged &&
		(!slices.Equal(s.Addresses, next.Addresses) || !slices.Equal(s.Provisional, next.Provisional) ||
			!maps.Equal(s.Joined, next.Joined) || s.Pool != next.Pool) {
		s.Addresses, s.Provisional, s.Joined, s.Pool = next.Addresses, next.Provisional, next.Joined, next.Pool
		c.store(s)
	}
}

// converge decides and writes until nothing changes, however long one waits.
func (c *cluster) converge() {
	for c.flush(); len(c.clashing) > 0; c.flush() {
		c.time = c.time.Add(ClashGrace)
	}
}

// flush decides and writes until nothing changes, in no time.
func (c *cluster) flush() {
	for c.decide(); len(c.unwritten) > 0; c.decide() {
		for _, name := range slices.Sorted(maps.Keys(c.unwritten)) {
			c.write(name)
		}
	}
}

// announce converges, and puts every address into service.
func (c *cluster) announce() {
	c.converge()
	for _, s := range c.stored {
		for _, addr := range s.Addresses {
			c.Announced(s.Key, addr)
		}
		c.unwritten[s.Key.Name] = true
	}
	c.converge()
}

func (c *cluster) restart() {
	c.Allocator, c.unwritten = New(), map[string]bool{}
	c.Configure(c.setting)
	for _, s := range c.stored {
		c.Observe(s)
	}
}

func (c *cluster) of(name string) Assignment { return c.Assignment(c.stored[name].Key) }

// String is as in "a=10.0.0.1+fd00::1 b=PoolExhausted c=10.0.0.2!Stranded d=10.0.0.3?FamilyMissing".
func (c *cluster) String() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(c.stored)) {
		text := strings.ReplaceAll(List(c.stored[name].Addresses), " and ", "+")
		if refusal := c.of(name).Refusal; refusal != nil {
			text += string(refusal.Reason)
		}
		if why := c.of(name).Incomplete; why != nil {
			text += "?" + string(why.Reason)
		}
		for _, warning := range c.of(name).Warnings {
			text += "!" + string(warning.Reason)
		}
		parts = append(parts, fmt.Sprintf("%s=%s", name, text))
	}
	return strings.Join(parts, " ")
}

// newPool takes CIDRs and ranges with spaces between them.
func newPool(name, entries string, changes ...func(*config.Pool)) *config.Pool {
	p := &config.Pool{Name: name, AutoAssign: true, L2: []config.L2Advertisement{{}}}
	for entry := range strings.FieldsSeq(entries) {
		if prefix, err := netip.ParsePrefix(entry); err == nil {
			p.Ranges = append(p.Ranges, netipx.RangeOfPrefix(prefix))
		} else {
			p.Ranges = append(p.Ranges, netipx.MustParseIPRange(entry))
		}
	}
	for _, change := range changes {
		change(p)
	}
	return p
}

func manual(p *config.Pool)     { p.AutoAssign = false }
func avoidBuggy(p *config.Pool) { p.AvoidBuggyIPs = true }
func bgpOnly(p *config.Pool)    { p.L2, p.BGP = nil, []config.BGPAdvertisement{{}} }

func allocation(rules config.Allocation) func(*config.Pool) {
	return func(p *config.Pool) { p.Allocation = &rules }
}

type option func(*Service)

// newService makes an IPv4 Service on port 80 in namespace default.
func newService(name string, options ...option) Service {
	s := Service{Spec: view.Spec{
		Annotations: map[string]string{}, Families: []view.Family{view.IPv4},
		Ports: []view.Port{{Protocol: "TCP", Number: 80}}, Selector: map[string]string{"app": name},
	}}
	s.Key = view.Key{Namespace: "default", Name: name}
	for _, change := range options {
		change(&s)
	}
	return s
}

func annotated(key, value string) option { return func(s *Service) { s.Spec.Annotations[key] = value } }
func pinned(addresses string) option     { return annotated(config.AddressesAnnotation, addresses) }
func fromPool(name string) option        { return annotated(config.PoolAnnotation, name) }
func inNamespace(name string) option     { return func(s *Service) { s.Key.Namespace = name } }

func sharing(key, protocol string, number int32) option {
	return func(s *Service) {
		s.Spec.Annotations[config.SharingAnnotation] = key
		s.Spec.Ports = []view.Port{{Protocol: protocol, Number: number}}
	}
}

func holding(pool string, addresses ...string) option {
	return func(s *Service) {
		s.Pool = pool
		for _, text := range addresses {
			s.Addresses = append(s.Addresses, netip.MustParseAddr(text))
		}
	}
}

func externalIPs(addresses ...string) option {
	return func(s *Service) { s.Spec.ExternalIPs = view.ParseAddresses(addresses) }
}

func deleted(s *Service) { s.Spec.Finalizers = []string{"example.com/cleanup"} }

func port(number int32) option {
	return func(s *Service) { s.Spec.Ports = []view.Port{{Protocol: "TCP", Number: number}} }
}

func selecting(app string) option { return func(s *Service) { s.Spec.Selector["app"] = app } }

func local(s *Service)     { s.Local = true }
func unmanaged(s *Service) { s.Unmanaged = true }
func ipv6Only(s *Service)  { s.Spec.Families = []view.Family{view.IPv6} }

func requireDual(s *Service) {
	s.Spec.Families, s.Spec.RequireDualStack = []view.Family{view.IPv6, view.IPv4}, true
}

func preferDual(s *Service) {
	s.Spec.Families, s.Spec.PreferDualStack = []view.Family{view.IPv6, view.IPv4}, true
}
