package cli

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/klog/v2"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/monitor"
	"github.com/fairlead-lb/fairlead/internal/monitor/metrics"
	"github.com/fairlead-lb/fairlead/internal/version"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// gcPercent lets the heap grow by half between collections, where Go lets it double.
const gcPercent = 50

// roleFlags are the flags that the controller and the speaker share.
type roleFlags struct {
	kubeconfig string
	namespace  string
	lbClass    view.Class
	logLevel   string
	monitor    monitorFlags
	obsolete   obsolete
}

// role is what a controller or a speaker starts with.
type role struct {
	client  *kube.Client
	lbClass view.Class
	log     *slog.Logger
	monitor *monitor.Monitor
}

func addRoleFlags(cmd *cobra.Command, ignored obsolete) *roleFlags {
	f := &roleFlags{obsolete: ignored}
	flags := cmd.Flags()
	flags.StringVar(&f.kubeconfig, "kubeconfig", "",
		"kubeconfig `file` (default: KUBECONFIG, ~/.kube/config, or the pod's service account)")
	flags.StringVarP(&f.namespace, "namespace", "n", os.Getenv("METALLB_NAMESPACE"),
		"namespace that holds the configuration (default: METALLB_NAMESPACE, the pod's own, or metallb-system)")
	flags.StringVar(&f.lbClass.Name, "lb-class", "",
		"serve only Services with this loadBalancerClass (default: only those with none)")
	flags.BoolVar(&f.lbClass.Default, "default-lb", false, "beside --lb-class, serve the Services with no class too")
	flags.StringVar(&f.logLevel, "log-level", "info", "debug, info, warn or error")
	f.monitor.add(cmd)
	ignored.accept(cmd)
	return f
}

// run connects, serves the health probes and metrics, and runs the role until the command's context ends.
func (f *roleFlags) run(cmd *cobra.Command, main func(context.Context, role) error) error {
	level, err := f.check()
	if err != nil {
		return misuseError{err}
	}
	log := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: level}))
	// client-go would repeat, at every retry, what internal/kube says once.
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	if level == slog.LevelDebug {
		klog.SetSlogLogger(log)
	}
	client, err := kube.Connect(cmd.Name(), f.kubeconfig, f.namespace, log)
	if err != nil {
		return err
	}
	log.Info("starting the "+cmd.Name(),
		"version", version.String(), "namespace", client.Namespace, "serves", f.lbClass.String())
	unused := tlsFlags
	if security := f.monitor.Security; security != nil {
		security.Review, unused = client.Review, nil
	}
	if ignored := f.obsolete.given(cmd, unused); len(ignored) > 0 {
		log.Info("ignoring settings that have no effect here", "settings", strings.Join(ignored, " "))
	}

	saveMemory(f.monitor.ProfileAddress != "")
	mon := monitor.New()
	node, _ := cmd.Flags().GetString("node-name") // The controller has no such flag.
	mon.Always(func(page *metrics.Page) { page.Add(metrics.BuildInfo, 1, cmd.Name(), version.String(), node) })
	mon.Always(client.Measure)
	ctx, cancel := context.WithCancel(cmd.Context())
	var servers sync.WaitGroup
	defer servers.Wait()
	defer cancel()
	servers.Go(func() { mon.Serve(ctx, log, f.monitor.Options) })
	return main(ctx, role{client, f.lbClass, log, mon})
}

// saveMemory tunes the Go runtime for a process that sits on every node, and is idle nearly all of the time.
func saveMemory(profiled bool) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	if !profiled {
		runtime.MemProfileRate = 0
	}
}

// check catches values that would otherwise have the role wait for ever, and returns the log level.
func (f *roleFlags) check() (slog.Level, error) {
	if err := install.CheckNamespace(f.namespace); f.namespace != "" && err != nil {
		return 0, fmt.Errorf("--namespace %w", err)
	}
	if f.lbClass.Name != "" && len(validation.IsQualifiedName(f.lbClass.Name)) > 0 {
		return 0, fmt.Errorf("--lb-class %q is not a class that a Service can have: use a name like example.com/lan",
			f.lbClass.Name)
	}
	level, err := parseLogLevel(f.logLevel)
	if err != nil {
		return 0, err
	}
	return level, f.monitor.check()
}

func parseLogLevel(text string) (slog.Level, error) {
	// "all" and "none" are MetalLB's.
	level, known := map[string]slog.Level{
		"all": slog.LevelDebug, "debug": slog.LevelDebug, "info": slog.LevelInfo,
		"warn": slog.LevelWarn, "error": slog.LevelError, "none": slog.LevelError + 1,
	}[strings.ToLower(text)]
	if !known {
		return 0, fmt.Errorf("--log-level %q is not known: use debug, info, warn or error", text)
	}
	return level, nil
}
