package mirror

import (
	"errors"
	"iter"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// problemWait is how long a pool may lack an advertisement or a subnet before the log says so. Both follow within
// moments of any new pool.
const problemWait = 5 * time.Second

// Config returns the configuration as of the last Drain. Only the goroutine that drains may call it.
func (m *Mirror) Config() *config.Config { return m.loaded.Config }

// Loaded returns the configuration together with the verdicts on it. Only the goroutine that drains may call it.
func (m *Mirror) Loaded() config.Result { return m.loaded }

// Remember forgets the retired pools that none of the held addresses needs, and returns the memory that is left. Only
// the goroutine that drains may call it.
func (m *Mirror) Remember(held iter.Seq[netip.Addr]) config.Memory {
	m.loaded.Memory = m.loaded.Memory.Prune(held)
	return m.loaded.Memory
}

// StoredMemory returns the data of the ConfigMap in which the controller stores its memory, or nil.
func (m *Mirror) StoredMemory() map[string]string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if stored := m.configMaps[view.Key{Namespace: m.client.Namespace, Name: config.MemoryName}]; stored != nil {
		return stored.Data
	}
	return nil
}

// loadConfig loads the configuration again, and reports whether a role would act differently on the result.
func (m *Mirror) loadConfig() bool {
	before := m.loaded
	input := m.configInput()
	input.Memory = before.Memory
	if !m.forController {
		input.Memory = m.Remember(m.heldAddresses)
	}
	if data := m.StoredMemory(); data != nil && (!m.forController || before.Config == nil) {
		stored, err := config.DecodeMemory(data)
		if err == nil {
			input.Memory = input.Memory.Merge(stored)
		} else if before.Config == nil || !errors.Is(err, config.ErrNewerMemory) {
			m.client.Log.Warn(
				"cannot read ConfigMap "+config.MemoryName+", so pools that are broken or gone are not known",
				"error", err)
		}
	}
	m.loaded = config.Load(input)
	m.logProblems()

	old, now := before.Config, m.loaded.Config
	if old != nil && reflect.DeepEqual(old.Pools, now.Pools) && reflect.DeepEqual(old.Retired, now.Retired) &&
		reflect.DeepEqual(old.Peers, now.Peers) {
		if !slices.Equal(old.Leases, now.Leases) {
			return true // A renewal is not worth a line in the log.
		}
		m.loaded.Config = old
		return m.forController && !reflect.DeepEqual(before.MissingPools, m.loaded.MissingPools)
	}
	m.client.Log.Info("configuration in force", "pools", len(now.Pools), "peers", len(now.Peers))
	return true
}

func (m *Mirror) configInput() config.Input {
	m.mu.Lock()
	defer m.mu.Unlock()
	input := config.Input{Namespace: m.client.Namespace, Passwords: map[string]config.Password{}}
	input.AllocationOnly = m.AllocationOnly
	otherInstalls := m.otherInstalls()
	for _, kind := range slices.Sorted(maps.Keys(m.objects)) {
		for _, key := range slices.SortedFunc(maps.Keys(m.objects[kind]), view.Key.Compare) {
			if !otherInstalls[key.Namespace] {
				input.Objects = append(input.Objects, m.objects[kind][key].json)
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

func (m *Mirror) heldAddresses(yield func(netip.Addr) bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, entry := range m.services {
		if entry.ours != nil &&
			slices.ContainsFunc(entry.ours.Addresses, func(addr netip.Addr) bool { return !yield(addr) }) {
			return
		}
	}
}

func (m *Mirror) logProblems() {
	logged := map[string]*time.Timer{}
	for _, problem := range m.loaded.Problems {
		text := problem.String()
		if _, repeated := logged[text]; repeated {
			continue
		}
		timer, known := m.logged[text]
		warn := func() {
			m.client.Log.Warn("configuration "+string(problem.Severity), "reason", problem.Why.Reason, "problem", text)
		}
		switch {
		case known:
		case problem.Why.Reason == config.NotAdvertised, problem.Why.Reason == config.SubnetPending:
			timer = time.AfterFunc(problemWait, warn)
		default:
			warn()
		}
		logged[text] = timer
	}
	for text, timer := range m.logged {
		if timer != nil && logged[text] == nil {
			timer.Stop()
		}
	}
	m.logged = logged
}
