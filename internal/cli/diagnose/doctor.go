package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/verdict"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// The reasons that only the command line gives. All others are the roles' own.
const (
	NotInstalled      reason.Reason = "NotInstalled"      // the cluster has neither Fairlead's workloads nor its CRDs
	CannotRead        reason.Reason = "CannotRead"        // something that the verdicts depend on could not be listed
	MissingCRD        reason.Reason = "MissingCRD"        // a CRD is not installed
	OutdatedCRD       reason.Reason = "OutdatedCRD"       // a CRD is MetalLB's or another version's
	MissingPermission reason.Reason = "MissingPermission" // a role may not do all that it needs to
	PodSecurity       reason.Reason = "PodSecurity"       // Pod Security refuses the speakers' pods
	SpeakerMissing    reason.Reason = "SpeakerMissing"    // a node that should have a speaker has none running
	NodeNotReady      reason.Reason = "NodeNotReady"      // a node is not Ready, though its speaker runs
	NodeUnheard       reason.Reason = "NodeUnheard"       // other speakers have lost a node whose Lease is in date
	RollingOut        reason.Reason = "RollingOut"        // Kubernetes is still replacing a role's pods
	VersionSkew       reason.Reason = "VersionSkew"       // parts of the install run different versions
	ClassMismatch     reason.Reason = "ClassMismatch"     // the controller and a speaker serve different classes
	LeftoverWebhook   reason.Reason = "LeftoverWebhook"   // a webhook of MetalLB's is still called
	OtherLoadBalancer reason.Reason = "OtherLoadBalancer" // another load balancer serves the same Services
	StrictARPOff      reason.Reason = "StrictARPOff"      // kube-proxy is in IPVS mode without strictARP
	UnlabelledConfig  reason.Reason = "UnlabelledConfig"  // a ConfigMap holds configuration, but lacks the label
	WriteRefused      reason.Reason = "WriteRefused"      // an admission policy or a webhook refuses a Service's status
	SessionDown       reason.Reason = "SessionDown"       // a BGP session is not established
	SessionDegraded   reason.Reason = "SessionDegraded"   // a BGP session does less than its BGPPeer asks
	BFDDown           reason.Reason = "BFDDown"           // BFD is not up on an established session
	OtherClass        reason.Reason = "OtherClass"        // a Service is of a class that Fairlead does not serve
	NotLoadBalancer   reason.Reason = "NotLoadBalancer"   // a Service is of another type
	PortNotServed     reason.Reason = "PortNotServed"     // no endpoint has the target of a Service's port
	SourcesLimited    reason.Reason = "SourcesLimited"    // a Service has loadBalancerSourceRanges
)

// adviceSeverity is the severity of all that is in a Report's Advice.
const adviceSeverity config.Severity = "advice"

// maxNamed is how many things one message names.
const maxNamed = 4

// Finding is one thing that is wrong, with what fixes it.
type Finding struct {
	Severity config.Severity `json:"severity"`
	// Object is as in Service/default/web, Node/birch or IPAddressPool/lan.
	Object string `json:"object"`
	Note
}

// Report is all that doctor has to say.
type Report struct {
	Namespace string `json:"namespace"`
	// Findings come causes first: the install, the rest of the cluster, the configuration, the nodes, the Services.
	Findings []Finding `json:"findings"`
	// Advice is on settings that work, at a cost that the user may have accepted. It never fails the command.
	Advice []Finding `json:"advice,omitempty"`
	// Unchecked says which checks could not be made, and why.
	Unchecked []string `json:"unchecked"`
}

// check looks for one kind of problem. It returns what it has found even if it could not finish.
type check struct {
	what string
	run  func(context.Context) ([]Finding, error)
}

// Examine looks for everything that can be wrong.
func (s *Snapshot) Examine(ctx context.Context) Report {
	report := s.examineCluster(ctx)
	if len(s.Unread) > 0 {
		return report
	}
	report.Advice = s.handOverAdvice()
	ports, err := s.checkPorts(ctx)
	if err != nil {
		report.Unchecked = append(report.Unchecked, "the Services' ports: "+err.Error())
	}
	services := append(s.serviceFindings("", report.Findings), ports...)
	slices.SortStableFunc(services, bySeverityAndReason)
	report.Findings = append(report.Findings, services...)
	return report
}

