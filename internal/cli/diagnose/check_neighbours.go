package diagnose

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go4.org/netipx"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// k3s's ServiceLB labels the DaemonSet that it makes for each Service.
const (
	serviceLBName      = "svccontroller.k3s.cattle.io/svcname"
	serviceLBNamespace = "svccontroller.k3s.cattle.io/svcnamespace"
)

func (s *Snapshot) checkWebhooks(ctx context.Context) ([]Finding, error) {
	type webhook struct {
		Name string `json:"name"`
	}
	type configuration struct {
		metav1.ObjectMeta `json:"metadata"`
		Webhooks          []webhook `json:"webhooks"`
	}
	resource := schema.GroupVersionResource{
		Group: "admissionregistration.k8s.io", Version: "v1", Resource: "validatingwebhookconfigurations",
	}
	configurations, err := list[configuration](ctx, s.api, resource, "", "")
	var findings []Finding
	for _, c := range configurations {
		if slices.ContainsFunc(c.Webhooks, func(w webhook) bool { return install.IsMetalLBWebhook(w.Name) }) {
			findings = append(findings, Finding{config.Error, "ValidatingWebhookConfiguration/" + c.Name, Note{
				LeftoverWebhook,
				"MetalLB's webhooks are still registered, and refuse every edit of the configuration once MetalLB " +
					"has gone",
				"kubectl delete validatingwebhookconfiguration " + c.Name,
			}})
		}
	}
	return findings, err
}

// checkOtherBalancers finds other load balancers that take the same Services for theirs.
func (s *Snapshot) checkOtherBalancers(ctx context.Context) ([]Finding, error) {
	var findings []Finding
	proxies, err := list[workload](ctx, s.api, daemonSets, metav1.NamespaceAll, serviceLBName)
	var shared []string
	for _, d := range proxies {
		key := view.Key{Namespace: d.Labels[serviceLBNamespace], Name: d.Labels[serviceLBName]}
		if s.Mirror.Service(key) != nil {
			shared = append(shared, key.String())
		}
	}
	if len(shared) > 0 {
		findings = append(findings, Finding{config.Error, "DaemonSet/" + proxies[0].Name, Note{
			OtherLoadBalancer,
			"k3s's ServiceLB also serves " + some(shared) + ", and writes the nodes' addresses over Fairlead's",
			`add "disable: [servicelb]" to /etc/rancher/k3s/config.yaml on every server, ` +
				`or start it with --disable=servicelb, and restart k3s`,
		}})
	}
	// The first is how MetalLB's manifest and Fairlead label a controller, and the second how MetalLB's chart does.
	for _, selector := range []string{
		"app=metallb,component=controller", install.NameLabel + "=metallb,app.kubernetes.io/component=controller",
	} {
		controllers, listErr := list[workload](ctx, s.api, deployments, metav1.NamespaceAll, selector)
		err = errors.Join(err, listErr)
		for _, d := range controllers {
			ours := d.Labels[install.NameLabel] == "fairlead"
			if ours && d.Namespace == s.Namespace || d.replicas() == 0 ||
				!classOf(&d.Spec.Template).Overlaps(s.lbClass) {
				continue
			}
			what := "MetalLB"
			fix := "run fairlead migrate, uninstall it but keep the CRDs, or give one of the two another --lb-class"
			if ours {
				what = "another Fairlead"
				fix = "uninstall one of the two but keep the CRDs, or give one another --lb-class"
			}
			findings = append(findings, Finding{config.Error, "Deployment/" + d.Name, Note{
				OtherLoadBalancer,
				fmt.Sprintf("%s runs in namespace %q, and gives addresses to the same Services", what, d.Namespace),
				fix,
			}})
		}
	}
	return slices.Compact(findings), err
}

// checkKubeProxy reads kubeadm's ConfigMap. Where kube-proxy is set up otherwise, the speakers notice from its effect.
func (s *Snapshot) checkKubeProxy(ctx context.Context) ([]Finding, error) {
	const name = "kube-proxy"
	onLayer2 := func(p *config.Pool) bool {
		return len(p.L2) > 0 && slices.ContainsFunc(p.Ranges, func(r netipx.IPRange) bool { return r.From().Is4() })
	}
	if !slices.ContainsFunc(s.cluster.Config.Pools, onLayer2) {
		return nil, nil
	}
	cm, err := s.api.Builtin().ConfigMaps(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
	if err == nil {
		// A network plugin that replaces kube-proxy may leave its ConfigMap behind.
		_, err = s.api.Dynamic().Resource(daemonSets).Namespace(metav1.NamespaceSystem).Get(ctx, name,
			metav1.GetOptions{})
	}
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	var settings struct {
		Mode string
		IPVS struct{ StrictARP bool }
	}
	if err == nil {
		err = yaml.Unmarshal([]byte(cm.Data["config.conf"]), &settings)
	}
	if err != nil || settings.Mode != "ipvs" || settings.IPVS.StrictARP {
		return nil, err
	}
	return []Finding{{config.Error, "ConfigMap/" + name, Note{
		StrictARPOff,
		"kube-proxy runs in IPVS mode without strictARP, so every node answers ARP for every Service address",
		"set ipvs.strictARP: true with kubectl -n kube-system edit configmap kube-proxy, " +
			"then kubectl -n kube-system rollout restart daemonset kube-proxy",
	}}}, nil
}
