package bgp

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/bgp/gobgp"
)

// Each report is a write to the API server, so those that only count prefixes or follow a handshake wait this long.
const reportDelay = time.Second

// story is what has happened to a session, as far as its report tells.
type story struct {
	since time.Time
	// failure is why the session is not up yet; dropped is why it last went down.
	failure, dropped string
	// heldSince is when a report was first held back, or the zero Time.
	heldSince time.Time
}

// publish hands over a changed report, and returns how soon it must be called again.
func (l *link) publish() time.Duration {
	report, last := l.report(), l.peer.lastReport()
	l.count(report.PrefixesSent)
	if !reflect.DeepEqual(report, last) {
		l.story.heldSince = cmp.Or(l.story.heldSince, time.Now())
		// Whether Services are ready hangs on the families carried.
		wait := reportDelay - time.Since(l.story.heldSince)
		if wait > 0 && slices.Equal(report.Families, last.Families) {
			return wait
		}
		if report.Message != "" && report.Message != last.Message {
			l.log.Warn("BGP session does less than its BGPPeer asks", "why", report.Message)
		}
		l.peer.setReport(report)
		l.host.changed.raise()
	}
	l.story.heldSince = time.Time{}
	return surveyWhileUp
}

func (l *link) report() v1alpha1.Peer {
	report := v1alpha1.Peer{
		Name:  l.peer.name,
		State: string(l.state),
		// The API keeps whole seconds, and a report that never equals its stored form would be written for ever.
		Since:     metav1.NewTime(time.Unix(l.story.since.Unix(), 0)),
		LastError: cmp.Or(l.story.failure, l.story.dropped),
	}
	if router := l.router(); router.IsValid() {
		report.Address = router.String()
	}
	report.BFD, report.BFDMessage = l.watch.describe()
	if l.state != gobgp.Established || l.offer == nil {
		return report
	}
	carried, shortfall := l.plan.carried(l.export.hops, *l.offer)
	if carried.IPv4 {
		report.Families = append(report.Families, v1alpha1.FamilyIPv4)
	}
	if carried.IPv6 {
		report.Families = append(report.Families, v1alpha1.FamilyIPv6)
	}
	report.PrefixesSent, report.Message = int32(l.export.count(carried)), sentences(shortfall, l.export.trouble())
	return report
}

// carried says which families reach a router that made this offer, and where the session falls short of the plan.
func (p plan) carried(hops nextHops, offer gobgp.Offer) (carried gobgp.Families, shortfall string) {
	carries := func(family string, wanted, offered, hasHop bool, hopFix string) bool {
		switch {
		case !wanted:
		case !offered:
			shortfall = sentences(shortfall, fmt.Sprintf("the router takes no %s routes on this session; activate that family for the neighbor", family))
		case !hasHop:
			shortfall = sentences(shortfall, fmt.Sprintf("%s routes are not sent, for want of a next hop; %s", family, hopFix))
		}
		return wanted && offered && hasHop
	}
	carried.IPv4 = carries("IPv4", p.families.IPv4, offer.Families.IPv4, hops.ipv4.IsValid(),
		"give the session's interface an IPv4 address, or turn on extended next hop at the router")
	carried.IPv6 = carries("IPv6", p.families.IPv6, offer.Families.IPv6, hops.ipv6.IsValid(),
		"give the session's interface an IPv6 address")
	if p.gracefulRestart && !offer.GracefulRestart {
		shortfall = sentences(shortfall, "the router does not offer graceful restart; turn that on there")
	}
	if p.hold == 0 {
		shortfall = sentences(shortfall, fmt.Sprintf("a holdTime of 0 is not supported, so %v is offered", gobgp.DefaultHoldTime))
	}
	return carried, shortfall
}

func sentences(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), ". ")
}
