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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// kubeVIPClass is the class that kube-vip serves unless it is given another.
const kubeVIPClass = "kube-vip.io/kube-vip-class"

// checkKubeVIP finds a kube-vip that announces Services besides the control plane's address. It runs under any name,
// as a DaemonSet or as static pods.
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
	sets, err := list[workload](ctx, s.api, daemonSets, metav1.NamespaceAll, "")
	for _, d := range sets {
		if kubeVIPServes(&d.Spec.Template.Spec, s.lbClass) {
			add("DaemonSet/"+d.Name, d.Namespace, fmt.Sprintf("kubectl -n %s edit daemonset %s", d.Namespace, d.Name))
		}
	}
	system, podsErr := s.api.Builtin().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{})
	for _, pod := range system.Items {
		if _, static := pod.Annotations[corev1.MirrorPodAnnotationKey]; static && kubeVIPServes(&pod.Spec, s.lbClass) {
			add("Pod/"+pod.Name, pod.Namespace, "edit its file in /etc/kubernetes/manifests on node "+pod.Spec.NodeName)
		}
	}
	return findings, errors.Join(err, podsErr)
}

// kubeVIPServes reports whether a pod has a kube-vip that serves the Services of a class, or those with none.
func kubeVIPServes(pod *corev1.PodSpec, class view.Class) bool {
	return slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool {
		if c.Name != "kube-vip" && !strings.HasPrefix(path.Base(c.Image), "kube-vip") {
			return false
		}
		env, flags := map[string]string{}, install.CommandLine(slices.Concat(c.Command, c.Args))
		for _, variable := range c.Env {
			env[variable.Name] = variable.Value
		}
		// A variable overrides its flag.
		enabled := func(variable, flag string) bool {
			on, err := strconv.ParseBool(env[variable])
			return on || err != nil && flags.Enabled(flag)
		}
		return enabled("svc_enable", "services") && class.Overlaps(view.Class{
			Name:    cmp.Or(env["lb_class_name"], flags.Value("lbClassName"), kubeVIPClass),
			Default: !enabled("lb_class_only", "lbClassOnly"),
		})
	})
}
