package migrate

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/config/document"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

// The reasons of a migration's own problems.
const (
	addressOutsidePools reason.Reason = "AddressOutsidePools"
	bgpGap              reason.Reason = "BGPGap"
	cpuLimit            reason.Reason = "CPULimit"
	managedElsewhere    reason.Reason = "ManagedElsewhere"
	nameTaken           reason.Reason = "NameTaken"
	nodeNotReady        reason.Reason = "NodeNotReady"
	refused             reason.Reason = "Refused"
	secondInstall       reason.Reason = "SecondInstall"
	staysBehind         reason.Reason = "StaysBehind"
	unreadByMetalLB     reason.Reason = "UnreadByMetalLB"
)

func (m *Migration) check(ctx context.Context) error {
	input, err := m.readConfiguration(ctx)
	if err != nil {
		return err
	}
	for _, o := range m.inventory.elsewhere {
		m.report(config.Error, o.GetKind(), o.GetName(), secondInstall,
			"a second MetalLB runs in namespace "+o.GetNamespace()+", with the same CRDs and webhook",
			"uninstall one of them first")
	}
	if !m.replacing {
		return nil
	}
	result := config.Load(input)
	m.Problems = append(m.Problems, result.Problems...)
	m.loaded = result.Config
	m.checkAddresses(result.Config)
	m.checkCosts()
	m.checkManagers()
	m.checkExcludeList()
	if err := m.forecast(ctx); err != nil {
		return err
	}
	if err := m.checkPeers(ctx, result.Config); err != nil {
		return err
	}
	for _, node := range m.notReady {
		m.report(config.Warning, "Node", node, nodeNotReady,
			"the node is not Ready, so the image cannot be checked there", "see that it has the image when it returns")
	}
	if len(m.inventory.frr) > 0 {
		m.report(config.Warning, frrKind.Kind, m.inventory.frr[0].GetName(), staysBehind,
			"frr-k8s will keep running, with none of MetalLB's sessions",
			"delete it afterwards, unless you use it for more")
	}
	return m.checkWrites(ctx)
}

// checkCosts says what the migration costs even if all goes well.
func (m *Migration) checkCosts() {
	if peers := m.loaded.Peers; len(peers) > 0 && len(m.inventory.speakers) > 0 {
		m.report(config.Warning, string(config.KindPeer), peers[0].Name, bgpGap,
			"each router will have no route for up to 2 s, or for as long as it holds off a new session, "+
				"because it takes one session from a node and MetalLB's must end first",
			"migrate when traffic may pause for that long")
	}
	if limit, limited := m.install.Values.Speaker.Resources.Limits[corev1.ResourceCPU]; limited {
		m.report(config.Warning, daemonSetKind.Kind, "speaker", cpuLimit,
			"it keeps MetalLB's CPU limit of "+limit.String()+", and throttling can delay a failover by 100 ms",
			"afterwards, take the limit out of the values file and upgrade")
	}
}

// readConfiguration returns what Fairlead would load, and keeps the objects for the backup.
func (m *Migration) readConfiguration(ctx context.Context) (config.Input, error) {
	input := config.Input{Namespace: m.install.Namespace, Passwords: map[string]config.Password{}}
	for _, name := range append([]config.Kind{config.KindLegacyPool}, config.Kinds()...) {
		objects, err := m.cluster.list(ctx, m.inventory.storedKind(string(name)), "", "")
		if err != nil {
			return input, err
		}
		for _, o := range objects {
			input.Objects = append(input.Objects, document.FromValue(o.Object))
		}
		m.configuration = append(m.configuration, objects...)
	}
	configMaps, err := m.cluster.list(ctx, configMapKind, m.install.Namespace, "")
	if err != nil {
		return input, err
	}
	for _, o := range configMaps {
		data, _, _ := unstructured.NestedStringMap(o.Object, "data")
		_, labelled := o.GetLabels()[v1alpha1.ConfigLabel]
		if _, legacy := data["config"]; labelled || legacy {
			input.ConfigMaps = append(input.ConfigMaps, config.ConfigMap{
				Namespace: o.GetNamespace(), Name: o.GetName(), Labelled: labelled, Data: data,
			})
			m.configuration = append(m.configuration, o)
		}
	}
	return input, m.readPasswords(ctx, input.Passwords)
}

func (m *Migration) readPasswords(ctx context.Context, passwords map[string]config.Password) error {
	secrets, err := m.cluster.list(ctx, secretKind, m.install.Namespace, "")
	for _, secret := range secrets {
		if _, found, _ := unstructured.NestedString(secret.Object, "data", "password"); found {
			passwords[secret.GetName()] = passwordOf(secret)
		}
		if slices.ContainsFunc(m.configuration, func(peer *object) bool {
			name, _, _ := unstructured.NestedString(peer.Object, "spec", "passwordSecret", "name")
			return name == secret.GetName()
		}) {
			m.configuration = append(m.configuration, secret)
		}
	}
	return err
}

func passwordOf(secret *object) config.Password {
	encoded, _, _ := unstructured.NestedString(secret.Object, "data", "password")
	password, _ := base64.StdEncoding.DecodeString(encoded) // The API server encoded it.
	return config.Password(password)
}

// storedKind returns a metallb.io kind in the version that is stored, which can be read with no conversion webhook.
func (s *inventory) storedKind(name string) kind {
	stored := kind{Group: "metallb.io", Version: "v1beta1", Kind: name}
	for _, crd := range s.crds {
		if crdName, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "kind"); crdName != name {
			continue
		}
		if versions, _, _ := unstructured.NestedStringSlice(crd.Object, "status", "storedVersions"); len(versions) > 0 {
			stored.Version = versions[len(versions)-1]
		}
	}
	return stored
}

