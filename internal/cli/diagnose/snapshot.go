// Package diagnose reads a cluster, and works out what the commands report and plan. It changes nothing. Every verdict
// is package verdict's, so it needs none of Fairlead's pods and cannot disagree with them.
package diagnose

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/cli/install"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/ipam"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/kube/mirror"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/settings"
	"github.com/fairlead-lb/fairlead/internal/verdict"
	"github.com/fairlead-lb/fairlead/internal/view"
)

var (
	podsResource  = corev1.SchemeGroupVersion.WithResource("pods")
	nodesResource = corev1.SchemeGroupVersion.WithResource("nodes")
)

// Target says which install to look at. The zero value finds the only one.
type Target struct {
	// Namespace is the one that Fairlead runs in, if the user has said.
	Namespace string
	// Hint chooses among several installs, if it names the namespace of one.
	Hint string
	// LBClass is nil unless the user has said which class the controller serves.
	LBClass *string
	// Timeout bounds each list of the cluster, unless it is 0.
	Timeout time.Duration
}

// reader holds what has been listed of a cluster. Each snapshot is made from it, and its watches keep it up to date.
type reader struct {
	api     *kube.Inspector
	target  Target
	lbClass view.Class
	found   installation
	reading *mirror.Reading
	unread  map[string]error
	// services has every key that the mirror has told of, and still has a record for.
	services map[view.Key]bool

	tracked struct {
		deployments, daemonSets mirror.Tracked[workload]
		pods                    mirror.Tracked[corev1.Pod]
		nodes                   mirror.Tracked[taintedNode]
		speakers                mirror.Tracked[v1alpha1.Speaker]
		histories               mirror.Tracked[v1alpha1.History]
	}
}

// taintedNode is what the roles' views of a Node leave out.
type taintedNode struct {
	Metadata struct {
		Name string `json:"name"`
	} `json:"metadata"`
	Spec struct {
		Taints []corev1.Taint `json:"taints"`
	} `json:"spec"`
}

// Snapshot is one look at a cluster.
type Snapshot struct {
	*reader
	installation
	Mirror *mirror.Mirror
	// Unread has the error of each resource that the verdicts depend on, and that could not be listed.
	Unread map[string]error
	// Leader is the controller whose Lease is in date, or empty.
	Leader string

	speakers  map[string]v1alpha1.SpeakerStatus
	taints    map[string][]corev1.Taint
	pods      []corev1.Pod
	histories []v1alpha1.History
	// These say why the pods or the histories are not known. No verdict depends on either.
	podsUnread, historiesUnread error
	allocationOnly              bool

	// These are what a controller that started now would decide.
	inForce   *settings.Settings
	loaded    config.Result
	evaluator *verdict.Evaluator
	cluster   *placement.Cluster
	allocator *ipam.Allocator
	// verdicts has every LoadBalancer Service, of whatever class, by namespace and name.
	verdicts []verdict.Verdict
}

// source is the cluster together with what is in force in it.
type source struct {
	*mirror.Mirror
	*settings.Settings
}

