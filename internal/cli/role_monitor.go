package cli

import (
	"fmt"
	"net"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/fairlead-lb/fairlead/internal/monitor"
)

// The default ports are MetalLB's, so that scrapers and firewalls need no change.
const (
	defaultHealthPort  = 17472
	defaultMetricsPort = 7472
)

// tlsFlags have an effect only on HTTPS.
var tlsFlags = []string{"tls-min-version", "tls-cipher-suites", "tls-curve-preferences"}

// monitorFlags say how a role shows its health, metrics and profiles.
type monitorFlags struct {
	monitor.Options
	secure          bool
	certDir         string
	tlsVersion      string
	ciphers, curves []string
}

func (f *monitorFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Uint16Var(&f.HealthPort, "health-probe-port", defaultHealthPort,
		"`port` for /healthz and /readyz; 0 turns them off")
	flags.Uint16Var(&f.MetricsPort, "port", defaultMetricsPort, "`port` for /metrics; 0 turns it off")
	flags.BoolVar(&f.secure, "metrics-secure", true,
		"serve /metrics over HTTPS, to bearer tokens that RBAC allows to get it; false serves HTTP to anyone")
	flags.StringVar(&f.certDir, "metrics-cert-dir", "",
		"`folder` with tls.crt and tls.key; implies --metrics-secure (default: self-signed)")
	flags.StringVar(&f.tlsVersion, "tls-min-version", "VersionTLS13",
		"oldest `version` for HTTPS: VersionTLS12 or VersionTLS13")
	flags.StringSliceVar(&f.ciphers, "tls-cipher-suites", nil, "cipher `names` for TLS 1.2 (default: Go's)")
	flags.StringSliceVar(&f.curves, "tls-curve-preferences", nil,
		"key exchange `names` or numbers, such as X25519 (default: Go's)")
	flags.StringVar(&f.ProfileAddress, "pprof-bind-address", "",
		"`address` for /debug/pprof, such as 127.0.0.1:6060, with no authorisation (default: off)")
}

// check validates the flags and fills in Options. The caller sets Security.Review, which needs a client.
func (f *monitorFlags) check() error {
	// MetalLB takes 0 for off.
	if f.ProfileAddress == "0" {
		f.ProfileAddress = ""
	}
	if f.ProfileAddress != "" {
		_, port, _ := net.SplitHostPort(f.ProfileAddress)
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
			return fmt.Errorf("--pprof-bind-address %q has no port: use an address like 127.0.0.1:6060",
				f.ProfileAddress)
		}
	}
	if f.MetricsPort != 0 && f.MetricsPort == f.HealthPort {
		return fmt.Errorf("--port and --health-probe-port are both %d: give each its own", f.MetricsPort)
	}
	if !f.secure && f.certDir == "" {
		return nil
	}
	f.Security = &monitor.Security{CertDir: f.certDir}
	return f.Security.SetTLS(f.tlsVersion, f.ciphers, f.curves)
}
