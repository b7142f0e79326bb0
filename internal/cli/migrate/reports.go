package migrate

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// This file reads what MetalLB says that it announces, which a dry run can do without starting a pod.

const (
	announcedMetric = "metallb_speaker_announced"
	// scrapeTime is how long a firewall between the API server and the nodes can hold a dry run up.
	scrapeTime = 5 * time.Second
)

// addReports takes MetalLB's status objects and, for a protocol that has none, its metrics.
func (m *Migration) addReports(ctx context.Context, s *survey) (err error) {
	if s.answering, err = m.reportedNodes(ctx, l2StatusKind); err != nil {
		return err
	}
	if s.advertising, err = m.reportedNodes(ctx, bgpStatusKind); err != nil {
		return err
	}
	missing := map[model.LabelValue]map[view.Key][]string{}
	if len(s.answering) == 0 {
		missing["layer2"] = s.answering
	}
	if len(s.advertising) == 0 && len(m.loaded.Peers) > 0 {
		missing["bgp"] = s.advertising
	}
	pods, err := m.metalLBPods(ctx, "speaker")
	if len(missing) == 0 || err != nil {
		return err
	}
	for i, samples := range m.scrapeAll(ctx, pods) {
		for _, sample := range samples {
			namespace, name, _ := strings.Cut(string(sample.Metric["service"]), "/")
			key, node := view.Key{Namespace: namespace, Name: name}, pods[i].Spec.NodeName
			if nodes := missing[sample.Metric["protocol"]]; nodes != nil && !slices.Contains(nodes[key], node) {
				nodes[key] = append(nodes[key], node)
			}
		}
	}
	return nil
}

// reportedNodes goes by the reports of the load balancer that is being replaced.
func (m *Migration) reportedNodes(ctx context.Context, k kind) (map[view.Key][]string, error) {
	reports, err := m.cluster.list(ctx, k, m.namespace, "")
	nodes := map[view.Key][]string{}
	for _, o := range reports {
		report, err := kube.As[struct {
			Status v1beta1.Announcement `json:"status"`
		}](o)
		if err != nil {
			return nil, err
		}
		if writtenBy(o, speakerManager) == m.undoing && !slices.Contains(m.notReady, report.Status.Node) {
			key := view.Key{Namespace: report.Status.ServiceNamespace, Name: report.Status.ServiceName}
			nodes[key] = append(nodes[key], report.Status.Node)
		}
	}
	return nodes, err
}

// scrapeAll returns what each speaker announces, by its metrics. It has nothing of one that does not serve them openly,
// for which MetalLB's rules must do.
func (m *Migration) scrapeAll(ctx context.Context, pods []corev1.Pod) []model.Vector {
	ctx, cancel := context.WithTimeout(ctx, scrapeTime)
	defer cancel()
	all := make([]model.Vector, len(pods))
	var scrapes sync.WaitGroup
	for i, pod := range pods {
		if port := namedPorts(&pod.Spec)["monitoring"]; port != 0 {
			scrapes.Go(func() {
				if text, err := m.cluster.client.Metrics(ctx, pod.Namespace, pod.Name, port); err == nil {
					all[i] = announcedIn(text)
				}
			})
		}
	}
	scrapes.Wait()
	return all
}

func announcedIn(metrics []byte) (announced model.Vector) {
	decoder := expfmt.SampleDecoder{
		Dec:  expfmt.NewDecoder(bytes.NewReader(metrics), expfmt.NewFormat(expfmt.TypeTextPlain)),
		Opts: &expfmt.DecodeOptions{},
	}
	for samples := (model.Vector{}); decoder.Decode(&samples) == nil; {
		for _, sample := range samples {
			if sample.Metric[model.MetricNameLabel] == announcedMetric && sample.Value > 0 {
				announced = append(announced, sample)
			}
		}
	}
	return announced
}