// Read looks at a cluster. It fails only if that cannot be reached: see Snapshot.Complete for the rest.
func Read(ctx context.Context, api *kube.Inspector, target Target) (*Snapshot, error) {
	if target.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, target.Timeout)
		defer cancel()
	}
	found, err := findInstall(ctx, api, target)
	if err != nil {
		return nil, err
	}
	r := &reader{api: api, target: target, found: found}
	class := classOf(found.controllerPod())
	class.Name = ptr.Deref(target.LBClass, class.Name)
	s := r.read(ctx, class)
	if class, differs := s.classServed(); differs && target.LBClass == nil {
		s = r.read(ctx, class)
	}
	for _, resource := range slices.Sorted(maps.Keys(r.unread)) {
		if err := unreachable(r.unread[resource]); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (r *reader) read(ctx context.Context, lbClass view.Class) *Snapshot {
	namespace := r.found.Namespace
	r.lbClass, r.services, r.reading = lbClass, map[view.Key]bool{}, mirror.NewReading(r.api, namespace, lbClass)
	r.tracked.deployments = mirror.Track[workload](r.reading, deployments, metav1.NamespaceAll, controllerLabels)
	r.tracked.daemonSets = mirror.Track[workload](r.reading, daemonSets, metav1.NamespaceAll, speakerLabels)
	r.tracked.pods = mirror.Track[corev1.Pod](r.reading, podsResource, namespace, install.Selector)
	r.tracked.nodes = mirror.Track[taintedNode](r.reading, nodesResource, "", "")
	r.tracked.speakers = mirror.Track[v1alpha1.Speaker](r.reading, kube.Speakers, namespace, "")
	r.tracked.histories = mirror.Track[v1alpha1.History](r.reading, kube.Histories, namespace, "")
	r.unread = r.reading.List(ctx)
	return r.snapshot()
}

// snapshot asks the API server nothing.
func (r *reader) snapshot() *Snapshot {
	s := &Snapshot{
		reader: r, installation: r.found, Mirror: r.reading.Mirror, Unread: maps.Clone(r.unread),
		speakers: map[string]v1alpha1.SpeakerStatus{}, taints: map[string][]corev1.Taint{},
	}
	for _, key := range s.Mirror.Drain().Services {
		r.services[key] = true
	}
	maps.DeleteFunc(r.services, func(key view.Key, _ bool) bool { return s.Mirror.Record(key) == nil })
	s.Leader = r.reading.Leader()
	controllers, controllersErr := r.tracked.deployments.Get()
	sets, setsErr := r.tracked.daemonSets.Get()
	s.setWorkloads(controllers, sets, errors.Join(controllersErr, setsErr))
	s.pods, s.podsUnread = r.tracked.pods.Get()
	s.histories, s.historiesUnread = r.tracked.histories.Get()
	nodes, _ := r.tracked.nodes.Get() // The mirror lists them too, and has the same error.
	for _, node := range nodes {
		s.taints[node.Metadata.Name] = node.Spec.Taints
	}
	speakers, err := r.tracked.speakers.Get()
	if err != nil {
		s.Unread[kube.Speakers.GroupResource().String()] = err
	}
	for _, speaker := range speakers {
		s.speakers[speaker.Name] = speaker.Status
	}

	s.allocationOnly = install.CommandLineOf(s.controllerPod()).Enabled("allocation-only")
	s.Mirror.SetInstalls(s.installs)
	s.inForce = settings.ForController(s.Mirror, s.Mirror.Client().Log, s.allocationOnly)
	s.inForce.Update(true)
	s.loaded = s.inForce.Loaded()
	s.decide(source{s.Mirror, s.inForce})
	s.ignoreOptionalReads()
	return s
}

func (s *Snapshot) decide(from verdict.Source) {
	flags := install.CommandLineOf(s.controllerPod())
	s.evaluator = verdict.NewEvaluator(from, verdict.Options{RenumberStranded: flags.Enabled("renumber-stranded")})
	keys := slices.SortedFunc(maps.Keys(s.services), view.Key.Compare)
	s.verdicts, _ = s.evaluator.Update(verdict.Changes{Cluster: true, Services: keys}, time.Now())
	s.cluster, s.allocator = s.evaluator.Cluster(), s.evaluator.Allocator()
	s.verdicts = slices.DeleteFunc(s.verdicts, func(v verdict.Verdict) bool {
		return v.Record.Service == nil && !v.Record.Foreign
	})
	slices.SortFunc(s.verdicts, func(a, b verdict.Verdict) int { return a.Record.Key.Compare(b.Record.Key) })
}

// classServed finds a running controller's class from the Services that it has marked, where no Deployment tells it.
func (s *Snapshot) classServed() (class view.Class, differs bool) {
	marked := func(foreign bool) int {
		return slices.IndexFunc(s.verdicts, func(v verdict.Verdict) bool {
			return v.Record.Marked && v.Record.Foreign == foreign
		})
	}
	i := marked(true)
	if s.Leader == "" || i < 0 {
		return s.lbClass, false
	}
	class = view.Class{Name: s.verdicts[i].Record.Class}
	if marked(false) < 0 {
		return class, true
	}
	// It has marked Services of two kinds, which only --default-lb explains.
	return view.Class{Name: class.Name, Default: true}, s.lbClass.Name == ""
}

// ignoreOptionalReads lets a user go without reading MetalLB's oldest kind, and Secrets unless a verdict needs one.
func (s *Snapshot) ignoreOptionalReads() {
	delete(s.Unread, "addresspools.metallb.io")
	lacksPassword := func(p config.Problem) bool { return p.Why.Reason == config.MissingPassword }
	if !slices.ContainsFunc(s.loaded.Problems, lacksPassword) {
		delete(s.Unread, "secrets")
	}
}

// needsSpeakers reports whether Fairlead is to announce anything, or may be once there is a pool.
func (s *Snapshot) needsSpeakers() bool {
	pools := slices.Concat(s.cluster.Config.Pools, s.cluster.Config.Retired)
	if len(pools) == 0 {
		return !s.allocationOnly
	}
	return slices.ContainsFunc(pools, func(p *config.Pool) bool { return !p.AllocationOnly })
}

// Complete fails if something could not be read, without which the verdicts would be wrong.
func (s *Snapshot) Complete() error {
	findings := s.unreadFindings()
	if len(findings) == 0 {
		return nil
	}
	return fmt.Errorf("%s; %s", findings[0].Message, findings[0].Fix)
}

// unreachable explains an error that every other request would meet too, and returns nil for any other.
func unreachable(err error) error {
	switch {
	case err == nil:
		return nil
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the API server refuses your credentials; log in again, or choose another --context: %w", err)
	case !answered(err):
		return fmt.Errorf("cannot reach the API server; check that kubectl get nodes works: %w", err)
	}
	return nil
}

func (s *Snapshot) verdictOn(key view.Key) (verdict.Verdict, bool) {
	i, found := slices.BinarySearchFunc(s.verdicts, key, func(v verdict.Verdict, key view.Key) int {
		return v.Record.Key.Compare(key)
	})
	if !found {
		return verdict.Verdict{}, false
	}
	return s.verdicts[i], true
}

// list reads the objects of a resource into a type that has only the fields which are needed.
func list[O any](
	ctx context.Context, api *kube.Inspector, resource schema.GroupVersionResource, namespace, selector string,
) ([]O, error) {
	return kube.List[O](ctx, api.Dynamic().Resource(resource).Namespace(namespace), selector)
}
