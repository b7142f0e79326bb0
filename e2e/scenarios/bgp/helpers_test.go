package bgp_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func withEachRouter(t *testing.T, test func(t *testing.T, kind lab.RouterKind)) {
	t.Parallel()
	for _, kind := range []lab.RouterKind{lab.BIRD, lab.FRR} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			test(t, kind)
		})
	}
}

// waitBGPStatuses waits for a Service's ServiceBGPStatus objects, each written as "node: peer peer".
func waitBGPStatuses(l *lab.Lab, s *lab.Service, want ...string) {
	l.Wait(fmt.Sprintf("the ServiceBGPStatus objects %q", want), func() error {
		statuses, err := lab.List[v1beta1.ServiceBGPStatus](l, v1beta1.GroupVersion.WithResource("servicebgpstatuses"),
			"metallb.io/service-name="+s.Name+",metallb.io/service-namespace="+s.Namespace)
		var got []string
		for _, status := range statuses {
			if status.Status.ServiceName == s.Name && status.Labels["metallb.io/node"] == status.Status.Node {
				got = append(got, status.Status.Node+": "+strings.Join(status.Status.Peers, " "))
			}
		}
		if slices.Sort(got); err == nil && !slices.Equal(got, want) {
			return fmt.Errorf("there are %q", got)
		}
		return err
	})
}

// keepsSessions fails the story if any of the router's present sessions has been reset by its end.
func keepsSessions(t *testing.T, router *lab.Router) (check func()) {
	before := router.Connections()
	if len(before) == 0 {
		t.Fatal("the router has no session to keep")
	}
	return func() {
		t.Helper()
		after := router.Connections()
		if slices.ContainsFunc(before, func(end string) bool { return !slices.Contains(after, end) }) {
			t.Fatalf("a session was reset: the router had %v, and has %v", before, after)
		}
	}
}

func routeVia(hop netip.Addr, asPath string) lab.Route {
	return lab.Route{NextHop: hop, ASPath: asPath, LocalPref: 100}
}
