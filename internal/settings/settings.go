// Package settings keeps what is in force for one role: the configuration, the subnets that its auto and subnet entries
// stand for, and the DHCP leases. The controller decides the last two and stores them, and the speakers follow.
package settings

import (
	"errors"
	"iter"
	"log/slog"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/subnet"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Source is the cluster, as views held in memory.
type Source interface {
	// ConfigInput returns the objects that the configuration is loaded from.
	ConfigInput() config.Input
	// StoredMemory returns the data of the ConfigMap in which the controller stores its memory, or nil.
	StoredMemory() map[string]string
	// HeldAddresses yields the addresses in the Services' statuses.
	HeldAddresses(yield func(netip.Addr) bool)
}

// Settings are what is in force. One goroutine uses them.
type Settings struct {
	source Source
	log    *slog.Logger
	// follows is true for a speaker, which takes in each change to the stored memory. The controller reads that once,
	// since its own is newer from then on.
	follows        bool
	allocationOnly bool

	loaded config.Result
	// storedData is the stored memory as it was last read, and stored is what that said.
	storedData map[string]string
	stored     config.Memory
	subnets    subnet.Resolver
	// logged has the problems of the last load, each with the timer that puts off its line, if one does.
	logged map[string]*time.Timer
}

// ForController makes the Settings for one term as the leader. allocationOnly is config.Input's.
func ForController(source Source, log *slog.Logger, allocationOnly bool) *Settings {
	return &Settings{source: source, log: log, allocationOnly: allocationOnly}
}

// ForSpeaker makes a speaker's Settings.
func ForSpeaker(source Source, log *slog.Logger) *Settings {
	return &Settings{source: source, log: log, follows: true}
}

// Config returns the configuration in force. It is nil before the first Update.
func (s *Settings) Config() *config.Config { return s.loaded.Config }

// Loaded returns the configuration together with the verdicts on it.
func (s *Settings) Loaded() config.Result { return s.loaded }

// Remember forgets the retired pools that none of the held addresses needs, and returns the memory that is left.
func (s *Settings) Remember(held iter.Seq[netip.Addr]) config.Memory {
	s.loaded.Memory = s.loaded.Memory.Prune(held)
	return s.loaded.Memory
}

// Update takes in the Source, and reports whether the role would now act differently. objectsChanged says whether
// ConfigInput has changed since the last call.
func (s *Settings) Update(objectsChanged bool) bool {
	parse, before := objectsChanged || s.loaded.Config == nil, s.stored
	if storedChanged := s.readStored(); !parse && !storedChanged {
		return false
	}
	memory := s.loaded.Memory
	if s.follows {
		memory = s.Remember(s.source.HeldAddresses)
	}
	if s.storedData != nil && (s.follows || s.loaded.Config == nil) {
		memory = memory.Merge(s.stored)
	}
	if parse || !s.stored.ParsesLike(before) {
		return s.load(memory)
	}
	return s.adopt(s.loaded.WithMemory(memory))
}

// readStored reports whether there is news in the stored memory. One that is gone or damaged changes nothing.
func (s *Settings) readStored() bool {
	if !s.follows && s.loaded.Config != nil {
		return false
	}
	data := s.source.StoredMemory()
	if data == nil || maps.Equal(data, s.storedData) {
		return false
	}
	s.storedData = data
	stored, err := config.DecodeMemory(data)
	if err == nil {
		s.stored = stored
	} else if s.loaded.Config == nil || !errors.Is(err, config.ErrNewerMemory) {
		s.log.Warn("cannot read ConfigMap "+config.MemoryName+", so pools that are broken or gone are not known",
			"error", err)
	}
	return err == nil
}

// ResolveSubnets gives the pools' auto and subnet entries the nodes' subnets, and reports whether that has changed the
// configuration. clusterChanged says whether the configuration or a node has. It is for the controller.
func (s *Settings) ResolveSubnets(nodes map[string]*view.Node, clusterChanged bool, now time.Time) bool {
	if !clusterChanged && !s.subnets.Pending() {
		return false
	}
	current := s.loaded.Memory.Subnets()
	next := s.subnets.Resolve(s.loaded.Config.Pools, current, nodes, now)
	if reflect.DeepEqual(next, current) {
		return false
	}
	s.load(s.loaded.Memory.WithSubnets(next))
	return true
}

// SetLeases puts DHCP leases in force, and reports whether they differ from those that were. It is for the controller.
func (s *Settings) SetLeases(leases []v1alpha1.DHCPLease) bool {
	if slices.Equal(leases, s.loaded.Config.Leases) {
		return false
	}
	s.adopt(s.loaded.WithMemory(s.loaded.Memory.WithLeases(leases)))
	return true
}

// load parses and checks every object.
func (s *Settings) load(memory config.Memory) bool {
	input := s.source.ConfigInput()
	input.Memory, input.AllocationOnly = memory, s.allocationOnly
	loaded := config.Load(input)
	s.logProblems(loaded.Problems)
	return s.adopt(loaded)
}

// adopt puts a result in force, and reports whether the role would act differently on it. A speaker plans by the pools
// and the peers alone, so a renewal costs it nothing.
func (s *Settings) adopt(next config.Result) bool {
	before := s.loaded
	s.loaded = next
	old, now := before.Config, next.Config
	if old == nil || !reflect.DeepEqual(old.Pools, now.Pools) || !reflect.DeepEqual(old.Retired, now.Retired) ||
		!reflect.DeepEqual(old.Peers, now.Peers) {
		s.log.Info("configuration in force", "pools", len(now.Pools), "peers", len(now.Peers))
		return true
	}
	if slices.Equal(old.Leases, now.Leases) {
		s.loaded.Config = old
	}
	return !s.follows && !reflect.DeepEqual(before.MissingPools, next.MissingPools)
}
