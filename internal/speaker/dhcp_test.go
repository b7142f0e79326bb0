package speaker

import "github.com/fairlead-lb/fairlead/internal/dhcp"

// noDHCP is a LAN without a DHCP server.
type noDHCP struct{}

func (noDHCP) Receive() []dhcp.Heard        { return nil }
func (noDHCP) Send([]dhcp.Packet, []string) {}
