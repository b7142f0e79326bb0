package diagnose

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/kube"
)

func listed(findings []Finding) (text string) {
	for _, f := range findings {
		text += fmt.Sprintf("%s %s %s: %s => %s\n", f.Severity, f.Reason, f.Object, f.Message, f.Fix)
	}
	return text
}

// mustFind checks that some finding matches a pattern or, if that is empty, that there is none.
func mustFind(t *testing.T, findings []Finding, pattern string) {
	t.Helper()
	if got := listed(findings); pattern == "" && got != "" || !regexp.MustCompile(pattern).MatchString(got) {
		t.Errorf("the findings are:\n%swant %q", got, pattern)
	}
}

func TestStatusSumsUpWhatDoctorFinds(t *testing.T) {
	const (
		gone    = -time.Minute
		noImage = "waiting: {reason: ImagePullBackOff}"
		current = "observedGeneration: 2, desiredNumberScheduled: 2, "
	)
	stopping := func(node string) string {
		return strings.Replace(speakerLease(node, time.Hour), "labels:",
			"annotations: {"+v1alpha1.StoppingAnnotation+": 'true'}, labels:", 1)
	}
	for name, test := range map[string]struct {
		objects []string
		// pending is what --wait waits for, which is the problems unless the install is healthy.
		healthy          bool
		pending, finding string
	}{
		"all is well": {objects: announced("web", "10.0.0.200"), healthy: true},
		"a speaker has never started": {
			objects: []string{node("elm", ""), rolePod("speaker", "elm", noImage)},
			pending: "1 speaker is not running",
			finding: "warning SpeakerMissing Node/elm: .*pod speaker-elm cannot get its image",
		},
		"a node is powered off": {
			objects: []string{speakerLease("cedar", gone), rolePod("speaker", "cedar", "running: {}"),
				speaker("birch", "deadNodes: [cedar]")},
			pending: "1 speaker is not running",
			finding: "SpeakerMissing Node/cedar: .*the node is dead.* of birch => check its power",
		},
		"a node has only just been powered off": {
			objects: []string{speaker("birch", "deadNodes: [cedar]")},
			healthy: true, finding: "warning NodeUnheard Node/cedar: it has just died",
		},
		"a speaker that has gone had lost a node": {
			objects: []string{speakerLease("birch", gone), speaker("birch", "deadNodes: [cedar]")},
			pending: "1 speaker is not running", finding: `\Awarning SpeakerMissing Node/birch: .*\n\z`,
		},
		"a taint keeps the speaker off a node": {
			objects: []string{node("elm", "taints: [{key: gpu, effect: NoSchedule}]")},
			healthy: true, finding: "warning SpeakerMissing Node/elm: .*taint gpu:NoSchedule",
		},
		"a speaker fails on a node that was tainted later": {
			objects: []string{node("elm", "taints: [{key: gpu, effect: NoSchedule}]"),
				rolePod("speaker", "elm", "terminated: {exitCode: 3}")},
			pending: "1 speaker is not running", finding: "exit code 3.* => .*logs --previous speaker-elm",
		},
		"every role has stopped": {
			objects: append(announced("web", "10.0.0.200"), lease(kube.LeaderLease, "leader", gone),
				speakerLease("birch", gone), speakerLease("cedar", gone)),
			pending: "no controller is running, no speaker is running, 1 Service is not ready",
			finding: "error NoSpeaker Service/default/web",
		},
		"every role has only just been told to stop": {
			objects: append(announced("web", "10.0.0.200"), lease(kube.LeaderLease, "''", time.Hour),
				stopping("birch"), stopping("cedar")),
			pending: "no controller is running, 2 speakers are not running, 1 Service is not ready",
			finding: "error NoController Service/default/web: every role",
		},
		"a speaker has another class": {
			objects: []string{speaker("birch", "loadBalancerClass: other")},
			pending: "1 speaker serves another class", finding: "error ClassMismatch Node/birch",
		},
		"two sessions are down": {
			objects: []string{speaker("birch", "peers: [{name: a, state: Active}, {name: b, state: Idle}]")},
			pending: "2 BGP sessions are down", finding: "error SessionDown Node/birch",
		},
		"a pool is broken": {
			objects: []string{pool("10.0.0.300")},
			pending: "1 error in the configuration", finding: "error .* IPAddressPool/lan",
		},
		"an upgrade has only just been applied": {
			objects: []string{daemonSet("", "observedGeneration: 1")}, healthy: true,
			pending: "DaemonSet/speaker is being rolled out", finding: "warning RollingOut .*has yet to act",
		},
		"the speakers are still old": {
			objects: []string{daemonSet("", current)}, healthy: true,
			pending: "DaemonSet/speaker is being rolled out", finding: "0 of 2 pods are up to date",
		},
		"the last new speaker is not ready": {
			objects: []string{daemonSet("", current+"updatedNumberScheduled: 2, numberAvailable: 1")}, healthy: true,
			pending: "DaemonSet/speaker is being rolled out", finding: "1 of 2 pods are ready",
		},
		"the old controller leads while the new one cannot start": {
			objects: []string{deployment("observedGeneration: 2, replicas: 2, updatedReplicas: 1"),
				rolePod("controller", "birch", "running: {}"), rolePod("controller", "cedar", noImage)},
			healthy: true, pending: "Deployment/controller is being rolled out",
			finding: "1 of 2 pods are up to date, and pod controller-cedar cannot get its image.* => load that image",
		},
		"the rollout is over": {
			objects: []string{daemonSet("", current+"updatedNumberScheduled: 2, numberAvailable: 2"),
				deployment("observedGeneration: 2, replicas: 1, updatedReplicas: 1")},
			healthy: true,
		},
		"the user replaces the speakers by hand": {
			objects: []string{daemonSet("updateStrategy: {type: OnDelete}", current)}, healthy: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newCluster(t, test.objects...).read()
			status, doctor := s.Status(""), s.Examine(t.Context())
			if status.Healthy != test.healthy || status.Pending() != test.pending {
				t.Errorf("healthy is %t and it waits for %q, want %t and %q",
					status.Healthy, status.Pending(), test.healthy, test.pending)
			}
			mustFind(t, status.Findings, test.finding)
			unsaid := slices.DeleteFunc(status.Findings, func(f Finding) bool {
				return slices.Contains(doctor.Findings, f)
			})
			mustFind(t, unsaid, "")
		})
	}
}

