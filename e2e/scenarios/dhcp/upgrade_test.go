package dhcp_test

import (
	"net/netip"
	"testing"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func TestLeasesAndAutoAddressesOfTheLastRelease(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(1), lab.NoKubeProxy(), lab.Running(lab.Revision(t, lab.LastRelease)),
		lab.ExpectDenials())
	router := dnsmasq(l)
	router.serve(nil)
	l.Apply(lab.AddressPool("leases", "addresses: [dhcp], autoAssign: false") +
		lab.AddressPool("lan", "addresses: [auto]") + lab.L2Advertisement("all", ""))
	web, early := l.Service("web", lab.IPv4Only(), lab.FromPool("leases")), l.Service("early", lab.IPv4Only())
	web.WaitReady()
	l.WaitHolds(early, "10.77.0.239")
	addr := web.Addresses()[0].String()

	l.Story(t, "a lease keeps its address and its client identifier", func(t *testing.T) {
		// Only the speaker's report has the last renewals.
		l.Controller.Stop()
		router.waitRenewal(addr)
		l.Build = lab.Checkout()
		l.Install()
		l.Nodes[0].Speaker.Restart()
		l.Controller.Start()
		l.Controller.WaitReady()
		router.waitRenewal(addr)
		router.waitListed(addr, " web ff:")
		l.WaitHolds(web, addr)
		l.WaitOwner(web, l.Nodes[0])
		mustHaveKeptLeases(t, l)
	})
	l.Story(t, "auto gets new addresses as leases, and keeps those that it gave out", func(t *testing.T) {
		late := l.Service("late", lab.IPv4Only())
		late.WaitReady()
		leased := late.Addresses()[0]
		router.waitListed(leased.String(), " late 01:")
		if !leased.Less(netip.MustParseAddr("10.77.0.170")) {
			t.Errorf("%s is not in the server's range", leased)
		}
		l.WaitVerdict(lab.Pools, l.Namespace, "lan", "True", "DHCP server 10.77.0.1, 1 of 16 leases: "+leased.String())
		l.WaitPrints("fairlead status", 0, `lan `+leased.String()+` \(auto\)`)
		l.WaitHolds(early, "10.77.0.239")
		l.WaitOwner(early, l.Nodes[0])
	})
}
