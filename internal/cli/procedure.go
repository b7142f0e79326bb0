package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/fairlead-lb/fairlead/internal/cli/migrate"
	"github.com/fairlead-lb/fairlead/internal/config"
)

// procedureFlags are those of a command that changes a cluster in steps.
type procedureFlags struct {
	*kubeconfigFlags
	format  *outputFormat
	timeout time.Duration
	dryRun  bool
	// howToApply begins the sentence that ends a dry run.
	howToApply string
}

// procedureReport is the JSON output of such a command.
type procedureReport struct {
	DryRun     bool            `json:"dryRun"`
	Problems   []problemJSON   `json:"problems"`
	Steps      []*migrate.Step `json:"steps"`
	Backup     string          `json:"backup,omitempty"`
	Values     string          `json:"values,omitempty"`
	Idle       []string        `json:"idle,omitempty"`
	Dark       []string        `json:"dark,omitempty"`
	Unheard    []string        `json:"unheard,omitempty"`
	Error      string          `json:"error,omitempty"`
	RolledBack bool            `json:"rolledBack,omitempty"`

	refused bool
}

func addProcedureFlags(cmd *cobra.Command, namespaceUsage string) *procedureFlags {
	f := &procedureFlags{format: addOutputFlag(cmd)}
	f.kubeconfigFlags = addKubeconfigFlags(cmd, namespaceUsage+" (default: "+config.DefaultNamespace+")")
	cmd.Flags().DurationVar(&f.timeout, "timeout", 5*time.Minute, "how long each step may wait for pods or Services")
	return f
}

func (f *procedureFlags) namespace() string {
	return cmp.Or(f.kubectl.Context.Namespace, config.DefaultNamespace)
}

// apiClient reads and writes objects, and reads what pods print or serve.
type apiClient struct {
	dynamic.Interface
	raw rest.Interface
}

func (c apiClient) Log(ctx context.Context, namespace, pod, container string) ([]byte, error) {
	return bodyOf(c.pod(namespace, pod, "log").Param("container", container).Do(ctx))
}

func (c apiClient) Metrics(ctx context.Context, namespace, pod string, port int32) ([]byte, error) {
	return bodyOf(c.pod(namespace, fmt.Sprint(pod, ":", port), "proxy/metrics").Do(ctx))
}

func (c apiClient) pod(namespace, name, path string) *rest.Request {
	return c.raw.Get().AbsPath("/api/v1/namespaces", namespace, "pods", name, path)
}

func bodyOf(result rest.Result) ([]byte, error) {
	body, _ := result.Raw() // Error has the same failure, in the server's own words.
	return body, result.Error()
}

func (f *procedureFlags) connect() (migrate.Client, error) {
	if err := checkTimeout(f.timeout, "5m"); err != nil {
		return nil, err
	}
	connection, err := f.restConfig()
	if err != nil {
		return nil, err
	}
	connection.QPS, connection.WarningHandler = -1, rest.NoWarnings{}
	raw, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(connection))
	return apiClient{dynamic.New(raw), raw}, err
}

// carryOut prints a procedure's problems and steps, and runs it unless a problem or a dry run forbids that.
func (f *procedureFlags) carryOut(cmd *cobra.Command, p *migrate.Procedure) (report procedureReport, err error) {
	w := cmd.OutOrStdout()
	if *f.format == formatJSON {
		w = io.Discard
	}
	say := func(line string) { fmt.Fprintln(w, plain(line)) }
	printProblems(w, p.Problems)
	switch {
	case config.Failed(p.Problems):
	case f.dryRun:
		for i := range p.Steps {
			say(p.Heading(i))
		}
	default:
		// The first Ctrl-C starts a roll-back, which must outlive the rest of a pipeline. The second ends the program.
		signal.Ignore(syscall.SIGPIPE)
		stop := context.AfterFunc(cmd.Context(), func() { signal.Reset(os.Interrupt, syscall.SIGTERM) })
		defer stop()
		err = p.Run(cmd.Context(), say)
	}
	return procedureReport{
		DryRun: f.dryRun, Steps: p.Steps, RolledBack: p.RolledBack, refused: config.Failed(p.Problems),
		Problems: problemsAsJSON(p.Problems),
	}, err
}

// conclude prints how a procedure has ended, and returns the command's error.
func (f *procedureFlags) conclude(w io.Writer, report procedureReport, failure error, needless, done string) error {
	if *f.format == formatJSON {
		if failure != nil {
			report.Error = failure.Error()
		}
		if err := printJSON(w, report); err != nil || failure == nil && !report.refused {
			return err
		}
		return errProblems
	}
	switch {
	case failure != nil:
		return failure
	case report.refused:
		fmt.Fprintln(w, "Nothing was changed. Fix the errors, and run this again.")
		return errProblems
	case len(report.Steps) == 0:
		fmt.Fprintln(w, needless)
	case f.dryRun:
		fmt.Fprintf(w, "This was a dry run. %s to carry out these steps.\n", f.howToApply)
	default:
		for line := range strings.SplitSeq(done, "\n") {
			fmt.Fprintln(w, plain(line))
		}
	}
	return nil
}
