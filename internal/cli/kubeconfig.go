package cli

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
)

// kubeconfigFlags are kubectl's flags, by which a command finds a cluster.
type kubeconfigFlags struct {
	rules   *clientcmd.ClientConfigLoadingRules
	kubectl clientcmd.ConfigOverrides
}

// addKubeconfigFlags declares all of kubectl's connection flags, and leaves the rare ones out of the help.
func addKubeconfigFlags(cmd *cobra.Command, namespaceUsage string) *kubeconfigFlags {
	f := &kubeconfigFlags{rules: clientcmd.NewDefaultClientConfigLoadingRules()}
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ContextOverrideFlags.Namespace.Description = namespaceUsage
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	kubectl := pflag.NewFlagSet("kubectl", pflag.ContinueOnError)
	clientcmd.BindOverrideFlags(&f.kubectl, kubectl, names)
	kubectl.VisitAll(func(flag *pflag.Flag) {
		flag.Hidden = flag.Name != clientcmd.FlagContext && flag.Name != clientcmd.FlagNamespace
	})
	cmd.Long += "\n\nkubectl's other connection flags work too, such as --server, --token, --as and --request-timeout."
	cmd.Flags().AddFlagSet(kubectl)
	cmd.Flags().StringVar(&f.rules.ExplicitPath, "kubeconfig", "",
		"kubeconfig `file` (default: KUBECONFIG, or ~/.kube/config)")
	addCompletion(cmd, clientcmd.FlagContext, f.completeContext)
	return f
}

func (f *kubeconfigFlags) config() clientcmd.ClientConfig {
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(f.rules, &f.kubectl)
}

// restConfig reads the kubeconfig, and asks the API server nothing.
func (f *kubeconfigFlags) restConfig() (*rest.Config, error) {
	if given := f.kubectl.Context.Namespace; given != "" {
		if err := install.CheckNamespace(given); err != nil {
			return nil, misuseError{fmt.Errorf("--namespace %w", err)}
		}
	}
	// client-go would print its own account of errors that the command reports.
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	cfg, err := f.config().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured: set KUBECONFIG, or give --kubeconfig " +
			"(k3s keeps its own in /etc/rancher/k3s/k3s.yaml)")
	}
	if err != nil {
		return nil, misuseError{fmt.Errorf("reading the kubeconfig: %w", err)}
	}
	return cfg, nil
}
