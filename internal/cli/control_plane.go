package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/fairlead-lb/fairlead/internal/controlplane/report"
	"github.com/fairlead-lb/fairlead/internal/monitor"
	"github.com/fairlead-lb/fairlead/internal/monitor/metrics"
	"github.com/fairlead-lb/fairlead/internal/version"
)

// A member's ports differ from a speaker's, since the two can share a node.
const memberHealthPort, memberMetricsPort = 17474, 7474

// memberFlags are the flags of control-plane.
type memberFlags struct {
	address, name, link, healthURL, tokenFile, logLevel string
	port, serverPort                                    uint16
	monitor                                             monitor.Options
}

func controlPlaneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "control-plane --address IP",
		Short: "Hold the API server's own address, on each control-plane machine",
		Example: `  fairlead control-plane --address 192.168.1.40
  fairlead control-plane --address 192.168.1.40 --port 8443`,
		Args: cobra.NoArgs,
	}
	f, flags := &memberFlags{}, cmd.Flags()
	flags.StringVar(&f.address, "address", "", "the `IP` to hold: a free one on the machines' subnet")
	flags.Uint16Var(&f.port, "port", 6443, "`port` at which clients reach the API on that address")
	flags.Uint16Var(&f.serverPort, "server-port", 6443, "`port` on which each machine's API server listens")
	flags.StringVar(&f.link, "interface", "",
		"`name` of the interface to use (default: the one on the address's subnet)")
	flags.StringVar(&f.healthURL, "health-url", "",
		"`URL` that says whether this machine's API server is ready (default: its /readyz)")
	flags.StringVar(&f.tokenFile, "token-file", "",
		"`file` with a bearer token for that check, where anonymous access is off; it needs no rights")
	flags.StringVar(&f.name, "node-name", "", "`name` of this member (default: NODE_NAME, or the host's name)")
	flags.Uint16Var(&f.monitor.HealthPort, "health-probe-port", memberHealthPort,
		"`port` for /healthz and /readyz; 0 turns them off")
	flags.Uint16Var(&f.monitor.MetricsPort, "metrics-port", memberMetricsPort,
		"`port` for /metrics, over plain HTTP; 0 turns it off")
	flags.StringVar(&f.logLevel, "log-level", "info", "debug, info, warn or error")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		hostname, _ := os.Hostname() // check refuses an empty name
		f.name = cmp.Or(f.name, os.Getenv("NODE_NAME"), strings.ToLower(hostname))
		api, err := f.check()
		level, levelErr := parseLogLevel(f.logLevel)
		if err = cmp.Or(err, levelErr); err != nil {
			return misuseError{err}
		}
		log := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: level}))
		log.Info("starting a member of the control plane",
			"version", version.String(), "address", api, "member", f.name)
		saveMemory(false)
		mon := monitor.New()
		mon.Always(func(page *metrics.Page) { page.Add(metrics.BuildInfo, 1, cmd.Name(), version.String(), f.name) })
		ctx, cancel := context.WithCancel(cmd.Context())
		var servers sync.WaitGroup
		defer servers.Wait()
		defer cancel()
		servers.Go(func() { mon.Serve(ctx, log, f.monitor) })
		return runMember(ctx, log, mon, api, f)
	}
	return cmd
}

// check returns the address and port that clients use.
func (f *memberFlags) check() (api netip.AddrPort, err error) {
	address, err := netip.ParseAddr(f.address)
	health, healthErr := url.Parse(f.healthURL)
	isURL := healthErr == nil && health.Host != "" && (health.Scheme == "http" || health.Scheme == "https")
	switch ports := f.monitor; {
	case f.address == "":
		return api, errors.New("--address is missing: give the API server a free address of the machines' subnet")
	case err != nil || !address.IsGlobalUnicast() || address.Zone() != "":
		return api, fmt.Errorf("--address %q is not an address that a host can have: "+
			"give one like 192.168.1.40, with no port or prefix length", f.address)
	case f.port == 0 || f.serverPort == 0:
		return api, errors.New("--port and --server-port cannot be 0: the API server's usual port is 6443")
	case !report.ValidName(f.name):
		return api, fmt.Errorf("the name %q cannot be a member's: give --node-name the name of this machine's Node",
			f.name)
	case f.healthURL != "" && !isURL:
		return api, fmt.Errorf("--health-url %q is not a URL: give one like https://127.0.0.1:6443/readyz", f.healthURL)
	case ports.MetricsPort != 0 && ports.MetricsPort == ports.HealthPort:
		return api, fmt.Errorf("--metrics-port and --health-probe-port are both %d: give each its own",
			ports.HealthPort)
	case ports.MetricsPort == f.serverPort || ports.HealthPort == f.serverPort:
		return api, fmt.Errorf("port %d is the API server's: give --metrics-port and --health-probe-port others",
			f.serverPort)
	}
	return netip.AddrPortFrom(address.Unmap(), f.port), nil
}
