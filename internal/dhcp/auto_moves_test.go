package dhcp

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/ipam"
	"github.com/fairlead-lb/fairlead/internal/view"
)

func TestAnEndedLeaseInAutosOwnRangeIsNotTakenBack(t *testing.T) {
	w := newWorld(t, "auto")
	w.server = newServer("10.0.0.1", "10.0.0.240-10.0.0.249")
	w.apply("a", config.SharingAnnotation, "key")
	w.apply("b", config.SharingAnnotation, "key")
	w.apply("pinned", config.AddressesAnnotation, "10.0.0.245")
	w.after(time.Minute, "a=10.0.0.240 b=10.0.0.240 pinned=10.0.0.245")
	w.server = newServer("10.0.0.1", "10.0.0.100-10.0.0.199")
	w.after(15*time.Minute, "a=10.0.0.100 b=10.0.0.100 pinned=LeaseRefused")
}

func TestAutosAddressesFromBeforeTheServerCanBeSwapped(t *testing.T) {
	w := newWorld(t, "auto")
	w.server = newServer("10.0.0.1", "10.0.0.100-10.0.0.199")
	w.down = true
	w.apply("a", config.AddressesAnnotation, "10.0.0.239")
	w.apply("b", config.AddressesAnnotation, "10.0.0.240")
	w.after(soon, "a=10.0.0.239 b=10.0.0.240")
	w.down = false
	w.run(soon)
	w.apply("a", config.AddressesAnnotation, "10.0.0.240")
	w.apply("b", config.AddressesAnnotation, "10.0.0.239")
	w.after(time.Minute, "a=10.0.0.240 b=10.0.0.239")
	w.serverHas(0)
}

func TestAnExternalIPInAutosRangeIsNotTakenWithoutALease(t *testing.T) {
	w := newWorld(t, "10.0.0.50/32", "auto")
	w.run(soon)
	w.apply("web")
	web := w.services["web"]
	web.Spec.ExternalIPs = []netip.Addr{netip.MustParseAddr("10.0.0.240")}
	w.store(web)
	w.after(soon, "web=10.0.0.50!ExternalIPNotHeld")
}

// strandedBeside has the Service web stranded on 10.0.0.50, in a pool that now has the entry alone.
func strandedBeside(t *testing.T, entry string) *world {
	w := newWorld(t, "10.0.0.50/32")
	w.apply("web")
	w.after(step, "web=10.0.0.50")
	w.setPools(entry)
	w.after(soon, "web=10.0.0.50!Stranded")
	return w
}

func (w *world) askToRenumber(addrs ...string) {
	web := w.services["web"]
	web.Renumber = view.ParseAddresses(addrs)
	w.store(web)
}

func TestRenumberingOntoALease(t *testing.T) {
	for _, entry := range []string{"auto", "dhcp"} {
		t.Run(entry, func(t *testing.T) {
			w := strandedBeside(t, entry)
			moves, err := w.allocator.Moves(w.services["web"].Key)
			if err != nil || fmt.Sprint(moves) != fmt.Sprint([]ipam.Move{{From: w.services["web"].Addresses[0]}}) {
				t.Errorf("the plan is %v, %v", moves, err)
			}
			w.after(soon, "web=10.0.0.50!Stranded")
			w.serverHas(0)

			w.askToRenumber("10.0.0.50")
			w.after(step, "web=10.0.0.50!Stranded!LeasePending")
			w.after(soon, "web=10.0.0.100")
			w.serverHas(1)
		})
	}
}

func TestARenumberingThatIsWithdrawnLeavesNoLease(t *testing.T) {
	w := strandedBeside(t, "auto")
	w.down = true
	w.askToRenumber("10.0.0.50")
	w.after(5*time.Second, "web=10.0.0.50!Stranded!LeasePending")
	w.askToRenumber()
	w.run(step)
	w.down = false
	w.after(time.Minute, "web=10.0.0.50!Stranded")
	w.serverHas(0)
}

func TestRenumberStrandedOntoALease(t *testing.T) {
	w := strandedBeside(t, "auto")
	w.allocator.Configure(ipam.Setting{Config: w.cfg, RenumberStranded: true})
	w.after(soon, "web=10.0.0.100")
}
