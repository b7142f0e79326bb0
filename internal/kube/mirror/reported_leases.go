package mirror

import (
	"encoding/json"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
)

// storedLeasesKey is the annotation in which release 0.2.0 stored a speaker's leases. It goes with the node's first
// report after the upgrade, which repeats them in the status.
const storedLeasesKey = "fairlead.io/details"

// reportedLeases returns a Speaker's DHCP leases, which may be the only record of a grant or a renewal.
func reportedLeases(speaker *v1alpha1.Speaker) []v1alpha1.DHCPLease {
	var stored struct {
		Leases []v1alpha1.DHCPLease `json:"dhcpLeases"`
	}
	err := json.Unmarshal([]byte(speaker.Annotations[storedLeasesKey]), &stored)
	if err == nil && speaker.Status.DHCPLeases == nil {
		return stored.Leases
	}
	return speaker.Status.DHCPLeases
}
