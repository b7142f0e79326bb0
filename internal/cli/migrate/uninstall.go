package migrate

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
	"github.com/fairlead-lb/fairlead/internal/cli/install"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// dashboardName is the one object of the chart that may be in another namespace.
const dashboardName = "fairlead-dashboard"

// scraperName is the one Secret of the chart. Another with Fairlead's label may hold a BGP password.
const scraperName = "fairlead-scraper"

// removal takes one installation of Fairlead out of a cluster. Its steps look for what to remove when they run, since
// the roles write until they have stopped.
type removal struct {
	site
	// others are the workloads of Fairlead in other namespaces, and of MetalLB, which share the CRDs.
	others []*object
	// restored are the objects of MetalLB that take Fairlead's place, if any do.
	restored []*object
}

func newRemoval(ctx context.Context, c cluster, namespace string, restored []*object) (*removal, error) {
	s, err := newSite(ctx, c, namespace)
	if err != nil {
		return nil, err
	}
	var metalLB inventory
	if err := metalLB.findWorkloads(ctx, c, namespace); err != nil {
		return nil, err
	}
	ours, err := c.listAll(ctx, workloadKinds, "", install.Selector)
	ours = slices.DeleteFunc(ours, func(o *object) bool {
		role := role(o.GetLabels())
		return o.GetNamespace() == namespace || role != "controller" && role != "speaker"
	})
	r := &removal{site: s, others: slices.Concat(ours, metalLB.elsewhere), restored: restored}
	if len(restored) == 0 {
		r.others = append(r.others, metalLB.workloads()...)
	}
	return r, err
}

// PlanUninstall plans to remove Fairlead from a namespace, and to keep the configuration. It changes nothing.
func PlanUninstall(ctx context.Context, client Client, namespace string, timeout time.Duration) (
	*Procedure, error,
) {
	r, err := newRemoval(ctx, cluster{client, timeout}, namespace, nil)
	if err != nil {
		return nil, err
	}
	if record, err := r.cluster.get(ctx, configMapKind, namespace, recordName); err != nil {
		return nil, err
	} else if record != nil {
		return nil, fmt.Errorf("%s shows that a migration was cut short: finish it with fairlead migrate --apply, "+
			"or go back with fairlead migrate --undo", describe(record))
	}
	p := &Procedure{Steps: []*Step{}}
	if err := r.planStop(ctx, p, func() {}, func() {}); err != nil {
		return nil, err
	}
	if err := r.planCleanUp(ctx, p); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(r.others, isFairlead); i >= 0 && len(p.Steps) == 0 {
		return nil, fmt.Errorf("there is no Fairlead in namespace %s, but there is in %[2]s: add --namespace %[2]s",
			namespace, r.others[i].GetNamespace())
	}
	return p, nil
}

// planStop adds the steps that stop the roles, and remove what they have written. It calls beforeSpeakers to
// add any steps that still need the speakers, and afterSpeakers for those that need their state.
func (r *removal) planStop(ctx context.Context, p *Procedure, beforeSpeakers, afterSpeakers func()) error {
	workloads, err := r.cluster.listAll(ctx, workloadKinds, r.namespace, install.Selector)
	if err != nil {
		return err
	}
	pods, err := r.cluster.list(ctx, podKind, r.namespace, install.Selector)
	if err != nil {
		return err
	}
	running := len(workloads)+len(pods) > 0
	for _, o := range workloads {
		r.checkManager(p, o)
	}
	marked, err := r.marked(ctx)
	if err != nil {
		return err
	}
	state, err := r.state(ctx)
	// The controller goes first, so that the speakers announce for as long as they can.
	p.add(running, "stop Fairlead's controller", func(ctx context.Context) error {
		return r.stopFairlead(ctx, "controller", workloads)
	})
	p.add(running || len(marked) > 0, "take Fairlead's conditions off Services and the configuration", r.unmark)
	beforeSpeakers()
	p.add(running, "stop Fairlead's speakers", func(ctx context.Context) error {
		left, err := r.cluster.listAll(ctx, workloadKinds, r.namespace, install.Selector)
		if err != nil {
			return err
		}
		return r.stopFairlead(ctx, "speaker", left)
	})
	afterSpeakers()
	p.add(running || len(state) > 0, "delete their Leases, reports and state", r.removing(r.state))
	return err
}

