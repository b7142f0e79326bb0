package mirror

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// SetDHCPLeases loads the configuration again if the leases differ from those that it was loaded with, and reports
// whether they did. Only the controller's goroutine that drains may call it.
func (m *Mirror) SetDHCPLeases(leases []v1alpha1.DHCPLease) bool {
	if slices.Equal(leases, m.loaded.Config.Leases) {
		return false
	}
	m.loaded.Memory = m.loaded.Memory.WithLeases(leases)
	m.loadConfig()
	return true
}

// ClusterID is the UID of the namespace kube-system, which lasts as long as the cluster. Only the controller has it.
func (m *Mirror) ClusterID() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if system := m.namespaces[view.Key{Name: metav1.NamespaceSystem}]; system != nil {
		return system.uid
	}
	return ""
}
