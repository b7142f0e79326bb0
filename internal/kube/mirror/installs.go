package mirror

import "github.com/fairlead-lb/fairlead/internal/config"

// inUse reports whether a controller reads the object as its own. Any other only ever says OtherNamespace of it.
func (o *configObject) inUse() bool {
	return o != nil && o.status.Ready.Reason != "" && o.status.Ready.Reason != string(config.OtherNamespace)
}

// OtherInstalls returns the namespaces in which another Fairlead reads the configuration, as one for another
// loadBalancerClass does. The objects there are not misplaced, and ConfigInput leaves them out, so that nothing which
// reads the configuration has to ask.
func (m *Mirror) OtherInstalls() map[string]bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.otherInstalls()
}

// SetInstalls names namespaces that are known to have an install. The command line finds their Deployments. The
// controller may not, and goes only by the conditions that the others have written.
func (m *Mirror) SetInstalls(namespaces []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.installs = namespaces
}

func (m *Mirror) otherInstalls() map[string]bool {
	namespaces := map[string]bool{}
	for _, namespace := range m.installs {
		namespaces[namespace] = true
	}
	for _, objects := range m.objects {
		for key, object := range objects {
			if object.inUse() {
				namespaces[key.Namespace] = true
			}
		}
	}
	delete(namespaces, m.client.Namespace)
	return namespaces
}
