package subnet_test

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"pgregory.net/rapid"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/subnet"
	"github.com/fairlead-lb/fairlead/internal/view"
)

var subnets = map[string]netip.Prefix{
	"lan": netip.MustParsePrefix("10.0.0.0/24"), "wan": netip.MustParsePrefix("10.0.1.0/24"),
	"old": netip.MustParsePrefix("2001:db8:a::/64"), "new": netip.MustParsePrefix("2001:db8:b::/64"),
	"ula": netip.MustParsePrefix("fd77::/64"), "local": netip.MustParsePrefix("fe80::/64"),
	"host": netip.MustParsePrefix("2001:db8:c::/128"),
}

// cluster makes a node of each text between commas. A word is a subnet on eth0, deprecated if "~" follows it; the first
// has the Node's address. "eth1" starts another link, and "down", "unplugged" and "excluded" say what they mean.
func cluster(text string) map[string]*view.Node {
	nodes := map[string]*view.Node{}
	for i, words := range strings.Split(text, ",") {
		name := fmt.Sprint("n", i+1)
		node := &view.Node{Name: name, Labels: map[string]string{"name": name}, Lease: view.LeaseHeld}
		links := []view.Link{{Name: "eth0"}}
		for _, word := range strings.Fields(words) {
			switch link := &links[len(links)-1]; word {
			case "down":
				node.Lease = view.LeaseGone
			case "unplugged":
				link.NoCarrier = true
			case "excluded":
				node.Labels[corev1.LabelNodeExcludeBalancers] = ""
			case "eth1":
				links = append(links, view.Link{Name: word})
			default:
				prefix := subnets[strings.TrimSuffix(word, "~")]
				own := netip.PrefixFrom(prefix.Addr().Next(), prefix.Bits())
				link.Addresses = append(link.Addresses, own)
				if strings.HasSuffix(word, "~") {
					link.Deprecated = append(link.Deprecated, own.Addr())
				}
				if node.Addresses == nil {
					node.Addresses = []netip.Addr{own.Addr()}
				}
			}
		}
		node.Speaker, nodes[name] = &view.Speaker{Links: links}, node
	}
	return nodes
}

// run is a pool that is resolved again and again.
type run struct {
	pool     *config.Pool
	resolver subnet.Resolver
	subnets  config.Subnets
	now      time.Time
}

func newRun(entry string, ads ...config.L2Advertisement) *run {
	parsed, _, _ := config.ParseEntry(entry)
	if ads == nil {
		ads = []config.L2Advertisement{{}}
	}
	return &run{pool: &config.Pool{Name: "p", Entries: []config.Entry{parsed}, L2: ads}}
}

// see has the nodes be so for a time, and returns the pool's subnets and their problems.
func (r *run) see(nodes string, lasting time.Duration) string {
	for _, step := range []time.Duration{0, lasting} {
		r.now = r.now.Add(step)
		r.subnets = r.resolver.Resolve([]*config.Pool{r.pool}, r.subnets, cluster(nodes), r.now)
	}
	var words []string
	for _, family := range []view.Family{view.IPv4, view.IPv6} {
		if s, known := r.subnets["p"][family]; known {
			words = append(words, strings.TrimSpace(nameOf(s.Prefix)+" "+string(s.Problem.Reason)))
		}
	}
	return strings.Join(words, ", ")
}

func nameOf(prefix netip.Prefix) (name string) {
	for word, known := range subnets {
		if known == prefix {
			name = word
		}
	}
	return cmp.Or(name, "none")
}

func TestTheFirstChoice(t *testing.T) {
	onEth1 := config.L2Advertisement{Interfaces: []string{"eth1"}}
	onSecond := config.L2Advertisement{NodeSelectors: config.Selectors{labels.Set{"name": "n2"}.AsSelector()}}
	for _, c := range []struct {
		entry, nodes string
		ad           config.L2Advertisement
		want         string
	}{
		{entry: "auto", nodes: "lan ula, lan ula", want: "lan"},
		{entry: "auto", nodes: "ula lan, ula lan", want: "lan, ula"},
		{entry: "auto", nodes: "ula", want: "none NoSubnet, ula"},
		{entry: "auto", nodes: "lan down", want: "none"},
		{entry: "auto", nodes: "lan eth1 wan", want: "lan"},
		{entry: "auto", nodes: "lan eth1 wan", ad: onEth1, want: "wan"},
		{entry: "auto", nodes: "lan", ad: onEth1, want: "none NoSubnet"},
		{entry: "auto", nodes: "wan lan", want: "wan"},
		{entry: "auto", nodes: "lan, wan", want: "none AmbiguousSubnet"},
		{entry: "auto", nodes: "lan, wan", ad: onSecond, want: "wan"},
		{entry: "auto", nodes: "lan excluded, wan", want: "wan"},
		{entry: "auto", nodes: "lan excluded", want: "lan"},
		{entry: "subnet6+f0", nodes: "ula old, ula old", want: "old"},
		{entry: "subnet6+f0", nodes: "lan ula old~", want: "ula"},
		{entry: "subnet6+f0", nodes: "lan ula old, lan ula", want: "ula"},
		{entry: "subnet6+f0", nodes: "lan old new", want: "none AmbiguousSubnet"},
		{entry: "subnet6+f0", nodes: "lan old~", want: "none NoSubnet"},
		{entry: "subnet6+f0", nodes: "lan local host", want: "none NoSubnet"},
	} {
		if got := newRun(c.entry, c.ad).see(c.nodes, 0); got != c.want {
			t.Errorf("%s on %q: got %q, want %q", c.entry, c.nodes, got, c.want)
		}
	}
}

