package mirror

import (
	"reflect"

	"github.com/fairlead-lb/fairlead/internal/config"
)

// SetSubnets loads the configuration again if the pools' subnets differ from those that it was loaded with, and reports
// whether they did. Only the controller's goroutine that drains may call it.
func (m *Mirror) SetSubnets(subnets config.Subnets) bool {
	if reflect.DeepEqual(subnets, m.loaded.Memory.Subnets()) {
		return false
	}
	m.loaded.Memory = m.loaded.Memory.WithSubnets(subnets)
	m.loadConfig()
	return true
}
