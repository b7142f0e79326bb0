// Package diagnose works out what the commands status, explain, doctor, move, rebalance and renumber report. It reads
// the cluster once and takes every verdict from package verdict, so it needs none of Fairlead's pods and cannot
// disagree with them.
package diagnose

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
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

var speakersResource = v1alpha1.GroupVersion.WithResource("speakers")

// Target says which install to look at. The zero value finds the only one.
type Target struct {
	// Namespace is the one that Fairlead runs in, if the user has said.
	Namespace string
	// Hint chooses among several installs, if it names the namespace of one.
	Hint string
	// LBClass is nil unless the user has said which class the controller serves.
	LBClass *string
}

// Snapshot is one look at a cluster.
type Snapshot struct {
	installation
	mirror.Reading
	api            *kube.Inspector
	lbClass        string
	allocationOnly bool
	speakers       map[string]v1alpha1.SpeakerStatus

	// These are what a controller that started now would decide.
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
	found, err := findInstall(ctx, api, target)
	if err != nil {
		return nil, err
	}
	s := &Snapshot{installation: found, api: api}
	s.lbClass = ptr.Deref(target.LBClass, classOf(found.controllerPod()))
	s.decide(ctx)
	if target.LBClass == nil {
		if class, differs := s.classServed(); differs {
			s.lbClass = class
			s.decide(ctx)
		}
	}
	speakers, err := list[v1alpha1.Speaker](ctx, api, speakersResource, s.Namespace, "")
	if err != nil {
		s.Unread[speakersResource.GroupResource().String()] = err
	}
	s.speakers = map[string]v1alpha1.SpeakerStatus{}
	for _, speaker := range speakers {
		s.speakers[speaker.Name] = speaker.Status
	}
	for _, resource := range slices.Sorted(maps.Keys(s.Unread)) {
		if err := unreachable(s.Unread[resource]); err != nil {
			return nil, err
		}
	}
	s.ignoreOptionalReads()
	return s, nil
}

func (s *Snapshot) decide(ctx context.Context) {
	s.Reading = mirror.Read(ctx, s.api, s.Namespace, s.lbClass)
	flags := install.CommandLineOf(s.controllerPod())
	s.allocationOnly = flags.Enabled("allocation-only")
	changes, inForce := s.Mirror.Drain(), settings.ForController(s.Mirror, s.Mirror.Client().Log, s.allocationOnly)
	inForce.Update(true)
	s.loaded = inForce.Loaded()
	s.evaluator = verdict.NewEvaluator(source{s.Mirror, inForce},
		verdict.Options{RenumberStranded: flags.Enabled("renumber-stranded")})
	s.verdicts, _ = s.evaluator.Update(verdict.Changes{Cluster: true, Services: changes.Services}, time.Now())
	s.cluster, s.allocator = s.evaluator.Cluster(), s.evaluator.Allocator()
	s.verdicts = slices.DeleteFunc(s.verdicts, func(v verdict.Verdict) bool {
		return v.Record.Service == nil && !v.Record.Foreign
	})
	slices.SortFunc(s.verdicts, func(a, b verdict.Verdict) int { return a.Record.Key.Compare(b.Record.Key) })
}

// classServed finds a running controller's class from the Services that it has marked, where no Deployment tells it.
func (s *Snapshot) classServed() (class string, differs bool) {
	marked := func(foreign bool) int {
		return slices.IndexFunc(s.verdicts, func(v verdict.Verdict) bool {
			return v.Record.Marked && v.Record.Foreign == foreign
		})
	}
	i := marked(true)
	if s.Leader == "" || i < 0 || marked(false) >= 0 {
		return "", false
	}
	return s.verdicts[i].Record.Class, true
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
	raw, err := api.Dynamic().Resource(resource).Namespace(namespace).List(ctx,
		metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	objects := make([]O, len(raw.Items))
	for i, item := range raw.Items {
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &objects[i]); err != nil {
			return nil, fmt.Errorf("reading %s %s: %w", item.GetKind(), item.GetName(), err)
		}
	}
	return objects, nil
}