// checkManager warns if something would install Fairlead again.
func (r *removal) checkManager(p *Procedure, workload *object) {
	if manager := gitOpsManager(workload); manager != "" {
		p.report(config.Warning, workload.GetKind(), workload.GetName(), managedElsewhere,
			manager+" manages it, and may put Fairlead back or delete its CRDs",
			"first have it let go of Fairlead without deleting anything")
	}
}

// planCleanUp adds the steps that delete the rest of the installation.
func (r *removal) planCleanUp(ctx context.Context, p *Procedure) error {
	installed, err := r.installed(ctx)
	if err != nil {
		return err
	}
	p.add(len(installed) > 0, "delete "+describe(installed...), r.removing(r.installed))
	crds, err := r.unusedCRDs(ctx)
	names := strings.ReplaceAll(describe(crds...), crdKind.Kind+"/", "")
	p.add(len(crds) > 0, "delete the CRDs that hold no configuration: "+names, func(ctx context.Context) error {
		crds, err := r.unusedCRDs(ctx)
		if err != nil {
			return err
		}
		return r.cluster.remove(ctx, crds...) // in order, so that a second run finds the rest
	})
	return err
}

func (r *removal) removing(find func(context.Context) ([]*object, error)) func(context.Context) error {
	return func(ctx context.Context) error {
		objects, err := find(ctx)
		if err != nil {
			return err
		}
		return forEach(ctx, objects, func(ctx context.Context, o *object) error { return r.cluster.remove(ctx, o) })
	}
}

// installed returns the objects of the manifest or chart that are neither workloads, CRDs nor configuration, and Helm's
// records of them.
func (r *removal) installed(ctx context.Context) ([]*object, error) {
	objects, err := r.cluster.listAll(ctx, []kind{
		accountKind, rbacKind("Role"), rbacKind("RoleBinding"), rbacKind("ClusterRole"), rbacKind("ClusterRoleBinding"),
		serviceKind, configMapKind, secretKind, webhooksKind, policyBindingKind, policyKind, budgetKind,
		monitoringKind("PodMonitor"), monitoringKind("ServiceMonitor"), monitoringKind("PrometheusRule"),
	}, "", install.Selector)
	if err != nil {
		return nil, err
	}
	objects = slices.DeleteFunc(objects, func(o *object) bool {
		_, configuration := o.GetLabels()[v1alpha1.ConfigLabel]
		usersSecret := o.GroupVersionKind() == secretKind && o.GetName() != scraperName
		return configuration || usersSecret || isLoadBalancer(o) || !r.owns(o) || contains(r.restored, o)
	})
	releases, err := findReleases(ctx, r.cluster, r.namespace, "fairlead")
	return append(objects, releases...), err
}

// owns reports whether an object with Fairlead's label belongs to this installation.
func (r *removal) owns(o *object) bool {
	switch {
	case o.GetNamespace() == r.namespace:
		return true
	case strings.HasPrefix(o.GetKind(), "Cluster"):
		return strings.HasPrefix(o.GetName(), r.namespace+":")
	case o.GroupVersionKind() == policyKind, o.GroupVersionKind() == policyBindingKind:
		return o.GetName() == r.namespace+".speaker"
	}
	return r.onlyFairlead() && (o.GroupVersionKind() == webhooksKind || o.GetName() == dashboardName)
}

func (r *removal) onlyFairlead() bool { return !slices.ContainsFunc(r.others, isFairlead) }

// state returns the objects that the roles create.
func (r *removal) state(ctx context.Context) ([]*object, error) {
	objects, err := r.cluster.listAll(ctx, append([]kind{leaseKind, configMapKind}, reportKinds...), r.namespace, "")
	return slices.DeleteFunc(objects, func(o *object) bool {
		switch o.GroupVersionKind() {
		case leaseKind:
			return o.GetName() != kube.LeaderLease && !strings.HasPrefix(o.GetName(), kube.SpeakerLeasePrefix)
		case configMapKind:
			return o.GetName() != config.MemoryName
		}
		return !writtenBy(o, speakerManager) && !writtenBy(o, "fairlead-controller")
	}), err
}

