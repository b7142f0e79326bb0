package mirror

import "github.com/fairlead-lb/fairlead/internal/config"

// inUse reports whether a controller reads the object as its own. Any other only ever says OtherNamespace of it.
func (o *configObject) inUse() bool {
	return o != nil && o.status.Ready.Reason != "" && o.status.Ready.Reason != string(config.OtherNamespace)
}

// otherInstalls returns the namespaces in which another Fairlead reads the configuration, as one for another
// loadBalancerClass does. The objects there are not misplaced, and are none of this install's business. The
// controller may not list other namespaces' Leases, so it goes by the conditions that the other has written.
func (m *Mirror) otherInstalls() map[string]bool {
	namespaces := map[string]bool{}
	for _, objects := range m.objects {
		for key, object := range objects {
			if key.Namespace != m.client.Namespace && object.inUse() {
				namespaces[key.Namespace] = true
			}
		}
	}
	return namespaces
}
