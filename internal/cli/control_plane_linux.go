package cli

import (
	"context"
	"log/slog"
	"net/netip"

	"github.com/fairlead-lb/fairlead/internal/controlplane"
	"github.com/fairlead-lb/fairlead/internal/monitor"
)

func runMember(ctx context.Context, log *slog.Logger, mon *monitor.Monitor, api netip.AddrPort, f *memberFlags) error {
	return controlplane.Run(ctx, log, controlplane.Options{
		API: api, ServerPort: f.serverPort, Name: f.name,
		Interface: f.link, HealthURL: f.healthURL, TokenFile: f.tokenFile, Monitor: mon,
	})
}
