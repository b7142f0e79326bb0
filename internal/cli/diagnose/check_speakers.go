package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/version"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// release matches the version of a release, and not that of a build from a checkout.
var release = regexp.MustCompile(`^v\d+\.\d+\.\d+$`)

// speaksButNotReady leaves out a node whose speaker is down as well, since that is reported instead.
func speaksButNotReady(node *view.Node) bool {
	return !node.Ready && node.Speaker != nil && node.Lease == view.LeaseHeld
}

// unheard says which speakers have lost a node itself, and not only its speaker, if any have.
func (s *Snapshot) unheard(name string) (Note, bool) {
	var witnesses []string
	for _, node := range s.cluster.Nodes {
		if node.Lease == view.LeaseHeld && slices.Contains(s.speakers[node.Name].DeadNodes, name) {
			witnesses = append(witnesses, node.Name)
		}
	}
	return Note{
		NodeUnheard, "its kernel no longer answers the probes of " + some(witnesses),
		"check its power and its cable, or if it is gone for good: kubectl delete node " + name,
	}, len(witnesses) > 0
}

// speakerFindings passes on what the running speakers report.
func (s *Snapshot) speakerFindings() []Finding {
	var findings []Finding
	for _, node := range s.cluster.Nodes {
		if !node.HasRunningSpeaker() {
			continue
		}
		add := func(severity config.Severity, note Note) {
			note.Fix = cmp.Or(note.Fix, "read the speaker's log: "+s.kubectl("logs -l component=speaker --prefix"))
			findings = append(findings, Finding{severity, nodeObject(node.Name), note})
		}
		if note, dead := s.unheard(node.Name); dead && node.Lease == view.LeaseHeld {
			note.Message = "it has just died, or is off the LAN, since " + note.Message
			add(config.Warning, note)
		}
		if speaksButNotReady(node) {
			add(config.Warning, Note{
				NodeNotReady, "the node is not Ready, so its layer 2 addresses go to nodes that are, if there are any",
				"its conditions say why: kubectl describe node " + node.Name,
			})
		}
		status := s.speakers[node.Name]
		class := view.Class{Name: status.LoadBalancerClass, Default: status.DefaultLoadBalancer}
		if !class.Equal(s.lbClass) {
			add(config.Error, Note{
				ClassMismatch,
				fmt.Sprintf("its speaker serves Services with %s, and the controller those with %s",
					class, s.lbClass),
				"give both the same --lb-class and --default-lb: " + s.kubectl("edit daemonset speaker"),
			})
		}
		for _, warning := range s.speaker(node).Warnings {
			add(config.Warning, warning)
		}
		for _, peer := range s.speakers[node.Name].Peers {
			for _, note := range peerNotes(peer) {
				if note.Reason == SessionDown {
					add(config.Error, note)
				} else {
					add(config.Warning, note)
				}
			}
		}
	}
	slices.SortStableFunc(findings, bySeverityAndReason)
	return findings
}

// peerNotes says what is wrong with one session.
func peerNotes(peer v1alpha1.Peer) (notes []Note) {
	// whole is the text for a report that lists no such problem.
	add := func(cause reason.Reason, about, whole, usualFix string) {
		problems := slices.DeleteFunc(slices.Clone(peer.Problems),
			func(p v1alpha1.Note) bool { return p.Reason != string(cause) })
		if len(problems) == 0 {
			problems = []v1alpha1.Note{{Message: whole}}
		}
		for _, p := range problems {
			message := strings.TrimSuffix(about+": "+p.Message, ": ")
			notes = append(notes, Note{Reason: cause, Message: message, Fix: cmp.Or(p.Fix, usualFix)})
		}
	}
	session := fmt.Sprintf("the BGP session with peer %q", peer.Name)
	if peer.State != v1alpha1.PeerEstablished {
		add(SessionDown, session+" is "+peer.State, peer.LastError,
			fmt.Sprintf("check BGPPeer %q against the router's configuration for this node", peer.Name))
		return notes
	}
	if peer.Message != "" {
		add(SessionDegraded, session, peer.Message, "")
	}
	if peer.BFD != "" && peer.BFD != "Up" {
		add(BFDDown, fmt.Sprintf("BFD with peer %q is %s", peer.Name, peer.BFD), peer.BFDMessage, "")
	}
	return notes
}

// versionFindings finds parts of one install that may decide differently.
func (s *Snapshot) versionFindings() []Finding {
	var findings []Finding
	nodesAt := map[string][]string{}
	for _, node := range s.cluster.Nodes {
		if node.HasRunningSpeaker() {
			v := s.speakers[node.Name].Version
			nodesAt[v] = append(nodesAt[v], node.Name)
		}
	}
	versions := slices.Sorted(maps.Keys(nodesAt))
	if len(versions) > 1 {
		var parts []string
		for _, v := range versions {
			parts = append(parts, fmt.Sprintf("%s on %s", v, some(nodesAt[v])))
		}
		findings = append(findings, Finding{config.Warning, "DaemonSet/speaker", Note{
			VersionSkew, "the speakers run different versions: " + strings.Join(parts, "; "),
			"let the upgrade finish: fairlead status --wait",
		}})
	}
	if own := version.String(); len(versions) == 1 && versions[0] != own && release.MatchString(own) &&
		release.MatchString(versions[0]) {
		findings = append(findings, Finding{config.Warning, "DaemonSet/speaker", Note{
			VersionSkew,
			fmt.Sprintf("the speakers run %s and this command is %s, so it may judge differently", versions[0], own),
			"use the command line of " + versions[0] + ", or upgrade the cluster",
		}})
	}
	controller, speaker := s.controllerPod(), s.speakerPod()
	if controller == nil || speaker == nil {
		return findings
	}
	if a, b := roleContainer(controller, "controller"), roleContainer(speaker, "speaker"); a.Image != b.Image {
		findings = append(findings, Finding{config.Warning, "Deployment/" + s.deployment.Name, Note{
			VersionSkew, fmt.Sprintf("the controller's image is %s, and the speakers' is %s", a.Image, b.Image),
			"give both the same, as with " +
				s.kubectl("set image deployment/%s %s=%s", s.deployment.Name, a.Name, b.Image),
		}})
	}
	return findings
}
