package publish

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"

	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/kube/mirror"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	// One Event at a time leaves the API server to the writes that traffic depends on.
	eventWorkers = 1
	// An Event that could not be written for this long is no longer news.
	eventMaxAge = 10 * time.Minute
	// maxEventMessage is the limit of the events.k8s.io API, through which Events are also read.
	maxEventMessage = 1024
	// Each object gets a burst of Events of one reason, and then one every five minutes, as from the kubelet.
	eventBurst, eventsPerSecond = 25, 1. / 300
	// limitedObjects is how many pairs of an object and a reason the limit remembers.
	limitedObjects = 4096
	// This many waiting Events are a rush, which lasts until no Normal one has come for rushEnd.
	rushSize, rushEnd = 100, 5 * time.Second
)

// Events writes Events in the background. Unlike client-go's recorder it keeps them through a refused token, and needs
// only the permission to create.
type Events struct {
	client *kube.Client
	source corev1.EventSource
	queue  *kube.Queue[eventKey]
	limit  *record.EventSourceObjectSpamFilter

	mu sync.Mutex
	// rushAt is when a Normal Event was last left out because of a rush.
	rushAt time.Time
}

type eventKey struct {
	about           corev1.ObjectReference
	reason, message string
}

// NewEvents makes a recorder, which writes last: after addresses, after reports, and after whatever else is busy. The
// node is empty for the controller.
func NewEvents(m *mirror.Mirror, node string, busy func() bool) *Events {
	queue := kube.NewQueue[eventKey](eventWorkers).Behind(func() bool { return busy() || m.ReportsBacklogged() })
	limit := record.NewEventSourceObjectSpamFilter(limitedObjects, eventBurst, eventsPerSecond, clock.RealClock{},
		func(event *corev1.Event) string { return event.InvolvedObject.String() + event.Reason })
	source := corev1.EventSource{Component: m.Client().Manager, Host: node}
	return &Events{client: m.Client(), source: source, queue: queue, limit: limit}
}

// ServiceRef names a Service as the subject of an Event.
func ServiceRef(service *view.Service) corev1.ObjectReference {
	return corev1.ObjectReference{
		APIVersion: "v1", Kind: "Service", Namespace: service.Key.Namespace, Name: service.Key.Name,
		UID: types.UID(service.UID),
	}
}

// Run writes Events until the context ends.
func (e *Events) Run(ctx context.Context) { e.queue.Run(ctx) }

// Normal records something that went as it should. It never blocks. In a rush these Events are left out, even those
// that already wait: they would nearly double the writes, and the log says the same.
func (e *Events) Normal(about corev1.ObjectReference, why reason.Why) {
	e.mu.Lock()
	rush := e.queue.Depth() >= rushSize || time.Since(e.rushAt) < rushEnd
	if rush {
		e.rushAt = time.Now()
	}
	e.mu.Unlock()
	if !rush {
		e.add(corev1.EventTypeNormal, about, why)
	}
}

func (e *Events) rushSince(t time.Time) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return !e.rushAt.Before(t)
}

// Warning records something that the user should look at. It never blocks.
func (e *Events) Warning(about corev1.ObjectReference, why reason.Why) {
	e.add(corev1.EventTypeWarning, about, why)
}

func (e *Events) add(kind string, about corev1.ObjectReference, why reason.Why) {
	if e.limit.Filter(&corev1.Event{InvolvedObject: about, Reason: string(why.Reason)}) {
		return
	}
	now := metav1.Now()
	key := eventKey{about, string(why.Reason), kube.Clip(why.Message(), maxEventMessage)}
	e.queue.Put(key, func(ctx context.Context) error {
		if time.Since(now.Time) > eventMaxAge || kind == corev1.EventTypeNormal && e.rushSince(now.Time) {
			return nil
		}
		name := fmt.Sprintf("%s.%x", kube.NamePrefix(about.Name), now.UnixNano())
		_, err := e.client.Builtin.Events(about.Namespace).Create(ctx, &corev1.Event{
			ObjectMeta:          metav1.ObjectMeta{Name: name},
			InvolvedObject:      about,
			Type:                kind,
			Reason:              key.reason,
			Message:             key.message,
			Source:              e.source,
			ReportingController: e.source.Component,
			ReportingInstance:   e.source.Host,
			FirstTimestamp:      now,
			LastTimestamp:       now,
			Count:               1,
		}, metav1.CreateOptions{})
		if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
			return nil
		}
		if refused(e.client.Errors.Note("create", "events", err)) {
			return nil
		}
		return err
	})
}

// refused reports whether the API server has turned a request down for a cause that waiting will not fix.
func refused(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return false
	}
	code := status.Status().Code
	return code < http.StatusInternalServerError &&
		code != http.StatusUnauthorized && code != http.StatusTooManyRequests
}

// Depth returns the number of Events that wait.
func (e *Events) Depth() int { return e.queue.Depth() }
