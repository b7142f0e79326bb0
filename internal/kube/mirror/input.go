package mirror

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// StoredMemory returns the data of the ConfigMap in which the controller stores its memory, or nil.
func (m *Mirror) StoredMemory() map[string]string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if stored := m.configMaps[view.Key{Namespace: m.client.Namespace, Name: config.MemoryName}]; stored != nil {
		return stored.Data
	}
	return nil
}

// ConfigInput returns the objects that the configuration is loaded from.
func (m *Mirror) ConfigInput() config.Input {
	m.mu.Lock()
	defer m.mu.Unlock()
	input := config.Input{Namespace: m.client.Namespace, Passwords: map[string]config.Password{}}
	otherInstalls := m.otherInstalls()
	for _, kind := range slices.Sorted(maps.Keys(m.objects)) {
		for _, key := range slices.SortedFunc(maps.Keys(m.objects[kind]), view.Key.Compare) {
			if !otherInstalls[key.Namespace] {
				input.Objects = append(input.Objects, m.objects[kind][key].node)
			}
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(m.configMaps), view.Key.Compare) {
		if key.Name != config.MemoryName {
			input.ConfigMaps = append(input.ConfigMaps, m.configMaps[key].ConfigMap)
		}
	}
	for key, password := range m.passwords {
		input.Passwords[key.Name] = *password
	}
	return input
}

// HeldAddresses yields the addresses of the Services that Fairlead serves.
func (m *Mirror) HeldAddresses(yield func(netip.Addr) bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, entry := range m.services {
		if entry.ours != nil &&
			slices.ContainsFunc(entry.ours.Addresses, func(addr netip.Addr) bool { return !yield(addr) }) {
			return
		}
	}
}
