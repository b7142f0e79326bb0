package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// completionTimeout is about as long as anyone waits after a tab.
const completionTimeout = 3 * time.Second

type directive = cobra.ShellCompDirective

func addCompletion(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	_ = cmd.RegisterFlagCompletionFunc(flag, complete) // It fails only for a flag that does not exist.
}

// completeService offers the LoadBalancers of the present namespace by name and, without -n, all by NAMESPACE/NAME.
func (c *connection) completeService(cmd *cobra.Command, args []string, typed string) ([]string, directive) {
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

func (c *connection) completeNamespace(cmd *cobra.Command, _ []string, typed string) ([]string, directive) {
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

func (c *connection) completeNode(cmd *cobra.Command, _ []string, typed string) ([]string, directive) {
	var names []string
	if c.open() == nil {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		nodes, _ := c.api.Builtin().Nodes().List(ctx, metav1.ListOptions{}) // It is empty after an error.
		for _, node := range nodes.Items {
			names = append(names, node.Name)
		}
	}
	return offer(names, typed)
}

func (f *kubeconfigFlags) completeContext(_ *cobra.Command, _ []string, typed string) ([]string, directive) {
	var names []string
	if kubeconfig, err := f.config().RawConfig(); err == nil {
		for name := range kubeconfig.Contexts {
			names = append(names, name)
		}
	}
	return offer(names, typed)
}

// offer returns the names that begin with what was typed, and that are safe to show in a terminal.
func offer(names []string, typed string) ([]string, directive) {
	slices.Sort(names)
	unfit := func(name string) bool { return !strings.HasPrefix(name, typed) || plain(name) != name }
	return slices.DeleteFunc(names, unfit), cobra.ShellCompDirectiveNoFileComp
}
