package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/fairlead-lb/fairlead/internal/cli/diagnose"
	"github.com/fairlead-lb/fairlead/internal/cli/install"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const serviceNamespaceUsage = "the Service's namespace (default: the context's)"

// connection is how a command that inspects a cluster finds it, and the install in it.
type connection struct {
	*kubeconfigFlags
	cmd              *cobra.Command
	installNamespace string
	lbClass          string

	api *kube.Inspector
	// timeout bounds each snapshot of the cluster, unless it is 0.
	timeout time.Duration
}

func addConnectionFlags(cmd *cobra.Command, namespaceUsage string) *connection {
	c := &connection{cmd: cmd, kubeconfigFlags: addKubeconfigFlags(cmd, namespaceUsage)}
	addCheckedFlag(cmd, &c.installNamespace, "fairlead-namespace", "",
		"`namespace` that Fairlead runs in (default: found in the cluster)", install.CheckNamespace)
	cmd.Flags().StringVar(&c.lbClass, "lb-class", "",
		"the `class` that the controller serves (default: found in the cluster)")
	addCompletion(cmd, clientcmd.FlagNamespace, c.completeNamespace)
	addCompletion(cmd, "fairlead-namespace", c.completeNamespace)
	return c
}

// open reads the kubeconfig, and asks the API server nothing.
func (c *connection) open() error {
	cfg, err := c.restConfig()
	if err != nil {
		return err
	}
	c.timeout = cfg.Timeout
	c.api, err = kube.NewInspector(cfg)
	return err
}

func (c *connection) target() diagnose.Target {
	target := diagnose.Target{Namespace: c.installNamespace, Hint: c.kubectl.Context.Namespace, Timeout: c.timeout}
	if c.cmd.Flags().Changed("lb-class") {
		target.LBClass = &c.lbClass
	}
	return target
}

// servicesNamespace is the one that -n limits a command to, or empty for all. Whoever names Fairlead's own namespace
// means the install, and must not be told that it has no Service.
func (c *connection) servicesNamespace(s *diagnose.Snapshot) string {
	if namespace := c.kubectl.Context.Namespace; namespace != s.Namespace {
		return namespace
	}
	return ""
}

// look takes a snapshot, and lets use ask the cluster more within the same time limit.
func (c *connection) look(ctx context.Context, use func(context.Context, *diagnose.Snapshot) error) error {
	if c.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.timeout)
		defer cancel()
	}
	snapshot, err := diagnose.Read(ctx, c.api, c.target())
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
		form := strings.TrimPrefix(c.cmd.Use, c.cmd.Name()+" ")
		return key, misuseError{fmt.Errorf("%q is not of the form %s", text, form)}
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
