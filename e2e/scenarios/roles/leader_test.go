package roles_test

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func leaderLease(t *testing.T, l *lab.Lab) coordinationv1.LeaseSpec {
	t.Helper()
	lease, err := l.Kube.CoordinationV1().Leases(l.Namespace).Get(context.Background(),
		"fairlead-controller", metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return lease.Spec
}

func TestControllerReplicas(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(0))
	l.ApplyPool("lan", "addresses: [10.77.8.0/24]")
	first, second := l.Controller, l.AddController("second")

	var services []*lab.Service
	create := func(count int) {
		for range count {
			services = append(services, l.Service(fmt.Sprint("web-", len(services)), lab.IPv4Only(), lab.Endpoints()))
		}
	}
	holders := map[netip.Addr]string{}
	mustBeServed := func(t *testing.T) {
		t.Helper()
		for _, s := range services {
			holders[s.Addresses()[0]] += " " + s.Name
		}
		for addr, names := range holders {
			if fields := strings.Fields(names); len(holders) != len(services) || fields[0] != fields[len(fields)-1] {
				t.Fatalf("an address was given twice, or has changed; %s among %v", addr, holders)
			}
		}
	}

	l.Story(t, "a restarted controller does not wait for its dead predecessor", func(t *testing.T) {
		before := leaderLease(t, l)
		first.Kill()
		first.Start()
		create(1)
		mustBeServed(t)
		after := leaderLease(t, l)
		if *after.HolderIdentity != *before.HolderIdentity || strings.Contains(first.Log(), "standing by") {
			t.Fatalf("the Lease went from %v to %v", before, after)
		}
	})
	l.Story(t, "a second replica is ready, and stands by", func(t *testing.T) {
		second.Start()
		second.WaitReady()
		second.WaitLog("standing by")
		create(10)
		mustBeServed(t)
	})
	l.Story(t, "a stalled leader is replaced, and wakes up to write nothing", func(t *testing.T) {
		create(10)
		first.Freeze()
		create(10)
		mustBeServed(t)
		create(10)
		first.Thaw()
		create(10)
		first.WaitLog("no longer leading")
		first.WaitLog("standing by")
		mustBeServed(t)
	})
	l.Story(t, "a leader that stops hands over", func(t *testing.T) {
		create(10)
		if code := second.Stop(); code != 0 {
			t.Fatalf("it exited with %d", code)
		}
		create(10)
		mustBeServed(t)
		first.Stop()
		if lease := leaderLease(t, l); *lease.HolderIdentity != "" {
			t.Fatalf("the Lease was not released: %v", lease)
		}
	})
}

// withTokenFile has a role read its token from a file, as a pod does. It returns the token, which it does not write.
func withTokenFile(t *testing.T, l *lab.Lab, role *lab.Role, account, file string) string {
	t.Helper()
	role.Kubeconfig = l.KubeconfigOf(account)
	kubeconfig, err := clientcmd.LoadFromFile(role.Kubeconfig)
	if err != nil {
		t.Fatal(err)
	}
	user := kubeconfig.AuthInfos[account]
	token := user.Token
	user.Token, user.TokenFile = "", l.WriteFile(file, "not-a-token")
	if err := clientcmd.WriteToFile(*kubeconfig, role.Kubeconfig); err != nil {
		t.Fatal(err)
	}
	return token
}

func TestRolesRideOutTokenAndAPIErrors(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(1), lab.NoKubeProxy(), lab.NoRoles())
	roles := map[string]*lab.Role{"controller": l.Controller, "speaker": l.Nodes[0].Speaker}
	l.Apply(lab.DefaultPool)
	web := l.Service("web")

	l.Story(t, "a refused token is logged once, and the file is read again", func(t *testing.T) {
		for account, role := range roles {
			token := withTokenFile(t, l, role, account, account+".token")
			role.Start()
			role.WaitLog("refuses our token")
			if role.Probe("/readyz") == nil {
				t.Fatalf("the %s is ready without a token", account)
			}
			l.WriteFile(account+".token", token)
			role.WaitReady()
		}
		web.WaitReady()
		if count := strings.Count(l.Controller.Log(), "refuses our token"); count != 1 {
			t.Fatalf("the controller said so %d times", count)
		}
	})
	l.Story(t, "a controller that loses its Lease to an outage leads again", func(t *testing.T) {
		before := fmt.Sprint(web.Addresses())
		l.API.Stop()
		l.Controller.WaitLog("no longer leading")
		l.API.Start()
		l.Service("later").WaitReady()
		if after := fmt.Sprint(web.Addresses()); after != before {
			t.Fatalf("the addresses went from %s to %s", before, after)
		}
	})
}
