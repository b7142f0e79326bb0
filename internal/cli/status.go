package cli

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/fairlead-lb/fairlead/internal/cli/diagnose"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const defaultWait = 2 * time.Minute

type statusFlags struct {
	*connection
	format      *outputFormat
	watch, wait bool
	limit       time.Duration
}

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show pools, Services, speakers and BGP sessions",
		Long: `Show how full each pool is, which node announces each Service, and the state of speakers and sessions.

The exit code is 1 if a Service is not ready, a role is not running, a BGP session is down, or the configuration has
an error.`,
		Example: `  fairlead status
  fairlead status -n shop --watch
  kubectl apply -f app.yaml && fairlead status --wait --timeout 1m
  fairlead status -o json | jq -r '.services[] | select(.ready | not) | .name'`,
		Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
	}
	f := statusFlags{format: addOutputFlag(cmd)}
	f.connection = addConnectionFlags(cmd, "show only this namespace's Services (default: all)")
	flags := cmd.Flags()
	flags.BoolVarP(&f.watch, "watch", "w", false, "keep it up to date; on a terminal in place, with changes marked")
	flags.BoolVar(&f.wait, "wait", false, "wait until there is no problem, and any upgrade has been rolled out")
	flags.DurationVar(&f.limit, "timeout", 0, "when to stop waiting or watching (default: 2m with --wait, else never)")
	flags.BoolP("all-namespaces", "A", false, "show the Services of every namespace, as it does without -n")
	cmd.MarkFlagsMutuallyExclusive("all-namespaces", "namespace")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return f.run(cmd.Context(), cmd.OutOrStdout()) }
	return cmd
}

func (f *statusFlags) run(ctx context.Context, w io.Writer) error {
	switch given := f.cmd.Flags().Changed("timeout"); {
	case given && !f.wait && !f.watch:
		return misuseError{errors.New("--timeout needs --wait or --watch; --request-timeout limits a single read")}
	case given && f.limit <= 0:
		return checkTimeout(f.limit, "2m")
	case !given && f.wait:
		f.limit = defaultWait
	}
	if err := f.open(); err != nil {
		return err
	}
	if f.wait || f.watch {
		return f.follow(ctx, w)
	}
	return f.look(ctx, func(_ context.Context, s *diagnose.Snapshot) error {
		if err := s.Complete(); err != nil {
			return err
		}
		status := f.statusOf(s)
		if err := f.print(w, status); err != nil || status.Healthy {
			return err
		}
		return errProblems
	})
}

func (f *statusFlags) statusOf(s *diagnose.Snapshot) *diagnose.Status {
	namespace := f.servicesNamespace(s)
	status := s.Status(namespace)
	if f.watch {
		status.History = s.Latest(view.Key{Namespace: namespace})
	}
	return &status
}

func (f *statusFlags) print(w io.Writer, status *diagnose.Status) error {
	text, err := f.render(w, status)
	if err == nil {
		_, err = io.WriteString(w, text)
	}
	return err
}

// render returns what is to be written to w.
func (f *statusFlags) render(w io.Writer, status *diagnose.Status) (string, error) {
	p := newPage(w)
	if *f.format == formatJSON {
		err := printJSON(&p.text, status)
		return p.text.String(), err
	}
	p.status(status)
	return p.text.String(), nil
}
