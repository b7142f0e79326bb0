package cli

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/common/model"
	"github.com/spf13/cobra"

	"github.com/fairlead-lb/fairlead/internal/cli/diagnose"
	"github.com/fairlead-lb/fairlead/internal/view"
)

func historyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history [[NAMESPACE/]SERVICE]",
		Short: "List the moves, outages and changes of address, with their causes",
		Long: `List each move, outage and change of address, with its time, its cause and how long the Service was dark,
and draw a timeline for each Service. It needs none of Fairlead's pods, and has deleted Services too.`,
		Example: `  fairlead history
  fairlead history shop/web --since 12h
  fairlead history -o json | jq '.entries[] | select(.darkSeconds > 1)'`,
		Args: cobra.MaximumNArgs(1),
	}
	c := addConnectionFlags(cmd, "the Service's namespace or, with no Service, the only one to show (default: all)")
	format := addOutputFlag(cmd)
	var since time.Duration
	cmd.Flags().Func("since", "leave out what ended longer ago than this `duration`, such as 12h or 7d",
		func(text string) (err error) {
			since, err = parsePeriod(text)
			return err
		})
	cmd.ValidArgsFunction = c.completeService
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var key view.Key
		if len(args) > 0 {
			key, err = c.openFor(args[0])
		} else {
			err = c.open()
		}
		if err != nil {
			return err
		}
		h, err := readHistory(cmd.Context(), c, key, since)
		if err != nil {
			return err
		}
		if *format == formatJSON {
			return printJSON(cmd.OutOrStdout(), h)
		}
		p := newPage(cmd.OutOrStdout())
		p.history(h)
		return p.writeTo(cmd.OutOrStdout())
	}
	return cmd
}

// parsePeriod takes Go's durations, and Prometheus's, which have days and weeks.
func parsePeriod(text string) (time.Duration, error) {
	period, err := time.ParseDuration(text)
	if long, longErr := model.ParseDuration(text); longErr == nil {
		period, err = time.Duration(long), nil
	}
	if err != nil || period <= 0 {
		return 0, errors.New("give a length of time, such as 90m, 12h or 7d")
	}
	return period, nil
}

func readHistory(
	ctx context.Context, c *connection, key view.Key, since time.Duration,
) (h diagnose.History, err error) {
	err = c.look(ctx, func(ctx context.Context, s *diagnose.Snapshot) error {
		if err := s.Complete(); err != nil {
			return err
		}
		if key.Name == "" {
			key.Namespace = c.servicesNamespace(s)
		}
		h, err = s.History(ctx, key, since)
		return err
	})
	return h, err
}
