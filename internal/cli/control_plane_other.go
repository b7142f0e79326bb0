//go:build !linux

package cli

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"

	"github.com/fairlead-lb/fairlead/internal/monitor"
)

func runMember(context.Context, *slog.Logger, *monitor.Monitor, netip.AddrPort, *memberFlags) error {
	return errors.New("a member of the control plane runs only on Linux")
}
