package cli

import (
	"context"

	"github.com/fairlead-lb/fairlead/internal/layer2/election"
	"github.com/fairlead-lb/fairlead/internal/speaker"
)

func runSpeaker(ctx context.Context, r role, options election.Options, pod string, ignoreExclude bool) error {
	return speaker.Run(ctx, r.client, r.log, speaker.Options{
		Election: options, Pod: pod, LBClass: r.lbClass, IgnoreExcludeLabel: ignoreExclude, Monitor: r.monitor,
	})
}
