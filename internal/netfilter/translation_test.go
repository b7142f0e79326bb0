package netfilter

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"regexp"
	"sync"
	"testing"
)

// A former holder that has lost its rules routes a passed packet back to the holder.
func TestAPacketThatComesBackFromTheFormerHolderIsNotPassedOnAgain(t *testing.T) {
	b := newBed(t, 3)
	first, holder, former := b.nodes[0], b.nodes[1], b.nodes[2]
	b.route(first)
	all := b.open("tcp", 1)

	former.nft("delete table inet proxy")
	former.sysctl("ipv4/ip_forward", "1")
	former.sysctl("ipv6/conf/all/forwarding", "1")
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	for i, addr := range serviceAddresses {
		own := holder.addresses()[i]
		former.ip("route add %s via %s", addr, own)
		rules := NewTranslation(slog.New(slog.DiscardHandler), netip.AddrPortFrom(addr, servicePort))
		running.Go(func() { holder.do(func() error { rules.Run(ctx); return nil }) })
		rules.Set(Targets{
			Link: "eth0", Self: own, Holder: own, Server: netip.AddrPortFrom(own, servicePort),
			Former: former.addresses()[i],
		})
	}
	b.wait("the rules", func() error {
		copies := regexp.MustCompile("dup to|TEE").FindAllString(holder.nft("list ruleset"), -1)
		if n := len(copies); n != len(serviceAddresses) {
			return fmt.Errorf("%d pass packets on", n)
		}
		return nil
	})
	b.route(holder)
	b.mustBeReset(all)
}
