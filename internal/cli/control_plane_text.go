package cli

import (
	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/controlplane/report"
)

// controlPlanes is the part of status on the API server's addresses, if Fairlead holds any.
func (p *page) controlPlanes(planes []v1alpha1.ControlPlane) {
	shades := map[report.Health]colour{
		report.Ready: green, report.Alive: green, report.Unready: yellow, report.Down: red,
	}
	var rows [][]span
	for _, plane := range planes {
		address := plane.Address
		for _, m := range plane.Members {
			state := span{"Running", green}
			if !m.Running {
				state = span{"Away", red}
			}
			if m.Name == plane.Holder {
				state.text += ", holder"
			}
			server := span{m.Server, shades[report.Health(m.Server)]}
			rows, address = append(rows, append(uncoloured(address, m.Name, m.Address), state, server)), ""
		}
	}
	if len(rows) > 0 {
		p.titledTable("CONTROL-PLANE MEMBER ADDRESS STATE API-SERVER", rows)
	}
}
