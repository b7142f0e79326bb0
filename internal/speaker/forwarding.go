package speaker

import (
	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// testPort returns a TCP port by which to test whether a node forwards an address, or 0 if it has none that is served.
func testPort(holders []placement.Holder) uint16 {
	for _, h := range holders {
		for _, port := range h.Service.Ports {
			if port.Protocol == "TCP" && h.Endpoints.Best != view.NoEndpoint {
				return uint16(port.Number)
			}
		}
	}
	return 0
}

// faults are the election's, as the Speaker object holds them.
func (s *speaker) faults() []v1alpha1.Fault {
	if s.machine == nil {
		return nil
	}
	var faults []v1alpha1.Fault
	for _, f := range s.machine.Faults() {
		faults = append(faults, v1alpha1.Fault{Node: f.Node, Note: f.Why.Note()})
	}
	return faults
}