func TestStatusOfOneNamespaceIgnoresOtherServices(t *testing.T) {
	s := newCluster(t, service("web", "10.0.0.200", "")).read()
	if own, other := s.Status("default"), s.Status("shop"); own.Healthy || !other.Healthy || len(other.Findings) > 0 {
		t.Errorf("in its namespace: %q; in another: %q", own.Problems, other.Problems)
	}
}

func TestStatusNeedsNeitherPodsNorSecrets(t *testing.T) {
	c := newCluster(t, node("elm", ""))
	c.forbid("list pods", "list secrets")
	mustFind(t, c.read().Status("").Findings, "SpeakerMissing Node/elm: .*its Lease is not being renewed")
}

func TestNodeIsExcludedUnlessAllAre(t *testing.T) {
	excluded := func(name string) string {
		return strings.Replace(node(name, ""), name, name+
			", labels: {node.kubernetes.io/exclude-from-external-load-balancers: ''}", 1)
	}
	c := newCluster(t, excluded("birch"))
	if got := c.read().Status("").Speakers; !got[0].Excluded || got[1].Excluded {
		t.Errorf("with the label on birch: %+v", got)
	}
	c.apply(excluded("cedar"))
	if got := c.read().Status("").Speakers; got[0].Excluded || got[1].Excluded {
		t.Errorf("with the label on both, which announce all the same: %+v", got)
	}
}