func (m *Migration) serviceAddresses(ctx context.Context) (map[string][]string, error) {
	services, err := listAs[corev1.Service](ctx, m.cluster, serviceKind, "", "")
	addresses := map[string][]string{}
	for _, service := range services {
		class := ""
		if service.Spec.LoadBalancerClass != nil {
			class = *service.Spec.LoadBalancerClass
		}
		if service.Spec.Type != corev1.ServiceTypeLoadBalancer || class != m.install.Values.LoadBalancerClass {
			continue
		}
		held := []string{}
		for _, ingress := range service.Status.LoadBalancer.Ingress {
			if ingress.IP != "" {
				held = append(held, ingress.IP)
			}
		}
		addresses[service.Namespace+"/"+service.Name] = held
	}
	return addresses, err
}

// checkAddresses refuses to go on if Fairlead would not know how to announce an address that is in use.
func (m *Migration) checkAddresses(loaded *config.Config) {
	for _, service := range slices.Sorted(maps.Keys(m.addresses)) {
		for _, text := range m.addresses[service] {
			if address, err := netip.ParseAddr(text); err != nil || loaded.PoolOf(address) == nil {
				m.report(config.Error, "Service", service, addressOutsidePools,
					fmt.Sprintf("its address %q is in no pool that Fairlead can read", text),
					"add or fix that pool; for the old ConfigMap or an AddressPool, put what fairlead convert "+
						"prints in a ConfigMap labelled "+v1alpha1.ConfigLabel)
			}
		}
	}
}

// checkManagers looks for whatever would put MetalLB back, beside Fairlead or over it.
func (m *Migration) checkManagers() {
	for _, o := range m.inventory.workloads() {
		if owner := metav1.GetControllerOf(o); owner != nil {
			m.report(config.Error, o.GetKind(), o.GetName(), managedElsewhere,
				fmt.Sprintf("%s %q owns it and would make it again", owner.Kind, owner.Name),
				"stop its operator, then delete the owner with --cascade=orphan")
		}
		if manager := managerOf(o, m.inventory.releases); manager != "" {
			m.report(config.Warning, o.GetKind(), o.GetName(), managedElsewhere,
				manager+" manages it, and may put MetalLB back or delete its CRDs",
				"before --apply, have it let go of MetalLB without deleting anything")
		}
	}
}

// instanceLabel is how Argo CD tracks objects before its version 3. Helm charts set it too.
const instanceLabel = "app.kubernetes.io/instance"

// gitOpsTools are known by a part of the labels or annotations that they put on what they manage.
var gitOpsTools = []struct{ mark, name string }{
	{"argocd.argoproj.io/", "Argo CD"}, {"toolkit.fluxcd.io/", "Flux"},
	{"objectset.rio.cattle.io/", "k3s's manifests folder"},
}

func gitOpsManager(o *object) string {
	marks := slices.Concat(slices.Collect(maps.Keys(o.GetLabels())), slices.Collect(maps.Keys(o.GetAnnotations())))
	for _, entry := range o.GetManagedFields() {
		if strings.HasPrefix(entry.Manager, "argocd") {
			return "Argo CD"
		}
	}
	for _, known := range gitOpsTools {
		if slices.ContainsFunc(marks, func(mark string) bool { return strings.Contains(mark, known.mark) }) {
			return known.name
		}
	}
	return ""
}

func managerOf(o *object, releases []*object) string {
	if manager := gitOpsManager(o); manager != "" {
		return manager
	}
	release := o.GetAnnotations()[helmReleaseAnnotation]
	if instance := o.GetLabels()[instanceLabel]; instance != "" && release == "" {
		return fmt.Sprintf("Argo CD, by the label %s=%s, or whatever else has applied it without Helm,",
			instanceLabel, instance)
	}
	isRelease := func(r *object) bool { return r.GetLabels()["name"] == release }
	if release == "" || slices.ContainsFunc(releases, isRelease) {
		return ""
	}
	return fmt.Sprintf("Helm release %q, which is not a release of MetalLB's own chart in this namespace,", release)
}

// checkWrites tries each write as a dry run, so that the API server refuses none halfway through.
func (m *Migration) checkWrites(ctx context.Context) error {
	for _, o := range m.wanted {
		live, err := m.cluster.get(ctx, o.GroupVersionKind(), o.GetNamespace(), o.GetName())
		if err != nil {
			return err
		}
		if live != nil && o.GroupVersionKind() != crdKind && !isMetalLB(live) && !isFairlead(live) {
			m.report(config.Error, o.GetKind(), o.GetName(), nameTaken,
				"Fairlead needs this name, and the object has neither MetalLB's labels nor Fairlead's",
				"if it is MetalLB's, label it app=metallb; if not, rename it")
			continue
		}
		trial := o
		if live != nil && contains(m.inventory.workloads(), live) {
			// The old one will have been deleted, so its selector is no obstacle.
			trial = o.DeepCopy()
			trial.SetName("fairlead-" + o.GetName())
		}
		if err := m.cluster.tryPut(ctx, trial); err != nil {
			m.report(config.Error, o.GetKind(), o.GetName(), refused, err.Error(),
				"run this as a cluster administrator, and allow the object in any admission policy")
		}
	}
	return nil
}
