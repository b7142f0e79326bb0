package diagnose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// kubeVIPClass is the class that kube-vip serves unless it is given another.
const kubeVIPClass = "kube-vip.io/kube-vip-class"

// checkKubeVIP finds a kube-vip that announces Services besides the control plane's address. It runs under any name,
// as a DaemonSet, a Deployment or static pods.
func (s *Snapshot) checkKubeVIP(ctx context.Context) ([]Finding, error) {
	if !s.needsSpeakers() {
		return nil, nil // It may be the program that announces what Fairlead allocates.
	}
	var findings []Finding
	add := func(object, namespace, where string) {
		findings = append(findings, Finding{config.Warning, object, Note{
			OtherLoadBalancer,
			fmt.Sprintf("kube-vip runs in namespace %q and serves the same Services, so it puts their addresses on "+
				"a node of its own choice, and two nodes answer", namespace),
			`set its svc_enable to "false", which leaves it the control plane's address: ` + where,
		}})
	}
	var errs []error
	serves := func(namespace string, pod *corev1.PodSpec) bool {
		return slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool {
			if c.Name != "kube-vip" && !strings.HasPrefix(path.Base(c.Image), "kube-vip") {
				return false
			}
			env, err := s.environment(ctx, namespace, &c)
			errs = append(errs, err)
			return kubeVIPServes(env, slices.Concat(c.Command, c.Args), s.lbClass)
		})
	}
	for _, kind := range []string{"DaemonSet", "Deployment"} {
		resource := daemonSets.GroupVersion().WithResource(strings.ToLower(kind) + "s")
		workloads, err := list[workload](ctx, s.api, resource, metav1.NamespaceAll, "")
		errs = append(errs, err)
		for _, w := range workloads {
			if w.replicas() > 0 && serves(w.Namespace, &w.Spec.Template.Spec) {
				add(kind+"/"+w.Name, w.Namespace,
					fmt.Sprintf("kubectl -n %s edit %s %s", w.Namespace, strings.ToLower(kind), w.Name))
			}
		}
	}
	system, err := s.api.Builtin().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{})
	for _, pod := range system.Items {
		if _, static := pod.Annotations[corev1.MirrorPodAnnotationKey]; static && serves(pod.Namespace, &pod.Spec) {
			add("Pod/"+pod.Name, pod.Namespace, "edit its file in /etc/kubernetes/manifests on node "+pod.Spec.NodeName)
		}
	}
	return findings, errors.Join(append(errs, err)...)
}

// environment returns a container's variables, with those that it takes from ConfigMaps.
func (s *Snapshot) environment(ctx context.Context, namespace string, c *corev1.Container) (map[string]string, error) {
	var errs []error
	read := func(name string) map[string]string {
		configMap, err := s.api.Builtin().ConfigMaps(namespace).Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			return configMap.Data
		}
		if !apierrors.IsNotFound(err) {
			errs = append(errs, err)
		}
		return nil
	}
	env := map[string]string{}
	for _, source := range c.EnvFrom {
		if source.ConfigMapRef != nil {
			for key, value := range read(source.ConfigMapRef.Name) {
				env[source.Prefix+key] = value
			}
		}
	}
	for _, variable := range c.Env {
		env[variable.Name] = variable.Value
		if from := variable.ValueFrom; from != nil && from.ConfigMapKeyRef != nil {
			env[variable.Name] = read(from.ConfigMapKeyRef.Name)[from.ConfigMapKeyRef.Key]
		}
	}
	return env, errors.Join(errs...)
}

// kubeVIPServes reports whether a kube-vip serves the Services of a class, or those with none.
func kubeVIPServes(env map[string]string, flags install.CommandLine, class view.Class) bool {
	// A variable overrides its flag.
	enabled := func(variable, flag string) bool {
		on, err := strconv.ParseBool(env[variable])
		return on || err != nil && flags.Enabled(flag)
	}
	return enabled("svc_enable", "services") && class.Overlaps(view.Class{
		Name:    cmp.Or(env["lb_class_name"], flags.Value("lbClassName"), kubeVIPClass),
		Default: !enabled("lb_class_only", "lbClassOnly"),
	})
}
