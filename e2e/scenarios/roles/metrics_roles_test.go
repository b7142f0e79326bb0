package roles_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
	"github.com/fairlead-lb/fairlead/e2e/lab"
	"github.com/fairlead-lb/fairlead/internal/placement"
)

func (m *monitoredLab) fetch(host *lab.Host, port uint16, path string) (text string) {
	m.Wait(path, func() (err error) {
		text, err = host.Get(netip.AddrPortFrom(host.IPv4, port), path)
		return err
	})
	return text
}

// waitStates waits until every role's ConfigurationState has this result and condition, and a summary that begins so.
func (m *monitoredLab) waitStates(verdict, summary string) {
	want := []string{
		"controller map[metallb.io/component-type:controller] [] poolReconcilerValid " + verdict,
		"speaker-birch map[metallb.io/component-type:speaker metallb.io/node-name:birch] [Node/birch] " +
			"configReconcilerValid " + verdict,
		"speaker-cedar map[metallb.io/component-type:speaker metallb.io/node-name:cedar] [Node/cedar] " +
			"configReconcilerValid " + verdict,
	}
	m.Wait("the ConfigurationStates", func() error {
		states, err := lab.List[v1beta1.ConfigurationState](m.Lab,
			v1beta1.GroupVersion.WithResource("configurationstates"), "")
		var got []string
		for _, state := range states {
			var owners []string
			for _, owner := range state.OwnerReferences {
				owners = append(owners, owner.Kind+"/"+owner.Name)
			}
			s := state.Status
			if !strings.HasPrefix(s.ErrorSummary, summary) || (summary == "") != (s.ErrorSummary == "") {
				return fmt.Errorf("%s says %q", state.Name, s.ErrorSummary)
			}
			for _, c := range state.Status.Conditions {
				got = append(got, fmt.Sprintf("%s %v %v %s %s %s %s",
					state.Name, state.Labels, owners, c.Type, c.Status, c.Reason, state.Status.Result))
			}
		}
		if err == nil && !slices.Equal(got, want) {
			return fmt.Errorf("there are %q", got)
		}
		return err
	})
}

func (m *monitoredLab) configurationState(t *testing.T) {
	const valid = "True Reconciled Valid"
	m.waitStates(valid, "")
	broken := lab.BGPObject("IPAddressPool", "typo", "addresses: [10.77.9.300]")
	m.Apply(broken)
	m.waitStates("False ConfigurationError Invalid", "configuration error: IPAddressPool/typo")
	for _, role := range []*lab.Role{m.Controller, m.owner.Speaker} {
		m.expect(role, "metallb_k8s_client_config_stale_bool = 1", "fairlead_config_errors = 1")
	}
	m.Delete(broken)
	m.Apply(strings.Replace(broken, "name: typo", "name: typo, namespace: default", 1))
	m.waitStates(valid, "")
	m.expect(m.Controller, "metallb_k8s_client_config_stale_bool = 0")

	m.Kubectl("-n", m.Namespace, "delete", "configurationstates", "--all", "--wait=false")
	m.waitStates(valid, "")
	m.Kubectl("-n", m.Namespace, "patch", "configurationstate/controller", "--type=merge",
		`--patch={"status":{"result":"Invalid","errorSummary":"what MetalLB last thought"}}`)
	m.waitStates(valid, "")
	for _, r := range m.API.Requests() {
		if r.Resource == "configurationstates" && r.Name == "" {
			t.Fatalf("a role asked for all of them: %+v", r)
		}
	}
}

func (m *monitoredLab) idle(t *testing.T) {
	// Long enough for every periodic task but the announcements, and for a warning that was put off.
	const quiet = 11 * time.Second
	var logs string
	var since time.Time
	m.Wait("silence", func() error {
		now := m.Controller.Log() + m.owner.Speaker.Log() + m.other.Speaker.Log()
		if now != logs {
			logs, since = now, time.Now()
		}
		for _, r := range m.API.Requests() {
			if r.IsWrite() && r.Resource != "leases" && r.Time.After(since) {
				since = r.Time
			}
		}
		m.expect(m.owner.Speaker)
		if time.Since(since) < quiet {
			return fmt.Errorf("something was logged or written at %s", since.Format(time.StampMilli))
		}
		return nil
	})
	for line := range strings.Lines(logs) {
		if !strings.HasPrefix(line, "time=") || !strings.Contains(line, " level=") {
			t.Errorf("a line is not structured: %s", line)
		}
	}
}

