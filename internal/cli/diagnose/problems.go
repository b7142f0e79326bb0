package diagnose

import (
	"fmt"
	"strings"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/verdict"
)

// problem is a kind of finding that makes the install unhealthy, in the words that status counts it in.
type problem struct {
	one string
	// many has a verb for the number. It is empty if the number says nothing.
	many string
}

var (
	noController    = problem{one: "no controller is running"}
	noSpeaker       = problem{one: "no speaker is running"}
	speakerDown     = problem{"1 speaker is not running", "%d speakers are not running"}
	nodeNotReady    = problem{"1 node is not Ready", "%d nodes are not Ready"}
	wrongClass      = problem{"1 speaker serves another class", "%d speakers serve another class"}
	configError     = problem{"1 error in the configuration", "%d errors in the configuration"}
	serviceDown     = problem{"1 Service is not ready", "%d Services are not ready"}
	sessionDown     = problem{"1 BGP session is down", "%d BGP sessions are down"}
	noHolder        = problem{one: "no member holds the API server's address"}
	problemsInOrder = []problem{
		noHolder,
		noController, noSpeaker, speakerDown, nodeNotReady, wrongClass, configError, serviceDown, sessionDown,
	}
)

// problemOf returns the problem that a finding counts as, if any. Every error does, and two of the warnings.
func (s *Snapshot) problemOf(f Finding) (problem, bool) {
	kind, name, _ := strings.Cut(f.Object, "/")
	isError := f.Severity == config.Error
	switch {
	case kind == "Service":
		return serviceDown, isError
	case kind == controlPlaneKind:
		return noHolder, isError
	case f.Reason == verdict.NoController:
		return noController, true
	case f.Reason == placement.NoSpeaker, f.Reason == SpeakerMissing && isError:
		return noSpeaker, true
	case f.Reason == SpeakerMissing:
		// Kubernetes will never start one on a node whose taint keeps it off, so nothing must wait for that.
		_, repelled := s.repellingTaint(name)
		return speakerDown, !repelled
	case f.Reason == NodeNotReady:
		return nodeNotReady, true
	case f.Reason == ClassMismatch:
		return wrongClass, true
	case f.Reason == SessionDown:
		return sessionDown, true
	}
	return configError, isError
}

// sumUp counts the findings that are problems, and returns all of them with those first.
func (s *Snapshot) sumUp(findings []Finding) (problems []string, ordered []Finding) {
	problems, ordered = []string{}, []Finding{}
	counts := map[problem]int{}
	var warnings []Finding
	for _, finding := range findings {
		if p, counted := s.problemOf(finding); counted {
			counts[p]++
			ordered = append(ordered, finding)
		} else {
			warnings = append(warnings, finding)
		}
	}
	for _, p := range problemsInOrder {
		if n := counts[p]; n > 1 && p.many != "" {
			problems = append(problems, fmt.Sprintf(p.many, n))
		} else if n > 0 {
			problems = append(problems, p.one)
		}
	}
	return problems, append(ordered, warnings...)
}
