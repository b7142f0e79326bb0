package mirror

import (
	"context"
	"slices"
	"sync"
)

// Unreadable returns the resources that can be neither watched nor listed. One that was listed before its CRD went is
// not among them: what the mirror has kept of it is all that there is to know.
func (m *Mirror) Unreadable() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	var resources []string
	for resource, s := range m.stores {
		if s.listFailed && (!s.listed || s.stale && !s.crdMissing) {
			resources = append(resources, resource)
		}
	}
	slices.Sort(resources)
	return resources
}

// RunUntilComplete runs a new mirror until it has listed everything once, or the context ends.
func (m *Mirror) RunUntilComplete(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() { m.Run(ctx) })
	select {
	case <-m.Changed():
	case <-ctx.Done():
	}
}
