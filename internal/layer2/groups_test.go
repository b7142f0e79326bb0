package layer2

import (
	"context"
	"log/slog"
	"net/netip"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"
)

func TestFailedJoinIsRetriedUntilItWorks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var tries atomic.Int32
		g := newGroups(1)
		g.setOption = func(_, _, _ int, _ *unix.IPv6Mreq) error {
			if tries.Add(1) < 3 {
				return unix.ENODEV
			}
			return nil
		}
		go g.run(ctx, slog.New(slog.DiscardHandler))
		g.add(netip.MustParseAddr("ff02::1:ff00:f0"), 1)
		time.Sleep(time.Minute)
		if got := tries.Load(); got != 3 {
			t.Errorf("it tried to join %d times; want two failures and one success", got)
		}
	})
}