func TestWhenAPoolFollowsAChange(t *testing.T) {
	for story, c := range map[string]struct{ entry, before, after, want string }{
		"a new prefix":           {"subnet6+1", "lan old, lan old", "lan old~ new, lan old~ new", "new"},
		"the old one has gone":   {"subnet6+1", "lan old, lan old", "lan new, lan new", "new"},
		"a second prefix":        {"subnet6+1", "lan old, lan old", "lan new old, lan new old", "old"},
		"the first to hear":      {"subnet6+1", "lan old, lan old", "lan old~ new, lan old", "old AmbiguousSubnet"},
		"the first, with a ULA":  {"subnet6+1", "ula old, ula old", "ula old~ new, ula old", "old AmbiguousSubnet"},
		"the provider is away":   {"subnet6+1", "ula old, ula old", "ula old~, ula old~", "ula"},
		"the provider is back":   {"subnet6+1", "ula, ula", "ula new, ula new", "new"},
		"nothing takes over":     {"subnet6+1", "lan old", "lan old~", "none NoSubnet"},
		"a change, a node down":  {"subnet6+1", "lan old, lan old", "lan new, lan old down", "new"},
		"and a node unplugged":   {"subnet6+1", "old, old", "old~ new, old unplugged", "new"},
		"all down":               {"subnet+1", "lan, lan", "lan down, lan down", "lan"},
		"the addresses are gone": {"subnet+1", "lan", "", "lan"},
		"a node elsewhere":       {"subnet+1", "lan", "lan, wan", "lan AmbiguousSubnet"},
		"only that one is up":    {"subnet+1", "lan", "lan down, wan", "lan AmbiguousSubnet"},
		"the LAN is renumbered":  {"subnet+1", "lan, lan", "wan, wan", "wan"},
	} {
		r := newRun(c.entry)
		first := r.see(c.before, 0)
		if early := r.see(c.after, subnet.Delay-time.Millisecond); early != first {
			t.Errorf("%s: %q became %q before the delay was over", story, first, early)
		}
		if got := r.see(c.after, time.Millisecond); got != c.want || r.resolver.Pending() {
			t.Errorf("%s: got %q, want %q", story, got, c.want)
		}
	}
}

func TestNoDetourThroughAULAWhileTheNewAddressesAreChecked(t *testing.T) {
	r := newRun("subnet6+1")
	r.see("ula old", 0)
	if got := r.see("ula old~", 2*time.Second) + r.see("ula old~ new", 2*time.Second); got != "oldold" {
		t.Errorf("got %s", got)
	}
	r.see("ula old~ new", time.Second)
	if s := r.subnets["p"][view.IPv6]; s.Prefix != subnets["new"] ||
		!slices.Equal(s.Former, []netip.Prefix{subnets["old"]}) {
		t.Errorf("got %+v", s)
	}
}

func TestAPoolStaysOnItsLinkWhileItHasNoAdvertisement(t *testing.T) {
	r := newRun("auto", config.L2Advertisement{Interfaces: []string{"eth1"}})
	r.see("lan eth1 wan", 0)
	r.pool.L2 = nil
	if got := r.see("lan eth1 wan", time.Hour); got != "wan" {
		t.Errorf("got %s", got)
	}
}

func TestAmbiguityNamesTheNodesAndTheFix(t *testing.T) {
	r := newRun("auto")
	r.see("lan, lan, wan", 0)
	const want = `node "n1" has 10.0.0.0/24, node "n3" has 10.0.1.0/24; select one with the nodeSelectors`
	if got := r.subnets["p"][view.IPv4].Problem.Message(); !strings.Contains(got, want) {
		t.Errorf("got %s", got)
	}
}

// Whatever subnets the nodes are on, once a pool has one, nodes that go down and come back never change it.
func TestANodeThatIsMerelyDownRenumbersNothing(t *testing.T) {
	someNode := rapid.Map(rapid.SliceOfDistinct(rapid.SampledFrom([]string{"old", "new", "ula"}), rapid.ID),
		func(words []string) string { return "lan " + strings.Join(words, " ") })
	rapid.Check(t, func(t *rapid.T) {
		nodes := rapid.SliceOfN(someNode, 1, 4).Draw(t, "nodes")
		r := newRun("subnet6+1")
		r.see(nodes[0], 0) // One speaker may report before the others.
		first, _, _ := strings.Cut(r.see(strings.Join(nodes, ","), time.Hour), " ")
		for range 5 {
			now := slices.Clone(nodes)
			for i := range now {
				now[i] += rapid.SampledFrom([]string{"", " down", " unplugged"}).Draw(t, "state")
			}
			if got := r.see(strings.Join(now, ","), time.Hour); first != "none" && !strings.HasPrefix(got, first) {
				t.Fatalf("%s became %s with %q", first, got, now)
			}
		}
	})
}

func TestAPoolThatSomethingElseAnnouncesFollowsAChange(t *testing.T) {
	r := newRun("subnet6+1")
	r.pool.L2, r.pool.AllocationOnly = nil, true
	r.see("lan old", 0)
	if got := r.see("lan old~ new", subnet.Delay); got != "new" {
		t.Errorf("got %s", got)
	}
}
