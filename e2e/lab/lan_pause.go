package lab

import (
	"fmt"
	"strings"
	"time"
)

// DropFor is Drop for a period, and returns after it. The switch's kernel ends the fault, so a busy machine cannot
// lengthen it.
func (lan *LAN) DropFor(period time.Duration, matches ...string) {
	l := lan.lab
	l.t.Helper()
	table := fmt.Sprintf("bridge fault%d", l.nextSerial())
	l.fabric.Nft(`table %s {
		set during { type ifname; timeout %dms; elements = %s; }
		chain forward {
			type filter hook forward priority 0
			iifname != @during accept
			%s drop
		}
	}`, table, period.Milliseconds(), lan.Ports(l.hosts...), strings.Join(matches, " drop\n"))
	time.Sleep(period)
	l.fabric.Nft("delete table %s", table)
}

// BlockFor is Block for a period, as DropFor is Drop.
func (n *NIC) BlockFor(period time.Duration) {
	n.lan.lab.t.Helper()
	n.lan.DropFor(period, "iifname "+n.port, "oifname "+n.port)
}
