package lab

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Role is a controller or a speaker, run as its ServiceAccount and with only the capabilities that its pod has.
type Role struct {
	*Process
	// Kubeconfig is made for the role's ServiceAccount at its first Start, unless it is set.
	Kubeconfig string
	// Without names capabilities of the manifest that the role does not get at its next Start, such as NET_ADMIN.
	Without []corev1.Capability

	account    string
	flags      []string
	healthPort uint16
}

const (
	defaultHealthPort = 17472
	// The demo's shell may be left open for days.
	tokenLifetime = 30 * 24 * time.Hour
)

// Install applies the shipped manifest.
func (l *Lab) Install() {
	l.t.Helper()
	l.Kubectl("apply", "-f", l.Build.Manifest)
}

// StartRoles starts the controller and every speaker, and waits until they are ready.
func (l *Lab) StartRoles() {
	l.t.Helper()
	roles := []*Role{l.Controller}
	for _, node := range l.Nodes {
		roles = append(roles, node.Speaker)
	}
	for _, role := range roles {
		role.Start()
	}
	for _, role := range roles {
		role.WaitReady()
	}
}

// AddController prepares a replica of the controller, without starting it.
func (l *Lab) AddController(name string) *Role {
	// Replicas share a host here, so they cannot share a port.
	port := uint16(defaultHealthPort + l.nextSerial())
	return l.addRole(&Role{
		Process: l.Control.Process(name), account: "controller", healthPort: port,
		flags: []string{fmt.Sprintf("--health-probe-port=%d", port)},
	})
}

func (l *Lab) addSpeaker(h *Host) *Role {
	return l.addRole(&Role{
		Process: h.Process("speaker"), account: "speaker", healthPort: defaultHealthPort,
		flags: append([]string{"--node-name=" + h.Name}, l.options.speakerFlags...),
	})
}

func (l *Lab) addRole(r *Role) *Role {
	l.roles = append(l.roles, r)
	return r
}

// crashReport is the start of what the Go runtime prints when a program crashes.
var crashReport = regexp.MustCompile(`(?m)^(panic|fatal error): .*(\n.*){0,30}`)

// firstCrash finds a crash in the roles' logs. A story can pass in spite of one, as when it waits for silence, or when
// another node takes over.
func (l *Lab) firstCrash() error {
	for _, r := range l.roles {
		if report := crashReport.FindString(r.Log()); report != "" {
			return fmt.Errorf("%s crashed: %s", r.name, report)
		}
	}
	return nil
}

// Start starts the role, with more flags for this run, and does not wait for it.
func (r *Role) Start(flags ...string) {
	r.host.lab.t.Helper()
	r.Command = append(r.CommandLine(), flags...)
	r.Process.Start()
}

// CommandLine returns the command that Start runs.
func (r *Role) CommandLine() []string {
	l := r.host.lab
	l.t.Helper()
	if r.Kubeconfig == "" {
		r.Kubeconfig = r.NewKubeconfig()
	}
	capabilities := "-all"
	for _, name := range l.capabilitiesOf(r.account) {
		if !slices.Contains(r.Without, name) {
			capabilities += ",+" + strings.ToLower(string(name))
		}
	}
	return append([]string{
		"setpriv", "--no-new-privs", "--inh-caps=-all", "--bounding-set=" + capabilities,
		l.Build.Binary, r.account, "--kubeconfig=" + r.Kubeconfig, "--namespace=" + l.Namespace,
	}, r.flags...)
}

// Restart stops the role, which must exit with 0, starts it again, and waits until it is ready.
func (r *Role) Restart(flags ...string) {
	r.host.lab.t.Helper()
	if code := r.Stop(); code != 0 {
		r.host.lab.t.Fatalf("%s exited with %d on SIGTERM", r.name, code)
	}
	r.Start(flags...)
	r.WaitReady()
}

// Probe gets a path of the role's health server, as a kubelet would.
func (r *Role) Probe(path string) error {
	_, err := r.host.Get(netip.AddrPortFrom(r.host.IPv4, r.healthPort), path)
	return err
}

// WaitReady waits until the role's readiness probe passes.
func (r *Role) WaitReady() {
	l := r.host.lab
	l.t.Helper()
	l.Wait(r.name+" to be ready", func() error {
		if !r.Running() {
			l.t.Fatalf("%s has exited", r.name)
		}
		return r.Probe("/readyz")
	})
}
