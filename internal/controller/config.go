package controller

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/kube/mirror"
	"github.com/fairlead-lb/fairlead/internal/kube/publish"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// otherInstallGrace is the time that a Fairlead in another namespace gets to write the status of a new object there,
// before this one calls the object misplaced.
const otherInstallGrace = 3 * time.Second

// configState is what the controller remembers of its writes about the configuration.
type configState struct {
	publishDue bool
	published  time.Time
	// lastEvents is the last Event on each object that has no status to remember it in.
	lastEvents map[corev1.ObjectReference]reason.Why
	// misplacedSince has the time at which each misplaced object was first seen.
	misplacedSince map[config.Ref]time.Time
	// memoryError is the last error that kept the memory from being stored.
	memoryError string
}

// publishConfig brings the verdicts on the configuration, the pools' counts and the stored memory up to date.
func (c *controller) publishConfig(now time.Time) {
	restarted := !c.storeMemory() && c.published.IsZero()
	c.publishDue, c.published = false, now
	lastEvents := map[corev1.ObjectReference]reason.Why{}
	misplacedSince := map[config.Ref]time.Time{}
	for _, v := range c.settings.Loaded().Statuses {
		if v.Misplaced {
			misplacedSince[v.Object] = cmp.Or(c.misplacedSince[v.Object], now)
		}
		object, found := c.mirror.ConfigObject(v.Object)
		switch {
		case !found:
		case object.HasStatus && now.Sub(misplacedSince[v.Object]) < otherInstallGrace:
			c.publishDue = true
		case object.HasStatus:
			c.publishStatus(v, object)
		case c.lastEvents[object.Ref] == v.Why:
		case !v.Ready || v.Warned:
			c.events.Warning(object.Ref, v.Why)
		case !restarted:
			c.events.Normal(object.Ref, v.Why)
		}
		if found && !object.HasStatus {
			lastEvents[object.Ref] = v.Why
		}
	}
	c.lastEvents, c.misplacedSince = lastEvents, misplacedSince
}

func (c *controller) publishStatus(v config.Status, object mirror.ConfigObject) {
	ref := v.Object
	status := mirror.ConfigStatus{Generation: v.Generation}
	if ref.Kind == config.KindPool && !v.Misplaced {
		v4, v6 := c.evaluator.Allocator().Usage(ref.Name, view.IPv4), c.evaluator.Allocator().Usage(ref.Name, view.IPv6)
		status.Counts = mirror.PoolCounts{
			AssignedIPv4: v4.Assigned, AssignedIPv6: v6.Assigned, AvailableIPv4: v4.Available,
			AvailableIPv6: v6.Available,
		}
		v = c.evaluator.Pool(v)
	}
	status.Ready = view.Condition{True: v.Ready, Reason: string(v.Why.Reason), Message: v.Why.Message()}

	c.inBackground(ref, func(ctx context.Context) error {
		now, found := c.mirror.ConfigObject(ref)
		// Every install finds a misplaced object, and would word that differently. The first to say so is enough.
		judged := now.Status.Ready.Reason != "" && now.Status.Generation >= status.Generation
		if !found || now.Ref != object.Ref || now.Status.Equal(status) || v.Misplaced && judged {
			return nil
		}
		err := publish.ConfigStatus(ctx, c.client, now, status)
		if err == nil && (!v.Ready || v.Warned) && !now.Status.Ready.Equal(status.Ready) {
			c.events.Warning(now.Ref, v.Why)
		}
		return err
	})
}

// storeMemory stores what lets broken and deleted pools outlast a restart, and reports whether that has changed.
func (c *controller) storeMemory() bool {
	data, err := c.settings.Remember(c.evaluator.Allocator().Held()).WithCarried(c.evaluator.Carried()).Encode()
	stored := c.mirror.StoredMemory()
	changed := !maps.Equal(data, stored)
	if err == nil && changed && stored != nil {
		if _, unreadable := config.DecodeMemory(stored); errors.Is(unreadable, config.ErrNewerMemory) {
			err = unreadable
		}
	}
	if err != nil {
		if c.memoryError != err.Error() {
			c.memoryError = err.Error()
			c.Log.Warn("not updating ConfigMap "+config.MemoryName+
				", so a restart may forget pools that are broken or gone", "error", err)
		}
		return changed
	}
	c.inBackground(config.Ref{Kind: config.KindConfigMap, Name: config.MemoryName}, func(ctx context.Context) error {
		if maps.Equal(data, c.mirror.StoredMemory()) {
			return nil
		}
		return publish.Memory(ctx, c.client, data)
	})
	return changed
}
