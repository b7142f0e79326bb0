package bgp

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/bgp/session"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

// reportDelay gathers small changes, such as a prefix count or a step of the handshake, into one report, because each
// report is a write to the API server.
const reportDelay = time.Second

// publish hands the speaker the session's statistics and its report, and returns how soon to call it again.
func (l *peerLoop) publish() time.Duration {
	report, last := l.report(), l.peer.lastReport()
	l.publishStats(int(report.PrefixesSent))
	if !reflect.DeepEqual(report, last) {
		l.reportPendingSince = cmp.Or(l.reportPendingSince, time.Now())
		// A change of families is not delayed, since it decides whether Services are Ready.
		wait := reportDelay - time.Since(l.reportPendingSince)
		if wait > 0 && slices.Equal(report.Families, last.Families) {
			return wait
		}
		if report.Message != "" && report.Message != last.Message {
			l.log.Warn("BGP session does less than its BGPPeer asks", "why", report.Message)
		}
		l.peer.setReport(report)
	}
	l.reportPendingSince = time.Time{}
	return pathIntervalUp
}

func (l *peerLoop) report() v1alpha1.Peer {
	report := v1alpha1.Peer{
		Name:  l.peer.name,
		State: string(l.state),
		// The API keeps whole seconds, and a report that never equals its stored form would be written for ever.
		Since:     metav1.NewTime(time.Unix(l.since.Unix(), 0)),
		LastError: cmp.Or(l.attempts.lastError(), l.whyDropped),
	}
	if router := cmp.Or(l.params.router, l.path.router); router.IsValid() {
		report.Address = router.String()
	}
	report.BFD, report.BFDMessage = l.bfd.describe()
	if l.state != session.Established {
		report.Problems = notes(v1alpha1.PeerDown, l.attempts.reason, l.attempts.symptom)
		return report
	}
	carried, unmet := l.params.negotiated(l.exporter.hops, l.exporter.router)
	if carried.IPv4 {
		report.Families = append(report.Families, v1alpha1.FamilyIPv4)
	}
	if carried.IPv6 {
		report.Families = append(report.Families, v1alpha1.FamilyIPv6)
	}
	report.PrefixesSent = int32(l.session.Status().Routes)
	for _, why := range append(unmet, l.exporter.firstRejection()...) {
		report.Problems = append(report.Problems, why.Note())
		report.Message = joinSentences(report.Message, why.Detail+"; "+why.Fix)
	}
	report.Problems = append(report.Problems, notes(v1alpha1.PeerBFDDown, l.bfd.whyDown())...)
	return report
}

// notes parts each text that is not empty from its fix. Failures of the path, the session and BFD all read "what
// happened; what to do", but for one that ends in the router's own words, in quotes.
func notes(cause string, texts ...string) (list []v1alpha1.Note) {
	for _, text := range texts {
		note := v1alpha1.Note{Reason: cause, Message: text}
		if !strings.HasSuffix(text, `"`) {
			note.Message, note.Fix, _ = strings.Cut(text, "; ")
		}
		if text != "" {
			list = append(list, note)
		}
	}
	return list
}

// negotiated returns the families whose routes reach a router with these capabilities, and each setting that the
// session does not meet.
func (p params) negotiated(hops nextHops, router session.Capabilities) (carried session.Families, unmet []reason.Why) {
	note := func(detail, fix string) {
		unmet = append(unmet, reason.Why{Reason: v1alpha1.PeerDegraded, Detail: detail, Fix: fix})
	}
	carries := func(family string, wanted, offered, hasHop bool, hopFix string) bool {
		switch {
		case !wanted:
		case !offered:
			note("the router takes no "+family+" routes on this session", "activate that family for the neighbor")
		case !hasHop:
			note(family+" routes are not sent, for want of a next hop", hopFix)
		}
		return wanted && offered && hasHop
	}
	carried.IPv4 = carries("IPv4", p.families.IPv4, router.Families.IPv4, hops.ipv4.IsValid(),
		"give the session's interface an IPv4 address, or turn on extended next hop at the router")
	carried.IPv6 = carries("IPv6", p.families.IPv6, router.Families.IPv6, hops.ipv6.IsValid(),
		"give the session's interface an IPv6 address")
	if p.gracefulRestart && !router.GracefulRestart {
		note("the router does not offer graceful restart", "turn that on there")
	}
	return carried, unmet
}

// joinSentences joins the texts that are not empty.
func joinSentences(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), ". ")
}
