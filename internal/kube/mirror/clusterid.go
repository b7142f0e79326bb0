package mirror

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-lb/fairlead/internal/view"
)

// ClusterID is the UID of the namespace kube-system, which lasts as long as the cluster. Only the controller has it.
func (m *Mirror) ClusterID() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if system := m.namespaces[view.Key{Name: metav1.NamespaceSystem}]; system != nil {
		return system.uid
	}
	return ""
}