func (m *monitoredLab) oldArguments(t *testing.T) {
	m.owner.Boot()
	m.owner.Label(placement.ExcludeLabel, "")
	// No wireless card can be made here, so the speaker gets a sysfs of its own that says eth0 is one.
	const wireless = `mount -t tmpfs none /sys/class/net && mkdir -p /sys/class/net/eth0/phy80211 && exec "$@"`
	old := m.owner.Process("speaker", "unshare", "--mount", "sh", "-c", wireless, "sh",
		m.owner.Speaker.Command[slices.Index(m.owner.Speaker.Command, "speaker")-1], "speaker",
		"--kubeconfig="+m.owner.Speaker.Kubeconfig,
		"-port=7472", "--log-level", "all", "--ml-wan-config", "--ml-bindport=7946", "--tls-min-version=VersionTLS12",
		"--ignore-exclude-lb",
		"--pprof-bind-address=:6060")
	old.Env = []string{"METALLB_NODE_NAME=" + m.owner.Name, "METALLB_NAMESPACE=" + m.Namespace, "METALLB_BGP_TYPE=frr"}
	old.Start()
	defer old.Kill()
	old.WaitLog("ignoring", `"--ml-bindport --ml-wan-config METALLB_BGP_TYPE"`)
	text := m.fetch(m.owner.Host, 6060, "/debug/pprof/goroutine?debug=1")
	if !strings.Contains(text, "goroutine profile") {
		t.Errorf("the profile is %q", text)
	}
	m.owner.WaitReport("a wireless link", func(status v1alpha1.SpeakerStatus) bool {
		return slices.ContainsFunc(status.Warnings, func(w v1alpha1.Note) bool { return w.Reason == "WirelessLink" })
	})
	m.expect(m.owner.Speaker, `fairlead_speaker_warning "WirelessLink" = 1`)
	m.expect(m.other.Speaker, "WirelessLink is absent")

	excluded := m.Service("excluded", lab.Local(m.owner))
	excluded.WaitReady()
	m.WaitOwner(excluded, m.owner)
	excluded.Delete()
}

func TestMetricsOverHTTPS(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(1), lab.NoKubeProxy(), lab.NoRoles())
	node := l.Nodes[0]
	chain, key, err := cert.GenerateSelfSignedCertKey(node.Name, []net.IP{node.IPv4.AsSlice()}, nil)
	if err != nil {
		t.Fatal(err)
	}
	l.WriteFile("certificate/tls.key", string(key))
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM(chain)
	l.Controller.Start()
	node.Speaker.Start("--metrics-cert-dir="+filepath.Dir(l.WriteFile("certificate/tls.crt", string(chain))),
		"--tls-min-version=VersionTLS12")

	tokens := map[string]string{}
	for _, account := range []string{"prometheus", "tenant"} {
		l.Kubectl("-n", "default", "create", "serviceaccount", account)
		tokens[account] = strings.TrimSpace(l.Kubectl("-n", "default", "create", "token", account))
	}
	l.Kubectl("create", "clusterrolebinding", "scrape", "--clusterrole=metallb-system:metrics-reader",
		"--serviceaccount=default:prometheus")
	for role, config := range map[*lab.Role]*tls.Config{
		l.Controller: {InsecureSkipVerify: true}, node.Speaker: {RootCAs: trusted, MaxVersion: tls.VersionTLS12},
	} {
		for token, want := range map[string]int{
			tokens["prometheus"]: http.StatusOK, tokens["tenant"]: http.StatusForbidden,
			"made-up": http.StatusUnauthorized, "": http.StatusUnauthorized,
		} {
			l.Wait(http.StatusText(want), func() error {
				status, body, err := role.ScrapeSecurely(token, config)
				if err == nil &&
					(status != want || strings.Contains(body, "fairlead_build_info") != (want == http.StatusOK)) {
					return fmt.Errorf("got %d: %s", status, body)
				}
				return err
			})
		}
		if strings.Contains(role.Log(), tokens["tenant"]) {
			t.Error("it logs tokens")
		}
	}
	for _, host := range []*lab.Host{l.Control, node.Host} {
		if _, err := l.Client.Get(netip.AddrPortFrom(host.IPv4, lab.MetricsPort), "/metrics"); err == nil {
			t.Errorf("a host on the LAN reads the metrics of %s over plain HTTP", host.Name)
		}
	}
	_, _, err = l.Controller.ScrapeSecurely("", &tls.Config{InsecureSkipVerify: true, MaxVersion: tls.VersionTLS12})
	if err == nil {
		t.Error("TLS 1.2 is accepted by default")
	}
}
