package migrate

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
)

// metalLBSelectors match the objects of MetalLB's manifest, and those of its chart. Fairlead's workloads carry
// app=metallb too, so the name label tells them apart.
var metalLBSelectors = []string{
	"app=metallb," + install.NameLabel + " notin (fairlead,metallb)", install.NameLabel + "=metallb",
}

func isFairlead(o *object) bool { return o.GetLabels()[install.NameLabel] == "fairlead" }

func isMetalLB(o *object) bool {
	return !isFairlead(o) && (o.GetLabels()["app"] == "metallb" || o.GetLabels()[install.NameLabel] == "metallb")
}

// role returns "controller" or "speaker" for the labels of those workloads and their pods.
func role(labels map[string]string) string {
	if component := labels["component"]; component == releasedComponent || component == ourReleasedComponent {
		return "speaker"
	} else if component != "" {
		return component
	}
	return labels["app.kubernetes.io/component"]
}

// inventory lists the objects of MetalLB that are in the cluster. Every run reads it anew, so a second run is safe.
type inventory struct {
	controllers, speakers []*object
	// elsewhere are MetalLB's workloads in other namespaces.
	elsewhere []*object
	webhooks  []*object
	crds      []*object
	// frr are the FRRConfigurations through which MetalLB has frr-k8s hold its BGP sessions.
	frr []*object
	// leftovers are MetalLB's RBAC objects, Services, Secrets and ConfigMaps, which are idle once its pods are gone.
	leftovers []*object
	// releases are the Secrets in which Helm records releases of MetalLB's chart.
	releases []*object
}

func (s *inventory) workloads() []*object { return slices.Concat(s.controllers, s.speakers) }

func readInventory(ctx context.Context, c cluster, namespace string) (*inventory, error) {
	s := &inventory{}
	for _, find := range []func(context.Context, cluster, string) error{
		s.findWorkloads, s.findCRDs, s.findFRR, s.findLabelled, s.findNamed, s.findWebhooks, s.findReleases,
	} {
		if err := find(ctx, c, namespace); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func listMetalLB(ctx context.Context, c cluster, k kind, namespace string) ([]*object, error) {
	var all []*object
	for _, selector := range metalLBSelectors {
		found, err := c.list(ctx, k, namespace, selector)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

func (s *inventory) findWorkloads(ctx context.Context, c cluster, namespace string) error {
	for _, k := range workloadKinds {
		found, err := listMetalLB(ctx, c, k, "")
		if err != nil {
			return err
		}
		for _, o := range found {
			switch role := role(o.GetLabels()); {
			case role != "controller" && role != "speaker":
			case o.GetNamespace() != namespace:
				s.elsewhere = append(s.elsewhere, o)
			case role == "controller":
				s.controllers = append(s.controllers, o)
			default:
				s.speakers = append(s.speakers, o)
			}
		}
	}
	return nil
}

func (s *inventory) findCRDs(ctx context.Context, c cluster, _ string) error {
	for _, plural := range []string{
		"addresspools", "bfdprofiles", "bgpadvertisements", "bgppeers", "communities", "configurationstates",
		"ipaddresspools", "l2advertisements", "servicebgpstatuses", "servicel2statuses",
	} {
		crd, err := c.get(ctx, crdKind, "", plural+".metallb.io")
		if err != nil {
			return err
		}
		if crd != nil {
			s.crds = append(s.crds, crd)
		}
	}
	return nil
}

// converting returns the CRDs that still call MetalLB's conversion webhook.
func (s *inventory) converting() []*object {
	return slices.DeleteFunc(slices.Clone(s.crds), func(crd *object) bool {
		strategy, _, _ := unstructured.NestedString(crd.Object, "spec", "conversion", "strategy")
		return strategy != "Webhook"
	})
}

func (s *inventory) findFRR(ctx context.Context, c cluster, _ string) error {
	found, err := c.list(ctx, frrKind, "", "")
	for _, o := range found {
		node, _, _ := unstructured.NestedString(o.Object,
			"spec", "nodeSelector", "matchLabels", "kubernetes.io/hostname")
		if o.GetName() == "metallb-"+node {
			s.frr = append(s.frr, o)
		}
	}
	return err
}

// findLabelled leaves out ConfigMaps and Secrets, since users label their own configuration and passwords alike.
func (s *inventory) findLabelled(ctx context.Context, c cluster, namespace string) error {
	for _, k := range []kind{
		accountKind, rbacKind("Role"), rbacKind("RoleBinding"),
		rbacKind("ClusterRole"), rbacKind("ClusterRoleBinding"), serviceKind,
	} {
		scope := namespace
		if strings.HasPrefix(k.Kind, "Cluster") {
			scope = ""
		}
		found, err := listMetalLB(ctx, c, k, scope)
		if err != nil {
			return err
		}
		for _, o := range found {
			if !isLoadBalancer(o) {
				s.leftovers = append(s.leftovers, o)
			}
		}
	}
	return nil
}

// findNamed finds the objects that MetalLB does not always label.
func (s *inventory) findNamed(ctx context.Context, c cluster, namespace string) error {
	type named struct {
		kind kind
		name string
	}
	wanted := []named{
		{serviceKind, "metallb-webhook-service"},
		{secretKind, "metallb-webhook-cert"}, {secretKind, "metallb-memberlist"},
		{configMapKind, excludeListName}, {configMapKind, "metallb-frr-startup"},
	}
	// In a namespace that MetalLB shares, names as plain as these may be another program's.
	if strings.Contains(namespace, "metallb") {
		wanted = append(wanted, named{serviceKind, "webhook-service"}, named{secretKind, "webhook-server-cert"},
			named{secretKind, "memberlist"}, named{configMapKind, "frr-startup"})
	}
	for _, n := range wanted {
		o, err := c.get(ctx, n.kind, namespace, n.name)
		if err != nil {
			return err
		}
		if o != nil && !isFairlead(o) && !contains(s.leftovers, o) {
			s.leftovers = append(s.leftovers, o)
		}
	}
	return nil
}

// findWebhooks goes by the names of the webhooks. That of their configuration was validating-webhook-configuration in
// some releases, which other programs use too.
func (s *inventory) findWebhooks(ctx context.Context, c cluster, _ string) error {
	configurations, err := c.list(ctx, webhooksKind, "", "")
	for _, o := range configurations {
		webhooks, _, _ := unstructured.NestedSlice(o.Object, "webhooks")
		if len(webhooks) > 0 && !slices.ContainsFunc(webhooks, isOthersWebhook) {
			s.webhooks = append(s.webhooks, o)
		}
	}
	return err
}

func isOthersWebhook(webhook any) bool {
	fields, _ := webhook.(map[string]any)
	name, _ := fields["name"].(string)
	return !install.IsMetalLBWebhook(name)
}

func isLoadBalancer(o *object) bool {
	serviceType, _, _ := unstructured.NestedString(o.Object, "spec", "type")
	return serviceType == "LoadBalancer"
}

func contains(objects []*object, o *object) bool {
	return slices.ContainsFunc(objects, func(other *object) bool { return describe(other) == describe(o) })
}
