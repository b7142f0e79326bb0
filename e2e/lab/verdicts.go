package lab

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
)

// Pools is the resource of IPAddressPools.
var Pools = v1beta1.GroupVersion.WithResource("ipaddresspools")

// configObject has what the six kinds have in common, and a pool's counts.
type configObject struct {
	Metadata metav1.ObjectMeta           `json:"metadata"`
	Status   v1beta1.IPAddressPoolStatus `json:"status"`
}

func (l *Lab) waitStatus(resource schema.GroupVersionResource, namespace, name string, check func(configObject) error) {
	l.Wait("the status of "+resource.Resource+"/"+name, func() error {
		objects, err := List[configObject](l, resource, "")
		i := slices.IndexFunc(objects, func(o configObject) bool {
			return o.Metadata.Namespace == namespace && o.Metadata.Name == name
		})
		if i < 0 {
			return fmt.Errorf("it is not there: %w", err)
		}
		return check(objects[i])
	})
}

// WaitVerdict waits for a Ready condition on an object's present generation, whose status, reason and message have all
// the parts between them.
func (l *Lab) WaitVerdict(resource schema.GroupVersionResource, namespace, name string, parts ...string) {
	l.waitStatus(resource, namespace, name, func(o configObject) error {
		c := meta.FindStatusCondition(o.Status.Conditions, v1beta1.ReadyCondition)
		if c == nil || c.ObservedGeneration != o.Metadata.Generation {
			return fmt.Errorf("generation %d has the condition %v", o.Metadata.Generation, c)
		}
		text := fmt.Sprintf("%s %s: %s", c.Status, c.Reason, c.Message)
		if slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) }) {
			return fmt.Errorf("want %q in %s", parts, text)
		}
		return nil
	})
}

// WaitCounts waits for a pool's counts, written as "assigned IPv4+IPv6, available IPv4+IPv6".
func (l *Lab) WaitCounts(pool, want string) {
	l.waitStatus(Pools, l.Namespace, pool, func(o configObject) error {
		s := o.Status
		got := fmt.Sprintf("assigned %d+%d, available %d+%d",
			s.AssignedIPv4, s.AssignedIPv6, s.AvailableIPv4, s.AvailableIPv6)
		if got != want {
			return fmt.Errorf("%s, want %s", got, want)
		}
		return nil
	})
}

// ApplyPool waits for the controller's verdict, so that a Service created next finds the pool there.
func (l *Lab) ApplyPool(name, fields string) {
	l.Apply(AddressPool(name, fields))
	l.WaitVerdict(Pools, l.Namespace, name)
}

// WaitHolds waits until a Service's status has exactly these addresses, IPv4 first.
func (l *Lab) WaitHolds(s *Service, addresses ...string) {
	want := fmt.Sprint(addresses)
	l.Wait("Service "+s.Name+" to hold "+want, func() error {
		if got := fmt.Sprint(s.Ingress()); got != want {
			return fmt.Errorf("it holds %s, with the conditions %v", got, s.Get().Status.Conditions)
		}
		return nil
	})
}
