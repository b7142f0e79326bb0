package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/fairlead-lb/fairlead/internal/layer2/election"
)

func speakerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "speaker --node-name NAME",
		Short: "Draw Service addresses to this node, by ARP, NDP or BGP",
		Args:  cobra.NoArgs,
	}
	shared := addRoleFlags(cmd, obsoleteForSpeaker)
	options, flags := election.DefaultOptions(), cmd.Flags()
	flags.StringVar(&options.Node, "node-name", cmp.Or(os.Getenv("NODE_NAME"), os.Getenv("METALLB_NODE_NAME")),
		"`name` of this machine's Node (default: NODE_NAME, or METALLB_NODE_NAME)")
	pod := flags.String("pod-name", cmp.Or(os.Getenv("FAIRLEAD_POD_NAME"), os.Getenv("METALLB_POD_NAME")),
		"`name` of the speaker's pod, whose deletion tells an upgrade from a shutdown "+
			"(default: FAIRLEAD_POD_NAME, or METALLB_POD_NAME)")
	flags.DurationVar(&options.ProbeInterval, "probe-interval", options.ProbeInterval,
		"time between probes of a node that owns an address")
	retry := flags.Duration("probe-retry-interval", 0, fmt.Sprintf("time between probes after a miss "+
		"(default: %s, or the probe interval if that or --probe-misses is given)", options.RetryInterval))
	flags.IntVar(&options.ProbeMisses, "probe-misses", options.ProbeMisses,
		"unanswered probes in a row after which its addresses move")
	flags.IntVar(&options.Rate, "announce-rate", options.Rate,
		"most ARP or NDP `frames` sent on one link in any second, answers aside")
	flags.BoolVar(&options.StandIn, "stand-in", options.StandIn,
		"answer for a node whose speaker is away, with that node's MAC")
	flags.DurationVar(&options.LeaseDuration, "lease-duration", options.LeaseDuration,
		"how long a silent speaker keeps its addresses")
	ignoreExclude := flags.Bool("ignore-exclude-lb", false,
		"announce even if the node has the exclude-from-external-load-balancers label")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if flags.Changed("probe-interval") || flags.Changed("probe-misses") {
			// Those who set these two count on their product as the silence that is ridden out.
			options.RetryInterval, options.SilenceWithoutHandOver = options.ProbeInterval, 0
		}
		options.RetryInterval = cmp.Or(*retry, options.RetryInterval)
		if err := checkElection(options); err != nil {
			return misuseError{err}
		}
		return shared.run(cmd, func(ctx context.Context, r role) error {
			return runSpeaker(ctx, r, options, *pod, *ignoreExclude)
		})
	}
	return cmd
}

func checkElection(o election.Options) error {
	switch {
	case o.Node == "":
		return errors.New("--node-name is missing: give the name that kubectl get nodes lists for this machine")
	case o.ProbeInterval < 10*time.Millisecond || o.ProbeInterval > 10*time.Second:
		return fmt.Errorf("--probe-interval %s is out of range: use 10ms to 10s", o.ProbeInterval)
	case o.RetryInterval < 5*time.Millisecond || o.RetryInterval > o.ProbeInterval:
		return fmt.Errorf("--probe-retry-interval %s is out of range: use 5ms to the probe interval, which is %s",
			o.RetryInterval, o.ProbeInterval)
	case o.ProbeMisses < 3 || o.ProbeMisses > 100:
		return fmt.Errorf("--probe-misses %d is out of range: use 3 to 100", o.ProbeMisses)
	case o.Rate < 10:
		return fmt.Errorf("--announce-rate %d leaves no room beside the probes: use 10 or more", o.Rate)
	case o.LeaseDuration < 2*time.Second || o.LeaseDuration%time.Second != 0:
		return fmt.Errorf("--lease-duration %s cannot be used: give whole seconds, 2s or more", o.LeaseDuration)
	}
	return nil
}
