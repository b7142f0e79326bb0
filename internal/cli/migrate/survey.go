package migrate

import (
	"context"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// survey is all that decides where either load balancer announces an address.
type survey struct {
	// nodes are those that run a speaker.
	nodes    []corev1.Node
	services map[view.Key]*view.Service
	slices   map[view.Key][]discoveryv1.EndpointSlice
	// answering and advertising are the nodes that MetalLB's speakers name in their reports. They write those for layer
	// 2 from v0.14 on, and for BGP from v0.15. Before that, their metrics say the same.
	answering, advertising map[view.Key][]string
}

func (m *Migration) takeSurvey(ctx context.Context) (s survey, err error) {
	if s.nodes, err = m.speakersNodes(ctx); err != nil {
		return s, err
	}
	if s.services, err = m.viewServices(ctx); err != nil {
		return s, err
	}
	all, err := listAs[discoveryv1.EndpointSlice](ctx, m.cluster, sliceKind, "", discoveryv1.LabelServiceName)
	s.slices = map[view.Key][]discoveryv1.EndpointSlice{}
	for _, slice := range all {
		key := view.Key{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
		s.slices[key] = append(s.slices[key], slice)
	}
	return s, err
}

// speakerPods counts Fairlead's speakers too, since an interrupted run may have stopped MetalLB's.
func (m *Migration) speakerPods(ctx context.Context) ([]corev1.Pod, error) {
	pods, err := m.livePods(ctx, append([]string{install.Selector}, metalLBSelectors...)...)
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
		return pod.Spec.NodeName == "" || role(pod.Labels) != "speaker"
	}), err
}

func (m *Migration) speakersNodes(ctx context.Context) ([]corev1.Node, error) {
	pods, err := m.speakerPods(ctx)
	if err != nil {
		return nil, err
	}
	hasSpeaker := map[string]bool{}
	for _, pod := range pods {
		hasSpeaker[pod.Spec.NodeName] = true
	}
	nodes, err := listAs[corev1.Node](ctx, m.cluster, nodeKind, "", "")
	return slices.DeleteFunc(nodes, func(node corev1.Node) bool { return !hasSpeaker[node.Name] }), err
}

func (m *Migration) viewServices(ctx context.Context) (map[view.Key]*view.Service, error) {
	services, err := listAs[corev1.Service](ctx, m.cluster, serviceKind, "", "")
	views := map[view.Key]*view.Service{}
	for _, service := range services {
		v := &view.Service{
			Key: view.Key{Namespace: service.Namespace, Name: service.Name}, Created: service.CreationTimestamp.Time,
			Labels: service.Labels,
			Local:  service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal,
		}
		for _, text := range m.addresses[v.Key.String()] {
			if addr, err := netip.ParseAddr(text); err == nil {
				v.Addresses, views[v.Key] = append(v.Addresses, addr), v
			}
		}
	}
	return views, err
}

// cluster returns what placement makes of the nodes, for speakers that behave so. Their links are not known yet, so
// each node is taken to have every interface that an advertisement names.
func (s survey) cluster(cfg *config.Config, b behaviour) *placement.Cluster {
	links := []view.Link{{Name: "any", Default: true}}
	for _, pool := range cfg.Pools {
		for _, ad := range pool.L2 {
			for _, name := range ad.Interfaces {
				links = append(links, view.Link{Name: name})
			}
		}
	}
	nodes := map[string]*view.Node{}
	for _, node := range s.nodes {
		unavailable := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeNetworkUnavailable && c.Status == corev1.ConditionTrue
		})
		nodes[node.Name] = &view.Node{
			Name: node.Name, Labels: node.Labels, Ready: true, Lease: view.LeaseHeld,
			NetworkUnavailable: unavailable && !b.ignoresNetworkUnavailable,
			Speaker:            &view.Speaker{IgnoresExcludeLabel: b.ignoresExcludeLabel, Links: links},
		}
	}
	return placement.NewCluster(cfg, nodes)
}

// holder returns a Service with its usable endpoints of one family.
func (s survey) holder(service *view.Service, family view.Family) placement.Holder {
	h := placement.Holder{Service: service, Endpoints: view.Endpoints{ByNode: map[string]view.Health{}}}
	for _, slice := range s.slices[service.Key] {
		for _, e := range slice.Endpoints {
			usable := ptr.Deref(e.Conditions.Ready, true) || ptr.Deref(e.Conditions.Serving, false)
			if usable && string(slice.AddressType) == string(family) {
				h.Endpoints.Best, h.Endpoints.ByNode[ptr.Deref(e.NodeName, "")] = view.Ready, view.Ready
			}
		}
	}
	return h
}
