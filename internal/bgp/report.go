package bgp

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/bgp/gobgp"
)

// reportDelay gathers small changes, such as a prefix count or a step of the handshake, into one report, because each
// report is a write to the API server.
const reportDelay = time.Second

// publish hands the speaker the session's statistics and its report, and returns how soon to call it again.
func (s *session) publish() time.Duration {
	report, last := s.report(), s.peer.lastReport()
	s.publishStats(int(report.PrefixesSent))
	if !reflect.DeepEqual(report, last) {
		s.reportPendingSince = cmp.Or(s.reportPendingSince, time.Now())
		// A change of families is not delayed, since it decides whether Services are Ready.
		wait := reportDelay - time.Since(s.reportPendingSince)
		if wait > 0 && slices.Equal(report.Families, last.Families) {
			return wait
		}
		if report.Message != "" && report.Message != last.Message {
			s.log.Warn("BGP session does less than its BGPPeer asks", "why", report.Message)
		}
		s.peer.setReport(report)
	}
	s.reportPendingSince = time.Time{}
	return pathIntervalUp
}

func (s *session) report() v1alpha1.Peer {
	report := v1alpha1.Peer{
		Name:  s.peer.name,
		State: string(s.state),
		// The API keeps whole seconds, and a report that never equals its stored form would be written for ever.
		Since:     metav1.NewTime(time.Unix(s.since.Unix(), 0)),
		LastError: cmp.Or(s.whyFailing, s.whyDropped),
	}
	if router := cmp.Or(s.params.router, s.path.router); router.IsValid() {
		report.Address = router.String()
	}
	report.BFD, report.BFDMessage = s.bfd.describe()
	if s.state != gobgp.Established || s.capabilities == nil {
		return report
	}
	carried, unmet := s.params.negotiated(s.exporter.hops, *s.capabilities)
	if carried.IPv4 {
		report.Families = append(report.Families, v1alpha1.FamilyIPv4)
	}
	if carried.IPv6 {
		report.Families = append(report.Families, v1alpha1.FamilyIPv6)
	}
	report.PrefixesSent = int32(s.exporter.count(carried))
	report.Message = joinSentences(unmet, s.exporter.firstRejection())
	return report
}

// negotiated returns the families whose routes reach a router with these capabilities, and a message on each setting
// that the session does not meet.
func (p params) negotiated(hops nextHops, router gobgp.Capabilities) (carried gobgp.Families, unmet string) {
	note := func(text string) { unmet = joinSentences(unmet, text) }
	carries := func(family string, wanted, offered, hasHop bool, hopFix string) bool {
		switch {
		case !wanted:
		case !offered:
			note("the router takes no " + family + " routes on this session; activate that family for the neighbor")
		case !hasHop:
			note(family + " routes are not sent, for want of a next hop; " + hopFix)
		}
		return wanted && offered && hasHop
	}
	carried.IPv4 = carries("IPv4", p.families.IPv4, router.Families.IPv4, hops.ipv4.IsValid(),
		"give the session's interface an IPv4 address, or turn on extended next hop at the router")
	carried.IPv6 = carries("IPv6", p.families.IPv6, router.Families.IPv6, hops.ipv6.IsValid(),
		"give the session's interface an IPv6 address")
	if p.gracefulRestart && !router.GracefulRestart {
		note("the router does not offer graceful restart; turn that on there")
	}
	return carried, unmet
}

// joinSentences joins the texts that are not empty.
func joinSentences(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), ". ")
}
