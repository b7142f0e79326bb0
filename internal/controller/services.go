package controller

import (
	"context"
	"time"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/kube/publish"
	"github.com/fairlead-lb/fairlead/internal/verdict"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// writeService queues a write of a Service's status, in place of any that is still waiting.
func (c *controller) writeService(write *verdict.Write) {
	record := write.Record
	queue, other := c.conditions, c.assignments
	if write.ChangesAddresses() {
		queue, other = other, queue
	}
	other.Drop(record.Key)
	queue.Put(record.Key, c.fenced(func(ctx context.Context) error {
		if now := c.mirror.Record(record.Key); now == nil || now.Version != record.Version {
			return nil
		}
		if err := publish.ServiceStatus(ctx, c.client, record, write.Status); err != nil {
			return err
		}
		if write.ChangesAddresses() && record.Service != nil {
			c.seen.Renumbered(record.Key, record.Status.Addresses, write.Status.Addresses, write.Cause(), time.Now())
		}
		for _, event := range write.Done(time.Now()) {
			c.emit(record, event)
		}
		return nil
	}))
}

// emit logs an Event and records it on the Service.
func (c *controller) emit(about *view.ServiceRecord, event verdict.Event) {
	log, record := c.Log.Info, c.events.Normal
	if event.Warning {
		log, record = c.Log.Warn, c.events.Warning
	}
	log(event.Message(), "service", about.Key.String(), "reason", event.Reason)
	record(publish.ServiceRef(about.Service), event.Why)
}

// sweep deletes the reports on a Service that were left behind by speakers which have gone.
func (c *controller) sweep(key view.Key) {
	for _, status := range c.mirror.L2Statuses(key) {
		if c.evaluator.Abandoned(status.Node) {
			c.inBackground(config.Ref{Kind: "ServiceL2Status", Name: status.Name}, func(ctx context.Context) error {
				return publish.DeleteL2Status(ctx, c.client, status)
			})
		}
	}
	for _, status := range c.mirror.BGPStatuses(key) {
		if c.evaluator.Abandoned(status.Node) {
			c.inBackground(config.Ref{Kind: "ServiceBGPStatus", Name: status.Name}, func(ctx context.Context) error {
				return publish.DeleteBGPStatus(ctx, c.client, status)
			})
		}
	}
}

func (c *controller) clearStaleSpeakers(now time.Time) {
	for _, node := range c.staleSpeakers.Due(c.evaluator.Cluster().Nodes, now) {
		c.inBackground(config.Ref{Kind: "Speaker", Name: node}, func(ctx context.Context) error {
			return publish.ClearSpeaker(ctx, c.client, node)
		})
	}
}
