package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/kube/mirror"
	"github.com/fairlead-lb/fairlead/internal/kube/publish"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// maxWithheld is how many of a pool's reserved addresses its condition spells out.
const maxWithheld = 4

// publisher is the state of what the controller writes about the configuration.
type publisher struct {
	publishDue bool
	published  time.Time
	// told is the last Event on each object that has no status to remember it in.
	told map[corev1.ObjectReference]reason.Why
	// memoryTrouble is the last error that kept the memory from being stored.
	memoryTrouble string
}

// publish brings the verdicts on the configuration, the pools' counts and the stored memory up to date.
func (c *controller) publish(now time.Time) {
	restarted := !c.storeMemory() && c.published.IsZero()
	c.publishDue, c.published = false, now
	told := map[corev1.ObjectReference]reason.Why{}
	for _, verdict := range c.mirror.Loaded().Verdicts {
		object, found := c.mirror.ConfigObject(verdict.Object)
		switch {
		case !found:
		case object.HasStatus:
			c.publishStatus(verdict, object)
		case c.told[object.Ref] == verdict.Why:
		case !verdict.Ready || verdict.Warned:
			c.events.Warning(object.Ref, verdict.Why)
		case !restarted:
			c.events.Normal(object.Ref, verdict.Why)
		}
		if found && !object.HasStatus {
			told[object.Ref] = verdict.Why
		}
	}
	c.told = told
}

func (c *controller) publishStatus(verdict config.Verdict, object mirror.ConfigObject) {
	ref := verdict.Object
	elsewhere := ref.Namespace != c.client.Namespace
	status := mirror.ConfigStatus{Generation: verdict.Generation}
	if ref.Kind == config.KindPool && !elsewhere {
		v4, v6 := c.allocator.Usage(ref.Name, view.IPv4), c.allocator.Usage(ref.Name, view.IPv6)
		status.Counts = mirror.PoolCounts{AssignedIPv4: v4.Assigned, AssignedIPv6: v6.Assigned, AvailableIPv4: v4.Available, AvailableIPv6: v6.Available}
		if warning := c.withheld(ref.Name); warning != nil && verdict.Ready {
			verdict.Why.Detail, verdict.Why.Fix = withWarnings(verdict.Why.Message(), []reason.Why{*warning}), ""
			if !verdict.Warned {
				verdict.Warned, verdict.Why.Reason = true, warning.Reason
			}
		}
	}
	status.Ready = mirror.Condition{True: verdict.Ready, Reason: string(verdict.Why.Reason), Message: verdict.Why.Message()}

	c.chore(ref, func(ctx context.Context) error {
		now, found := c.mirror.ConfigObject(ref)
		// Another namespace may have a Fairlead of its own, whose word on its objects stands.
		judged := now.Status.Ready.Reason != "" && now.Status.Generation >= status.Generation
		if !found || now.Ref != object.Ref || now.Status.Equal(status) || elsewhere && judged {
			return nil
		}
		err := publish.ConfigStatus(ctx, c.client, now, status)
		if err == nil && (!verdict.Ready || verdict.Warned) && !now.Status.Ready.Equal(status.Ready) {
			c.events.Warning(now.Ref, verdict.Why)
		}
		return err
	})
}

// withheld warns of a pool's addresses that the nodes need, which only the cluster can tell.
func (c *controller) withheld(pool string) *reason.Why {
	addrs := c.allocator.Withheld(pool)
	if len(addrs) == 0 {
		return nil
	}
	var uses []string
	for _, addr := range addrs[:min(len(addrs), maxWithheld)] {
		uses = append(uses, fmt.Sprintf("%s is %s", addr, c.cluster.Reserved()[addr].What))
	}
	if more := len(addrs) - len(uses); more > 0 {
		uses = append(uses, fmt.Sprintf("and %d more", more))
	}
	return &reason.Why{
		Reason: placement.ReservedAddress,
		Detail: "some addresses are not given out: " + strings.Join(uses, ", "),
		Fix:    "leave them out of the pool, or list one alone if you mean it",
	}
}

// storeMemory stores what lets broken and deleted pools outlast a restart, and reports whether that has changed.
func (c *controller) storeMemory() bool {
	data, err := c.mirror.Remember(c.allocator.Held()).Encode()
	stored := c.mirror.StoredMemory()
	changed := !maps.Equal(data, stored)
	if err == nil && changed && stored != nil {
		if _, unreadable := config.DecodeMemory(stored); errors.Is(unreadable, config.ErrNewerMemory) {
			err = unreadable
		}
	}
	if err != nil {
		if c.memoryTrouble != err.Error() {
			c.memoryTrouble = err.Error()
			c.Log.Warn("not updating ConfigMap "+config.MemoryName+", so a restart may forget pools that are broken or gone", "error", err)
		}
		return changed
	}
	c.chore(config.Ref{Kind: config.KindConfigMap, Name: config.MemoryName}, func(ctx context.Context) error {
		if maps.Equal(data, c.mirror.StoredMemory()) {
			return nil
		}
		return publish.Memory(ctx, c.client, data)
	})
	return changed
}
