package install

import (
	"encoding/json"
	"fmt"
	"net/netip"
)

// ControlPlane holds values for the API server's own address.
type ControlPlane struct {
	Address string `json:"address,omitzero"`
}

// ControlPlaneAddress returns the API server's address, by whichever means it was given. It is not valid if none was.
func (in *Install) ControlPlaneAddress() (netip.Addr, error) {
	var values struct{ ControlPlane ControlPlane }
	merged, err := in.mergedValues()
	if err == nil {
		err = json.Unmarshal(merged, &values)
	}
	text := values.ControlPlane.Address
	if err != nil || text == "" {
		return netip.Addr{}, err
	}
	address, err := netip.ParseAddr(text)
	if err != nil || !address.IsGlobalUnicast() || address.Zone() != "" {
		return netip.Addr{}, fmt.Errorf("%q cannot be the control plane's address: "+
			"give a free one like 192.168.1.40, with no port or prefix length", text)
	}
	return address, nil
}