// speakerManager is the field manager of what Fairlead's speakers write.
const speakerManager = "fairlead-speaker"

func writtenBy(o *object, manager string) bool {
	return slices.ContainsFunc(o.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager == manager
	})
}

// marked returns the Services and configuration objects on which this installation has left its marks.
func (r *removal) marked(ctx context.Context) ([]*object, error) {
	var crds inventory
	if err := crds.findCRDs(ctx, r.cluster, ""); err != nil {
		return nil, err
	}
	kinds := []kind{serviceKind}
	for _, name := range config.Kinds() {
		kinds = append(kinds, crds.storedKind(string(name)))
	}
	objects, err := r.cluster.listAll(ctx, kinds, "", "")
	manager := (&kube.Client{Namespace: r.namespace}).StatusManager()
	return slices.DeleteFunc(objects, func(o *object) bool {
		own := o.GetNamespace() == r.namespace
		if o.GroupVersionKind() == serviceKind {
			own = writtenBy(o, manager)
		}
		return !own && !r.onlyFairlead() || edited(o, removeMarks) == nil
	}), err
}

func (r *removal) unmark(ctx context.Context) error {
	objects, err := r.marked(ctx)
	if err != nil {
		return err
	}
	return r.cluster.editStatuses(ctx, objects, removeMarks)
}

// removeMarks removes what only Fairlead's controller would keep true. A Service's addresses and the annotation that
// names their pool stay, so that it has them again under MetalLB or a new installation.
func removeMarks(o *object) {
	ours := []string{v1beta1.ReadyCondition}
	if o.GroupVersionKind() == serviceKind {
		ours = view.ServiceConditions
		for _, key := range []string{v1alpha1.ProvisionalAnnotation, v1alpha1.RenumberAnnotation} {
			unstructured.RemoveNestedField(o.Object, "metadata", "annotations", key)
		}
	}
	conditions, _, _ := unstructured.NestedSlice(o.Object, "status", "conditions")
	kept := slices.DeleteFunc(slices.Clone(conditions), func(condition any) bool {
		fields, _ := condition.(map[string]any)
		kind, _ := fields["type"].(string)
		return slices.Contains(ours, kind)
	})
	switch len(kept) {
	case len(conditions):
	case 0:
		unstructured.RemoveNestedField(o.Object, "status", "conditions")
	default:
		_ = unstructured.SetNestedSlice(o.Object, kept, "status", "conditions") // The path has just been read.
	}
}

// unusedCRDs returns those of Fairlead's CRDs that no other load balancer needs, and whose deletion would take no
// configuration with it.
func (r *removal) unusedCRDs(ctx context.Context) ([]*object, error) {
	// Without this one, the others are not Fairlead's.
	speakers, err := r.cluster.get(ctx, crdKind, "", kube.Speakers.GroupResource().String())
	if speakers == nil || !r.onlyFairlead() {
		return nil, err
	}
	var all inventory
	if err := all.findCRDs(ctx, r.cluster, ""); err != nil {
		return nil, err
	}
	var unused []*object
	for _, crd := range all.crds {
		name, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "kind")
		if len(r.others) > 0 || contains(r.restored, crd) || name == string(config.KindLegacyPool) {
			continue
		}
		if slices.Contains(config.Kinds(), config.Kind(name)) {
			objects, err := r.cluster.list(ctx, all.storedKind(name), "", "")
			if err != nil {
				return nil, err
			}
			if len(objects) > 0 {
				continue
			}
		}
		unused = append(unused, crd)
	}
	histories, err := r.cluster.get(ctx, crdKind, "", kube.Histories.GroupResource().String())
	if histories != nil {
		unused = append(unused, histories)
	}
	return append(unused, speakers), err
}
