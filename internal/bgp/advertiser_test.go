package bgp

import (
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"testing"

	"go4.org/netipx"
	"pgregory.net/rapid"

	"github.com/fairlead-lb/fairlead/internal/bgp/session"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/view"
)

var (
	web     = view.Key{Namespace: "shop", Name: "web"}
	holders = []placement.Holder{{Service: &view.Service{Key: web}, Endpoints: view.Endpoints{Best: view.Ready}}}
)

func peerAt(name string, last byte) config.Peer {
	return config.Peer{Name: name, Address: netip.AddrFrom4([4]byte{10, 77, 0, last})}
}

func serviceAddress(i int) netip.Addr { return netip.AddrFrom4([4]byte{10, 77, 8, byte(i)}) }

func clusterWith(peers []config.Peer, ads ...config.BGPAdvertisement) *placement.Cluster {
	pool := &config.Pool{Ranges: []netipx.IPRange{netipx.MustParseIPRange("10.77.8.0-10.77.8.255")}, BGP: ads}
	nodes := map[string]*view.Node{"birch": {Name: "birch"}}
	return placement.NewCluster(&config.Config{Pools: []*config.Pool{pool}, Peers: peers}, nodes)
}

// newAdvertiser is never run, so its tables can be read at leisure.
func newAdvertiser(cluster *placement.Cluster) *Advertiser {
	r := New("birch", slog.New(slog.DiscardHandler), func() bool { return false })
	r.SetPeers(cluster.Sessions("birch"), false, 0)
	return r
}

func TestOneAddressTouchesOnlyItsOwnRoutes(t *testing.T) {
	cluster := clusterWith([]config.Peer{peerAt("tor", 1)},
		config.BGPAdvertisement{AggregationLength: 32}, config.BGPAdvertisement{AggregationLength: 24})
	r := newAdvertiser(cluster)
	setAll := func() {
		for i := range 200 {
			r.SetRoutes(serviceAddress(i), cluster.Routes("birch", serviceAddress(i), holders))
		}
	}
	setAll()
	table := r.peers["tor"].table
	if touched := table.takeDirty(); len(touched) != 201 {
		t.Fatalf("%d prefixes were touched, want 200 and their aggregate", len(touched))
	}

	r.SetPeers(cluster.Sessions("birch"), false, 0)
	setAll()
	r.SetRoutes(serviceAddress(7), nil)
	if touched := slices.Collect(maps.Keys(table.takeDirty())); fmt.Sprint(touched) != "[10.77.8.7/32]" {
		t.Errorf("the prefixes touched are %v", touched)
	}
}

func TestAdvertisementsOfOnePrefixMerge(t *testing.T) {
	cluster := clusterWith([]config.Peer{peerAt("tor", 1)},
		config.BGPAdvertisement{
			AggregationLength: 32, LocalPref: 50, Communities: []uint32{2, 3}, LargeCommunities: [][3]uint32{{1, 1, 2}},
		},
		config.BGPAdvertisement{
			AggregationLength: 32, Communities: []uint32{1, 2}, LargeCommunities: [][3]uint32{{1, 1, 1}, {1, 1, 2}},
		},
	)
	r := newAdvertiser(cluster)
	r.SetRoutes(serviceAddress(1), cluster.Routes("birch", serviceAddress(1), holders))
	want := session.Attributes{
		LocalPref: 50, Communities: []uint32{1, 2, 3}, LargeCommunities: [][3]uint32{{1, 1, 1}, {1, 1, 2}},
	}
	if got, _ := r.peers["tor"].table.route(netip.PrefixFrom(serviceAddress(1), 32)); !got.Equal(want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestOnlyOnePeerConnectsToARouter(t *testing.T) {
	otherPort := peerAt("d", 1)
	otherPort.Port = 1179
	r := newAdvertiser(clusterWith(nil))
	for _, step := range []struct {
		peers []config.Peer
		want  string
	}{
		{[]config.Peer{peerAt("b", 1), peerAt("c", 1), otherPort}, "map[b: c:b d:]"},
		{[]config.Peer{peerAt("a", 1), peerAt("b", 1), peerAt("c", 1)}, "map[a:b b: c:b]"},
		{[]config.Peer{peerAt("a", 1), peerAt("b", 2), peerAt("c", 1)}, "map[a: b: c:a]"},
	} {
		r.SetPeers(step.peers, false, 0)
		duplicates := map[string]string{}
		for _, report := range r.Peers() {
			duplicates[report.Name] = r.peers[report.Name].currentConfig().duplicateOf
		}
		if fmt.Sprint(duplicates) != step.want {
			t.Errorf("the duplicates are %v, want %s", duplicates, step.want)
		}
	}
}

func clusters(t *rapid.T) *placement.Cluster {
	var peers []config.Peer
	for i, name := range []string{"a", "b"} {
		if rapid.Bool().Draw(t, "peer "+name) {
			peers = append(peers, peerAt(name, byte(i+1)))
		}
	}
	return clusterWith(peers, rapid.SliceOfN(rapid.Custom(func(t *rapid.T) config.BGPAdvertisement {
		return config.BGPAdvertisement{
			AggregationLength: rapid.IntRange(29, 32).Draw(t, "length"),
			Communities:       []uint32{rapid.Uint32Range(1, 3).Draw(t, "community")},
			Peers:             rapid.SampledFrom([][]string{nil, {"a"}, {"b"}}).Draw(t, "peers"),
		}
	}), 0, 3).Draw(t, "advertisements")...)
}

// follower knows of a table only what takeDirty has pointed at, as an exporter does.
type follower map[netip.Prefix]session.Attributes

func (f follower) follow(from *table) follower {
	for prefix := range from.takeDirty() {
		delete(f, prefix)
		if route, found := from.route(prefix); found {
			f[prefix] = route
		}
	}
	return f
}

func TestAnyHistoryEndsLikeAFreshStart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cluster := clusters(t)
		r, held, followers := newAdvertiser(cluster), map[netip.Addr][]placement.Holder{}, map[*table]follower{}
		setAll := func(r *Advertiser) {
			for addr, holders := range held {
				r.SetRoutes(addr, cluster.Routes("birch", addr, holders))
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"configure": func(t *rapid.T) {
				cluster = clusters(t)
				r.SetPeers(cluster.Sessions("birch"), false, 0)
				setAll(r)
			},
			"hold or release": func(t *rapid.T) {
				addr := serviceAddress(rapid.IntRange(0, 9).Draw(t, "address"))
				held[addr] = holders[:rapid.IntRange(0, 1).Draw(t, "holders")]
				r.SetRoutes(addr, cluster.Routes("birch", addr, held[addr]))
			},
			"compare": func(t *rapid.T) {
				fresh := newAdvertiser(cluster)
				setAll(fresh)
				for name, p := range r.peers {
					if followers[p.table] == nil {
						followers[p.table] = follower{}
					}
					got, want := followers[p.table].follow(p.table), follower{}.follow(fresh.peers[name].table)
					if !maps.EqualFunc(got, want, session.Attributes.Equal) {
						t.Fatalf("peer %s has %v, want %v", name, got, want)
					}
				}
			},
		})
	})
}
