package kube

import (
	"context"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// The reasons of a ConfigurationState's condition, which are MetalLB's.
const (
	reconciled         reason.Reason = "Reconciled"
	configurationError reason.Reason = "ConfigurationError"
)

const (
	// statePause follows each write, for the watch to show it, and so that a fight over the object stays slow.
	statePause = time.Second
	// maxErrorSummary keeps the object small, since every node has one. Each object's own condition says the rest.
	maxErrorSummary = 4096
)

var configurationStates = v1beta1.GroupVersion.WithResource("configurationstates")

// StateKeeper keeps a role's ConfigurationState, and watches no other. Nothing waits for it, so a role works without
// the CRD.
type StateKeeper struct {
	mirror              *Mirror
	name, conditionType string
	labels              map[string]string
	// node is empty for the controller, and fence nil for a speaker.
	node   string
	fence  func() error
	writes *Queue[struct{}]

	// These are guarded by the mirror's lock. wanted is nil until the configuration has been loaded.
	stored     *feed[*unstructured.Unstructured, stateView]
	wanted     *stateView
	errorCount int
}

type stateView struct {
	result, summary string
	condition       Condition
	labelled        bool
	// owner is the Node's UID.
	owner types.UID
}

func (s *stateView) equal(other *stateView) bool {
	return other != nil && s.result == other.result && s.summary == other.summary && s.condition.Equal(other.condition) &&
		s.labelled == other.labelled && s.owner == other.owner
}

// NewControllerState makes the keeper for one term as the leader.
func NewControllerState(mirror *Mirror, term Term) *StateKeeper {
	k := &StateKeeper{
		mirror: mirror, name: "controller", conditionType: "poolReconcilerValid", fence: term.Check,
		labels: map[string]string{v1beta1.ComponentTypeLabel: "controller"},
	}
	return k.watching()
}

// NewSpeakerState makes the keeper for a node's speaker.
func NewSpeakerState(mirror *Mirror, node string) *StateKeeper {
	k := &StateKeeper{
		mirror: mirror, name: nodeObjectName("speaker-", node), conditionType: "configReconcilerValid", node: node,
		labels: map[string]string{v1beta1.ComponentTypeLabel: "speaker", v1beta1.NodeNameLabel: namePrefix(node)},
	}
	return k.watching()
}

func (k *StateKeeper) watching() *StateKeeper {
	c := k.mirror.client
	all, own := c.custom(configurationStates, c.Namespace), fields.OneTermEqualSelector("metadata.name", k.name).String()
	from := source{resource: all.resource}
	from.list = func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		opts.FieldSelector = own
		return all.list(ctx, opts)
	}
	from.watch = func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
		opts.FieldSelector = own
		return all.watch(ctx, opts)
	}
	k.writes = NewQueue[struct{}](1)
	k.stored = newFeed(k.mirror, from, decoded(k.view), func(view.Key, *stateView, *stateView) { k.recheck() })
	k.stored.relisted = k.recheck
	return k
}

func (k *StateKeeper) view(state *v1beta1.ConfigurationState) *stateView {
	v := &stateView{
		result: state.Status.Result, summary: state.Status.ErrorSummary,
		condition: readCondition(state.Status.Conditions, k.conditionType), labelled: true,
	}
	for key, value := range k.labels {
		v.labelled = v.labelled && state.Labels[key] == value
	}
	for _, owner := range state.OwnerReferences {
		if owner.Kind == "Node" && owner.Name == k.node {
			v.owner = owner.UID
		}
	}
	return v
}

// Run keeps the object until the context ends.
func (k *StateKeeper) Run(ctx context.Context) {
	var tasks sync.WaitGroup
	tasks.Go(func() { k.stored.run(ctx) })
	k.writes.Run(ctx)
	tasks.Wait()
}

// Update takes in what a Drain returned. Only the goroutine that drains may call it.
func (k *StateKeeper) Update(changes Changes) {
	if !changes.Config && !changes.ConfigStatus && !changes.Nodes {
		return
	}
	// Another namespace's objects are not this installation's configuration, and may be another's.
	elsewhere := func(p config.Problem) bool {
		return p.File == "" && p.Object.Namespace != "" && p.Object.Namespace != k.mirror.client.Namespace
	}
	var messages []string
	for _, problem := range k.mirror.loaded.Problems {
		if problem.Severity == config.Error && !elsewhere(problem) {
			messages = append(messages, "configuration error: "+problem.String())
		}
	}
	wanted := &stateView{result: v1beta1.ResultValid, condition: Condition{True: true, Reason: string(reconciled)}, labelled: true}
	if len(messages) > 0 {
		wanted.result, wanted.summary = v1beta1.ResultInvalid, clip(strings.Join(messages, "\n"), maxErrorSummary)
		wanted.condition = Condition{Reason: string(configurationError), Message: wanted.summary}
	}
	if owners := k.mirror.ownedBy(k.node); owners != nil {
		wanted.owner = owners[0].UID
	}
	k.mirror.mu.Lock()
	defer k.mirror.mu.Unlock()
	if k.errorCount = len(messages); !wanted.equal(k.wanted) {
		k.wanted = wanted
		k.recheck()
	}
}

func (k *StateKeeper) recheck() { k.writes.Put(struct{}{}, k.write) }

func (k *StateKeeper) write(ctx context.Context) error {
	m := k.mirror
	m.mu.Lock()
	wanted, stored, listed := k.wanted, k.stored.items[view.Key{Namespace: m.client.Namespace, Name: k.name}], k.stored.listed
	m.mu.Unlock()
	owners := m.ownedBy(k.node)
	// A speaker whose Node has gone must not bring back what the garbage collector deletes.
	if !listed || wanted == nil || wanted.equal(stored) || k.node != "" && owners == nil {
		return nil
	}
	if k.fence != nil {
		if err := k.fence(); err != nil {
			return err
		}
	}
	var before Condition
	if stored != nil {
		before = stored.condition
	}
	err := m.client.apply(ctx, configurationStates, &v1beta1.ConfigurationState{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1beta1.GroupVersion.String(), Kind: "ConfigurationState"},
		ObjectMeta: metav1.ObjectMeta{Name: k.name, Labels: k.labels, OwnerReferences: owners},
		Status: v1beta1.ConfigurationResult{
			Result: wanted.result, ErrorSummary: wanted.summary,
			Conditions: []metav1.Condition{wanted.condition.replacing(before, k.conditionType, 0)},
		},
	})
	sleep(ctx, statePause)
	return err
}
