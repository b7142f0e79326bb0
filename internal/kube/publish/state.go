package publish

import (
	"context"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/kube/mirror"
	"github.com/fairlead-lb/fairlead/internal/monitor/metrics"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// The reasons of a ConfigurationState's condition, which are MetalLB's.
const (
	reconciled         reason.Reason = "Reconciled"
	configurationError reason.Reason = "ConfigurationError"
)

const (
	// statePause follows each write, for the watch to show it, and so that two writers take turns slowly.
	statePause = time.Second
	// maxErrorSummary keeps the object small, since every node has one. Each object's own condition says the rest.
	maxErrorSummary = 4096
)

// State keeps a role's ConfigurationState, and watches no other. Nothing waits for it, so a role works without
// the CRD.
type State struct {
	mirror              *mirror.Mirror
	name, conditionType string
	labels              map[string]string
	// node is empty for the controller, and fence nil for a speaker.
	node   string
	fence  func() error
	writes *kube.Queue[struct{}]
	object nodeObject

	stored *mirror.StateWatch

	mu sync.Mutex
	// wanted is nil until the configuration has been loaded.
	wanted     *stateView
	errorCount int
}

type stateView struct {
	result, summary string
	condition       view.Condition
	labelled        bool
	// owner is the Node's UID.
	owner types.UID
}

func (s *stateView) equal(other *stateView) bool {
	return other != nil && s.result == other.result && s.summary == other.summary &&
		s.condition.Equal(other.condition) && s.labelled == other.labelled && s.owner == other.owner
}

// NewControllerState makes the State for one term as the leader.
func NewControllerState(m *mirror.Mirror, term kube.Term) *State {
	s := &State{
		mirror: m, name: "controller", conditionType: "poolReconcilerValid", fence: term.Check,
		labels: map[string]string{v1beta1.ComponentTypeLabel: "controller"},
	}
	return s.watching()
}

// NewSpeakerState makes the State for a node's speaker.
func NewSpeakerState(m *mirror.Mirror, node string) *State {
	s := &State{
		mirror: m, name: kube.NodeObjectName("speaker-", node), conditionType: "configReconcilerValid", node: node,
		labels: map[string]string{v1beta1.ComponentTypeLabel: "speaker", v1beta1.NodeNameLabel: kube.NamePrefix(node)},
	}
	return s.watching()
}

func (s *State) watching() *State {
	s.object = nodeObject{client: s.mirror.Client(), resource: kube.ConfigurationStates}
	s.writes = kube.NewQueue[struct{}](1)
	s.stored = mirror.NewStateWatch(s.mirror.Client(), s.name, s.recheck)
	return s
}

func (s *State) view(state *v1beta1.ConfigurationState) *stateView {
	if state == nil {
		return nil
	}
	v := &stateView{
		result: state.Status.Result, summary: state.Status.ErrorSummary,
		condition: mirror.ReadCondition(state.Status.Conditions, s.conditionType), labelled: true,
	}
	for key, value := range s.labels {
		v.labelled = v.labelled && state.Labels[key] == value
	}
	for _, owner := range state.OwnerReferences {
		if owner.Kind == "Node" && owner.Name == s.node {
			v.owner = owner.UID
		}
	}
	return v
}

// Run keeps the object until the context ends.
func (s *State) Run(ctx context.Context) {
	var tasks sync.WaitGroup
	tasks.Go(func() { s.stored.Run(ctx) })
	s.writes.Run(ctx)
	tasks.Wait()
}

// Update takes in what a Drain returned, and the configuration. Only the goroutine that drains may call it.
func (s *State) Update(changes mirror.Changes, loaded config.Result) {
	if !changes.Config && !changes.ConfigStatus && !changes.Nodes {
		return
	}
	messages, errorCount := s.errors(loaded)
	wanted := &stateView{result: v1beta1.ResultValid, labelled: true}
	wanted.condition = view.Condition{True: true, Reason: string(reconciled)}
	if len(messages) > 0 {
		wanted.result, wanted.summary = v1beta1.ResultInvalid, kube.Clip(strings.Join(messages, "\n"), maxErrorSummary)
		wanted.condition = view.Condition{Reason: string(configurationError), Message: wanted.summary}
	}
	if owners := s.mirror.OwnedBy(s.node); owners != nil {
		wanted.owner = owners[0].UID
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.errorCount = errorCount; !wanted.equal(s.wanted) {
		s.wanted = wanted
		s.recheck()
	}
}

// errors words the errors that concern this role, and counts all. An error in a BGPPeer for some nodes concerns only
// the speakers of those.
func (s *State) errors(loaded config.Result) (messages []string, count int) {
	node := s.mirror.Nodes()[s.node]
	for _, p := range loaded.Errors() {
		count++
		if nodes, limited := loaded.ErrorNodes[p.Object]; !limited || node != nil && nodes.Matches(node.Labels) {
			messages = append(messages, "configuration error: "+p.String())
		}
	}
	return messages, count
}

func (s *State) recheck() { s.writes.Put(struct{}{}, s.write) }

func (s *State) write(ctx context.Context) error {
	s.mu.Lock()
	wanted := s.wanted
	s.mu.Unlock()
	object, listed := s.stored.Get()
	stored, owners := s.view(object), s.mirror.OwnedBy(s.node)
	// A speaker whose Node has gone must not bring back what the garbage collector deletes.
	if !listed || wanted == nil || wanted.equal(stored) || s.node != "" && owners == nil {
		return nil
	}
	if s.fence != nil {
		if err := s.fence(); err != nil {
			return err
		}
	}
	var before view.Condition
	if stored != nil {
		before = stored.condition
	}
	state := &v1beta1.ConfigurationState{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1beta1.GroupVersion.String(), Kind: "ConfigurationState"},
		ObjectMeta: metav1.ObjectMeta{Name: s.name, Labels: s.labels, OwnerReferences: owners},
		Status: v1beta1.ConfigurationResult{
			Result: wanted.result, ErrorSummary: wanted.summary,
			Conditions: []metav1.Condition{mirror.RenderCondition(wanted.condition, before, s.conditionType, 0)},
		},
	}
	written, err := s.object.apply(ctx, state)
	if err == nil {
		err = checkStored(s.object.client, s.object.resource, state, written, "result", "errorSummary")
	}
	kube.Sleep(ctx, statePause)
	return err
}

// Measure adds the metrics of the configuration. Any goroutine may call it.
func (s *State) Measure(page *metrics.Page) {
	s.mu.Lock()
	loaded, count := s.wanted != nil, s.errorCount
	s.mu.Unlock()
	page.Add(metrics.ConfigLoaded, metrics.Bool(loaded))
	page.Add(metrics.ConfigStale, metrics.Bool(count > 0))
	page.Add(metrics.ConfigErrors, float64(count))
}
