package cli

import (
	"fmt"
	"net/netip"

	"github.com/spf13/cobra"

	"github.com/fairlead-lb/fairlead/internal/cli/observe"
)

func observeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:    "observe [ADDRESS...]",
		Short:  "Ask this node's LANs who answers for addresses, as migrate does on each node",
		Hidden: true,
	}
	var request observe.Request
	flags := cmd.Flags()
	own := flags.StringSlice("node-addresses", nil, "the Node's `addresses`, whose links lead to a LAN")
	flags.StringSliceVar(&request.Interfaces, "interfaces", nil, "the `names` of further links that do")
	flags.UintSliceVar(&request.BGPPorts, "bgp-ports", nil, "also list the open connections to these `ports`")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if request.Addresses, err = parseAddresses(args); err != nil {
			return err
		}
		if request.NodeAddresses, err = parseAddresses(*own); err != nil {
			return err
		}
		report, err := observe.Run(cmd.Context(), request)
		if err != nil {
			return err
		}
		return printJSON(cmd.OutOrStdout(), report)
	}
	return cmd
}

func parseAddresses(texts []string) (addresses []netip.Addr, _ error) {
	for _, text := range texts {
		addr, err := netip.ParseAddr(text)
		if err != nil || addr.Zone() != "" {
			return nil, misuseError{fmt.Errorf("%q is no IP address: write one as 192.0.2.7 or 2001:db8::7", text)}
		}
		addresses = append(addresses, addr.Unmap())
	}
	return addresses, nil
}
