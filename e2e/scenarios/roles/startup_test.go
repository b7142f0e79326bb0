package roles_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func TestOneApplyIsACompleteInstall(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		namespace string
		args      func(*lab.Lab) []string
		service   []lab.ServiceOption
		want      string
	}{
		"with a pool": {
			namespace: "metallb-system",
			args:      func(*lab.Lab) []string { return []string{"--pool", "10.77.0.240-250"} },
			service:   []lab.ServiceOption{lab.IPv4Only()},
			want:      "[10.77.0.240]",
		},
		"with a file, in another namespace": {
			namespace: "edge",
			args: func(l *lab.Lab) []string {
				return []string{"--namespace", "edge", "--image", "localhost/other:1", "--config",
					l.WriteFile("pool.yaml", lab.DefaultPool)}
			},
			want: "[10.77.0.200 fd77::200]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := lab.New(t, lab.Nodes(1), lab.InstalledIn(c.namespace))
			_, err := l.TryKubectl(l.Fairlead(append([]string{"manifests"}, c.args(l)...)...), "apply", "-f", "-")
			if err != nil {
				t.Fatal(err)
			}
			l.StartRoles()
			web := l.Service("web", c.service...)
			l.Client.Fetch(web)
			if got := fmt.Sprint(web.Addresses()); got != c.want {
				t.Errorf("the Service has %s, want %s", got, c.want)
			}
		})
	}
}

func TestConfigurationComesBeforeBetweenAndAfterTheRoles(t *testing.T) {
	t.Parallel()
	for _, first := range []string{"controller", "speaker"} {
		t.Run(first+" first", func(t *testing.T) {
			l := lab.New(t, lab.Nodes(1), lab.NoRoles())
			roles := []*lab.Role{l.Controller, l.Nodes[0].Speaker}
			if first == "speaker" {
				roles[0], roles[1] = roles[1], roles[0]
			}
			var services []*lab.Service
			configure := func(name string) {
				n := 200 + len(services)
				services = append(services, l.Service(name, lab.FromPool(name)))
				l.Apply(lab.L2Pool(name, fmt.Sprintf("10.77.0.%d, fd77::%[1]d", n)) +
					lab.L2Advertisement(name, "ipAddressPools: ["+name+"]"))
			}
			configure("before")
			roles[0].Start()
			roles[0].WaitReady()
			configure("between")
			roles[1].Start()
			roles[1].WaitReady()
			configure("after")
			for _, s := range services {
				l.Client.Fetch(s)
				s.WaitReady()
			}
		})
	}
}

func TestRolesWaitOutWhatIsMissing(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(1), lab.NoRoles(), lab.NoKubeProxy(), lab.ExpectDenials())
	roles := map[string]*lab.Role{"controller": l.Controller, "speaker": l.Nodes[0].Speaker}
	for _, role := range roles {
		role.Kubeconfig = role.NewKubeconfig()
	}
	l.Kubectl("delete", "customresourcedefinitions", "ipaddresspools.metallb.io", "speakers.fairlead.io")
	for account := range roles {
		l.Kubectl("patch", "clusterrole", l.Namespace+":"+account, "--type=json",
			`--patch=[{"op":"test","path":"/rules/0/resources/0","value":"services"},{"op":"remove",`+
				`"path":"/rules/0/resources/0"}]`)
	}

	l.Story(t, "with the API server down they are alive, but not ready", func(t *testing.T) {
		l.API.Stop()
		for _, role := range roles {
			role.Start()
		}
		for account, role := range roles {
			role.WaitLog("connection refused")
			l.Wait("the "+account+" to be alive", func() error { return role.Probe("/healthz") })
			if role.Probe("/readyz") == nil {
				t.Errorf("the %s is ready", account)
			}
		}
		l.API.Start()
	})

	l.Story(t, "each names a missing permission and a missing CRD, once", func(*testing.T) {
		for account, role := range roles {
			role.WaitLog("CRD", "ipaddresspools")
			line := role.WaitLog("permission", "list", "services")
			_, message, _ := strings.Cut(line, "level=")
			l.Holds(lab.Settling, "one line from the "+account, func() error {
				if count := strings.Count(role.Log(), message); count != 1 {
					return fmt.Errorf("it has %d of %s", count, message)
				}
				return nil
			})
		}
	})

	l.Story(t, "once all is there they serve, without a restart", func(*testing.T) {
		l.Install()
		l.Kubectl("wait", "--for=condition=Established", "customresourcedefinition/ipaddresspools.metallb.io")
		l.Apply(lab.DefaultPool)
		web := l.Service("web")
		l.Owner(web)
		web.WaitReady()
		for _, role := range roles {
			role.WaitReady()
		}
	})
}
