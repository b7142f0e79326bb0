package soak

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	discoveryclient "k8s.io/client-go/kubernetes/typed/discovery/v1"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

const (
	// The churn reuses a few names, so that changes to one Service overtake each other. The first few share an address.
	slots, sharers = 14, 3
	// Changes come at random, on average five a second.
	longestGap = 400 * time.Millisecond
	// A change that the API server sits on is given up, like one that it refuses.
	changeTimeout = 5 * time.Second
)

// churn changes Services, endpoints and a pool as the cluster's users would. It keeps no model of them: a change may
// fail, and the checks read from the API what came of it.
type churn struct {
	lab      *lab.Lab
	services coreclient.ServiceInterface
	slices   discoveryclient.EndpointSliceInterface
	journal  *journal
	random   *rand.Rand
	made     atomic.Int64

	mu      sync.Mutex // held during a change
	running bool
	// unfinished has the endpoints of each Service whose slices are not all written.
	unfinished map[string][]*lab.Node
}

func newChurn(l *lab.Lab, j *journal, random *rand.Rand) *churn {
	return &churn{
		lab: l, journal: j, random: random, unfinished: map[string][]*lab.Node{},
		services: l.Kube.CoreV1().Services(metav1.NamespaceDefault),
		slices:   l.Kube.DiscoveryV1().EndpointSlices(metav1.NamespaceDefault),
	}
}

func (c *churn) resume() { c.setRunning(true) }

// pause returns once no change is under way.
func (c *churn) pause() { c.setRunning(false) }

func (c *churn) setRunning(running bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running = running
}

func (c *churn) run(ctx context.Context) {
	for sleep(ctx, rand.N(longestGap)*time.Duration(slowdown())) {
		c.mu.Lock()
		if c.running {
			attempt, cancel := context.WithTimeout(ctx, changeTimeout)
			if what, err := c.change(attempt); err == nil {
				c.made.Add(1)
				c.journal.note("change: %s", what)
			} else if !apierrors.IsNotFound(err) {
				c.journal.note("change: %s, which failed: %.80v", what, err)
			}
			cancel()
		}
		c.mu.Unlock()
	}
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// populate makes the shifting pool, and a Service in every slot.
func (c *churn) populate() error {
	ctx := context.Background()
	err := c.setPool(ctx, shifting.ranges())
	for slot := range slots {
		service := c.draft(slot)
		err = errors.Join(err, c.create(ctx, service), c.setEndpoints(ctx, service.Name, c.lab.Nodes))
	}
	return err
}

// change draws the same numbers whatever the API server answers, so that a seed always gives the same changes.
func (c *churn) change(ctx context.Context) (what string, err error) {
	slot := c.random.IntN(slots)
	draft := c.draft(slot)
	name := draft.Name
	switch n := c.random.IntN(20); {
	case n < 2:
		return "delete " + name, c.services.Delete(ctx, name, metav1.DeleteOptions{})
	case n < 7:
		if err := c.services.Delete(ctx, name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return "delete " + name, err
		}
		return fmt.Sprintf("create %s afresh, %s, asking for %v",
			name, draft.Spec.ExternalTrafficPolicy, draft.Annotations), c.create(ctx, draft)
	case n < 10 && slot >= sharers:
		return c.askAgain(ctx, name)
	case n < 11:
		kind := []corev1.ServiceType{corev1.ServiceTypeClusterIP, corev1.ServiceTypeLoadBalancer}[c.random.IntN(2)]
		return fmt.Sprintf("make %s a %s", name, kind),
			c.patch(ctx, name, `{"metadata":{"annotations":{%q:"%d"}},"spec":{"type":%q}}`,
				askedAnnotation, c.random.Int(), kind)
	case n < 12:
		policy := draft.Spec.ExternalTrafficPolicy
		return fmt.Sprintf("give %s the policy %s", name, policy),
			c.patch(ctx, name, `{"spec":{"type":"LoadBalancer","externalTrafficPolicy":%q}}`, policy)
	case n < 18:
		var nodes []*lab.Node
		for _, node := range c.lab.Nodes {
			if c.random.IntN(2) == 0 {
				nodes = append(nodes, node)
			}
		}
		return fmt.Sprintf("put the endpoints of %s on %v", name, nodes), c.setEndpoints(ctx, name, nodes)
	default:
		return c.changePool(ctx)
	}
}

func newService(name string, families []corev1.IPFamily) *corev1.Service {
	policy := corev1.IPFamilyPolicySingleStack
	if len(families) > 1 {
		policy = corev1.IPFamilyPolicyRequireDualStack
	}
	return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeLoadBalancer, IPFamilies: families, IPFamilyPolicy: &policy,
		Ports:                 []corev1.ServicePort{{Name: "http", Port: 80, TargetPort: intstr.FromInt32(80)}},
		ExternalTrafficPolicy: corev1.ServiceExternalTrafficPolicyCluster, AllocateLoadBalancerNodePorts: new(false),
	}}
}

