package cli

import (
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// obsolete are settings of MetalLB's for things that Fairlead does not have: gossip, webhooks, FRR, a Pod of its own.
// They are accepted so that a workload keeps running when only its image is changed.
type obsolete struct {
	flags, switches, variables []string
}

var (
	obsoleteForController = obsolete{
		flags: []string{
			"pod-name", "ml-secret-name", "deployment", "webhook-mode", "webhook-secret", "cert-dir",
			"cert-service-name",
		},
		switches:  []string{"webhook-http2", "disable-cert-rotation"},
		variables: []string{"METALLB_POD_NAME", "METALLB_BGP_TYPE", "METALLB_ML_SECRET_NAME", "METALLB_DEPLOYMENT"},
	}
	obsoleteForSpeaker = obsolete{
		flags: []string{
			"host", "ml-bindaddr", "ml-bindport", "ml-labels", "ml-secret-key-path", "frrk8s-namespace",
			"bgp-debounce-timeout",
		},
		switches: []string{"ml-wan-config"},
		variables: []string{
			"METALLB_BGP_TYPE", "METALLB_HOST", "METALLB_ML_BIND_ADDR", "METALLB_ML_BIND_PORT",
			"METALLB_ML_LABELS", "METALLB_ML_SECRET_KEY_PATH", "FRRK8S_NAMESPACE", "METALLB_BGP_DEBOUNCE_TIMEOUT",
		},
	}
)

func (o obsolete) accept(cmd *cobra.Command) {
	const usage = "MetalLB's; has no effect"
	flags := cmd.Flags()
	for _, name := range o.flags {
		flags.String(name, "", usage)
	}
	for _, name := range o.switches {
		flags.Bool(name, false, usage)
	}
	for _, name := range slices.Concat(o.flags, o.switches) {
		flags.Lookup(name).Hidden = true
	}
}

// given names the obsolete flags and variables that are set, and any of the further flags that is.
func (o obsolete) given(cmd *cobra.Command, further []string) []string {
	var names []string
	for _, name := range slices.Concat(o.flags, o.switches, further) {
		if cmd.Flags().Changed(name) {
			names = append(names, "--"+name)
		}
	}
	for _, name := range o.variables {
		if os.Getenv(name) != "" {
			names = append(names, name)
		}
	}
	return names
}

// withTwoDashes lets a role's flags have one dash, as MetalLB's may.
func withTwoDashes(root *cobra.Command, args []string) []string {
	cmd, _, err := root.Find(args[:min(len(args), 1)])
	if err != nil || cmd.Flags().Lookup("health-probe-port") == nil {
		return args
	}
	args = slices.Clone(args)
	for i, arg := range args {
		name, _, _ := strings.Cut(arg, "=")
		if name, dashed := strings.CutPrefix(name, "-"); dashed && cmd.Flags().Lookup(name) != nil {
			args[i] = "-" + arg
		}
	}
	return args
}
