package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/fairlead-lb/fairlead/internal/cli/diagnose"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// completionTimeout is about as long as anyone waits after a tab.
const completionTimeout = 3 * time.Second

const kubectlFlagsHelp = "\n\nkubectl's other connection flags work too, such as --server, --token, --as and --request-timeout."

// connection is how a command that looks at a cluster finds it, and the install in it.
type connection struct {
	cmd     *cobra.Command
	rules   *clientcmd.ClientConfigLoadingRules
	kubectl clientcmd.ConfigOverrides
	install namespaceName
	lbClass string

	api *kube.Inspector
	// timeout bounds each look at the cluster, unless it is 0.
	timeout time.Duration
}

func addConnectionFlags(cmd *cobra.Command, namespaceUsage string) *connection {
	c := &connection{cmd: cmd, rules: clientcmd.NewDefaultClientConfigLoadingRules()}
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ContextOverrideFlags.Namespace.Description = namespaceUsage
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	kubectl := pflag.NewFlagSet("kubectl", pflag.ContinueOnError)
	clientcmd.BindOverrideFlags(&c.kubectl, kubectl, names)
	kubectl.VisitAll(func(f *pflag.Flag) { f.Hidden = f.Name != clientcmd.FlagContext && f.Name != clientcmd.FlagNamespace })
	cmd.Long += kubectlFlagsHelp

	flags := cmd.Flags()
	flags.AddFlagSet(kubectl)
	flags.StringVar(&c.rules.ExplicitPath, "kubeconfig", "", "kubeconfig `file` (default: KUBECONFIG, or ~/.kube/config)")
	flags.Var(&c.install, "fairlead-namespace", "namespace that Fairlead runs in (default: found in the cluster)")
	flags.StringVar(&c.lbClass, "lb-class", "", "the `class` that the controller serves (default: found in the cluster)")
	// These fail only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc(clientcmd.FlagNamespace, c.completeNamespace)
	_ = cmd.RegisterFlagCompletionFunc("fairlead-namespace", c.completeNamespace)
	_ = cmd.RegisterFlagCompletionFunc(clientcmd.FlagContext, c.completeContext)
	return c
}

func (c *connection) config() clientcmd.ClientConfig {
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(c.rules, &c.kubectl)
}

// open reads the kubeconfig, and asks the API server nothing.
func (c *connection) open() error {
	if given := c.kubectl.Context.Namespace; given != "" {
		if err := new(namespaceName).Set(given); err != nil {
			return misuseError{fmt.Errorf("--namespace %q: %w", given, err)}
		}
	}
	// client-go would print its own account of errors that the command reports.
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	cfg, err := c.config().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return errors.New("no cluster is configured: set KUBECONFIG, or give --kubeconfig (k3s keeps its own in /etc/rancher/k3s/k3s.yaml)")
	}
	if err != nil {
		return misuseError{fmt.Errorf("reading the kubeconfig: %w", err)}
	}
	c.timeout = cfg.Timeout
	c.api, err = kube.NewInspector(cfg)
	return err
}

// look takes a snapshot, and lets use ask the cluster more within the same time limit.
func (c *connection) look(ctx context.Context, use func(context.Context, *diagnose.Snapshot) error) error {
	if c.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.timeout)
		defer cancel()
	}
	target := diagnose.Target{Namespace: string(c.install), Hint: c.kubectl.Context.Namespace}
	if c.cmd.Flags().Changed("lb-class") {
		target.LBClass = &c.lbClass
	}
	snapshot, err := diagnose.Read(ctx, c.api, target)
	if errors.Is(err, diagnose.ErrSeveralInstalls) {
		return misuseError{err}
	}
	if err != nil {
		return err
	}
	return use(ctx, snapshot)
}

// serviceKey reads NAME, NAMESPACE/NAME, or service/NAME as kubectl prints it. The namespace is empty if none is named.
func (c *connection) serviceKey(text string) (view.Key, error) {
	key, given := view.Key{Name: text}, c.kubectl.Context.Namespace
	if first, name, found := strings.Cut(text, "/"); found {
		key = view.Key{Namespace: first, Name: name}
		if first == "service" || first == "svc" {
			key.Namespace = ""
		} else if len(validation.IsDNS1123Label(first)) > 0 {
			key.Name = ""
		}
	}
	if len(validation.IsDNS1123Label(key.Name)) > 0 {
		return key, misuseError{fmt.Errorf("%q is not of the form %s", text, strings.TrimPrefix(c.cmd.Use, c.cmd.Name()+" "))}
	}
	if key.Namespace != "" && given != "" && key.Namespace != given {
		return key, misuseError{fmt.Errorf("%s is not in --namespace %q: leave one of the two out", key, given)}
	}
	return key, nil
}

// openFor opens the connection for a command about a Service, and returns that Service with the namespace that kubectl
// would use.
func (c *connection) openFor(service string) (view.Key, error) {
	key, err := c.serviceKey(service)
	if err == nil {
		err = c.open()
	}
	if err == nil && key.Namespace == "" {
		key.Namespace, _, err = c.config().Namespace()
	}
	return key, err
}

// completeService offers the LoadBalancers of the present namespace by name and, without -n, all by NAMESPACE/NAME.
func (c *connection) completeService(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 || c.open() != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	here, _, _ := c.config().Namespace() // The kubeconfig has just been read.
	services, err := c.api.Builtin().Services(c.kubectl.Context.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		// The user may be confined to one namespace. If this fails too, the list is empty.
		services, _ = c.api.Builtin().Services(here).List(ctx, metav1.ListOptions{})
	}
	var names []string
	for _, service := range services.Items {
		name := service.Namespace + "/" + service.Name
		if service.Namespace == here && !strings.Contains(typed, "/") {
			name = service.Name
		}
		if service.Spec.Type == corev1.ServiceTypeLoadBalancer {
			names = append(names, name)
		}
	}
	return offer(names, typed)
}

func (c *connection) completeNamespace(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	var names []string
	if c.open() == nil {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		namespaces, _ := c.api.Builtin().Namespaces().List(ctx, metav1.ListOptions{}) // It is empty after an error.
		for _, namespace := range namespaces.Items {
			names = append(names, namespace.Name)
		}
	}
	return offer(names, typed)
}

func (c *connection) completeContext(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	var names []string
	if kubeconfig, err := c.config().RawConfig(); err == nil {
		for name := range kubeconfig.Contexts {
			names = append(names, name)
		}
	}
	return offer(names, typed)
}

func offer(names []string, typed string) ([]string, cobra.ShellCompDirective) {
	slices.Sort(names)
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, typed) || plain(name) != name }), cobra.ShellCompDirectiveNoFileComp
}