func (s *Snapshot) examineCluster(ctx context.Context) Report {
	report := Report{
		Namespace: s.Namespace, Findings: append([]Finding{}, s.unreadFindings()...), Unchecked: []string{},
	}
	checks := []check{
		{"the CRDs", s.checkCRDs},
		{"the roles' permissions", s.checkPermissions},
		{"the roles' pods", s.checkPods},
		{"MetalLB's webhooks", s.checkWebhooks},
		{"other load balancers", s.checkOtherBalancers},
		{"kube-vip", s.checkKubeVIP},
		{"kube-proxy's mode", s.checkKubeProxy},
		{"ConfigMaps that are not read", s.checkConfigMaps},
		{"whether Services' statuses can be written", s.checkWrites},
	}
	if len(report.Findings) > 0 && report.Findings[0].Reason == NotInstalled {
		return report
	}
	found, errs := make([][]Finding, len(checks)), make([]error, len(checks))
	var all sync.WaitGroup
	for i, c := range checks {
		all.Go(func() { found[i], errs[i] = c.run(ctx) })
	}
	all.Wait()
	for i, c := range checks {
		if report.Findings = append(report.Findings, found[i]...); errs[i] != nil {
			first, _, _ := strings.Cut(errs[i].Error(), "\n")
			report.Unchecked = append(report.Unchecked, c.what+": "+first)
		}
	}
	if len(s.Unread) > 0 {
		report.Unchecked = append(report.Unchecked,
			"the configuration, the nodes and the Services: not all that they depend on could be read")
		return report
	}
	report.Findings = append(report.Findings, s.stateFindings()...)
	return report
}

// stateFindings are those on the configuration and the nodes. They follow from the snapshot alone.
func (s *Snapshot) stateFindings() []Finding {
	return slices.Concat(s.configFindings(), s.poolFindings(), s.speakerFindings(), s.controlPlaneFindings())
}

// serviceFindings are those of a namespace or, if that is empty, of all. They leave out warnings that a finding on the
// pool has given already.
func (s *Snapshot) serviceFindings(namespace string, earlier []Finding) []Finding {
	type subject struct {
		object string
		reason reason.Reason
	}
	ofPools := map[subject]bool{}
	for _, finding := range earlier {
		if finding.Reason == placement.OffSubnet || finding.Reason == placement.DarkOnLAN {
			ofPools[subject{finding.Object, finding.Reason}] = true
		}
	}
	var findings []Finding
	for _, v := range s.verdicts {
		key := v.Record.Key
		object := serviceObject(key)
		if namespace != "" && key.Namespace != namespace {
			continue
		}
		if v.Record.Foreign {
			// One that has a condition is another install's.
			if _, ours := s.ownAddressIn(v.Record); (ours || !v.Record.Served) && v.Record.Status.Ready.Reason == "" {
				findings = append(findings, Finding{config.Warning, object, s.otherClass(v.Record)})
			}
			continue
		}
		service := s.service(v)
		if !service.Ready {
			findings = append(findings, Finding{config.Error, object, service.Note})
		}
		for _, warning := range service.Warnings {
			told := slices.ContainsFunc(service.Addresses,
				func(a Address) bool { return ofPools[subject{poolObject(a.Pool), warning.Reason}] })
			// A node's address is given out only to someone who has listed it alone, and so means it.
			if !told && warning.Reason != verdict.NodeAddress {
				warning.Fix = cmp.Or(warning.Fix, fmt.Sprintf("kubectl -n %s edit service %s", key.Namespace, key.Name))
				findings = append(findings, Finding{config.Warning, object, warning})
			}
		}
	}
	return findings
}

func bySeverityAndReason(a, b Finding) int {
	return cmp.Or(cmp.Compare(a.Severity, b.Severity), cmp.Compare(a.Reason, b.Reason))
}

func serviceObject(key view.Key) string { return "Service/" + key.String() }

func nodeObject(name string) string { return "Node/" + name }

func poolObject(name string) string { return config.Ref{Kind: config.KindPool, Name: name}.String() }

// some lists the first few of many things.
func some(things []string) string { return reason.List(things, maxNamed) }