// familiesOf gives a name the same families every time, so that a request can be made without reading the Service.
func familiesOf(name string) []corev1.IPFamily {
	return [][]corev1.IPFamily{bothFamilies, bothFamilies[:1], bothFamilies, bothFamilies[1:]}[name[len(name)-1]%4]
}

func (c *churn) draft(slot int) *corev1.Service {
	name := fmt.Sprintf("slot-%02d", slot)
	service := newService(name, familiesOf(name))
	if slot < sharers {
		service.Annotations = map[string]string{sharingAnnotation: "together", pinAnnotation: pins(name, pinned.last)}
		service.Spec.Ports[0].Port += int32(slot)
		return service
	}
	if c.random.IntN(2) == 0 {
		service.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
	}
	if c.random.IntN(4) > 0 {
		key, value := c.request(name)
		service.Annotations = map[string]string{key: value}
	}
	return service
}

func pins(name string, host int) string {
	var addrs []string
	for _, family := range familiesOf(name) {
		addrs = append(addrs, pinned.address(host, family).String())
	}
	return strings.Join(addrs, ",")
}

func (c *churn) request(name string) (annotation, value string) {
	p := pools[c.random.IntN(len(pools))]
	if p == pinned {
		return pinAnnotation, pins(name, p.first+c.random.IntN(p.last-p.first))
	}
	return poolAnnotation, p.name
}

func (c *churn) askAgain(ctx context.Context, name string) (what string, err error) {
	key, value := c.request(name)
	annotations := map[string]*string{poolAnnotation: nil, pinAnnotation: nil,
		askedAnnotation: new(strconv.Itoa(c.random.Int()))}
	annotations[key] = &value
	text, err := json.Marshal(annotations)
	if err == nil {
		err = c.patch(ctx, name, `{"metadata":{"annotations":%s}}`, text)
	}
	return fmt.Sprintf("have %s ask for %s", name, value), err
}

func (c *churn) create(ctx context.Context, service *corev1.Service) error {
	_, err := c.services.Create(ctx, service, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func (c *churn) patch(ctx context.Context, name, format string, args ...any) error {
	_, err := c.services.Patch(ctx, name, types.MergePatchType, fmt.Appendf(nil, format, args...),
		metav1.PatchOptions{})
	return err
}

// setEndpoints writes a slice for each family. If it fails, the families may differ until finish has run.
func (c *churn) setEndpoints(ctx context.Context, name string, nodes []*lab.Node) error {
	c.unfinished[name] = nodes
	var endpoints []lab.Endpoint
	for _, node := range nodes {
		endpoints = append(endpoints, lab.Ready(node))
	}
	for _, slice := range c.lab.EndpointSlices(name, familiesOf(name), endpoints...) {
		var err error
		if len(nodes) == 0 {
			err = c.slices.Delete(ctx, slice.Name, metav1.DeleteOptions{})
		} else if _, err = c.slices.Update(ctx, slice, metav1.UpdateOptions{}); apierrors.IsNotFound(err) {
			_, err = c.slices.Create(ctx, slice, metav1.CreateOptions{})
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	delete(c.unfinished, name)
	return nil
}

// finish repeats the writes of endpoints that failed, as the controller manager would. The churn must be paused.
func (c *churn) finish() (err error) {
	for name, nodes := range maps.Clone(c.unfinished) {
		err = errors.Join(err, c.setEndpoints(context.Background(), name, nodes))
	}
	return err
}

func (c *churn) changePool(ctx context.Context) (what string, err error) {
	part := shifting
	part.first += c.random.IntN(part.last - part.first)
	part.last -= c.random.IntN(part.last - part.first)
	ranges := part.ranges()
	switch c.random.IntN(5) {
	case 0:
		return "delete the pool", c.lab.Dynamic.Resource(poolResource).Namespace(c.lab.Namespace).Delete(ctx,
			shifting.name, metav1.DeleteOptions{})
	case 1:
		ranges = []string{"10.77.0.999/32"}
	}
	return fmt.Sprintf("set the pool to %v", ranges), c.setPool(ctx, ranges)
}

func (c *churn) setPool(ctx context.Context, ranges []string) error {
	body := fmt.Appendf(nil, `{"apiVersion":"metallb.io/v1beta1","kind":"IPAddressPool","metadata":{"name":%q},`+
		`"spec":{"autoAssign":false,"addresses":["%s"]}}`,
		shifting.name, strings.Join(ranges, `","`))
	_, err := c.lab.Dynamic.Resource(poolResource).Namespace(c.lab.Namespace).
		Patch(ctx, shifting.name, types.ApplyPatchType, body,
			metav1.PatchOptions{FieldManager: "soak", Force: new(true)})
	return err
}
