package session

import (
	"fmt"
	"net/netip"
	"slices"
)

// maxCommunityBytes leaves room in a message of 4096 bytes for the header, the other attributes and one prefix.
const maxCommunityBytes = 3900

// Route is a prefix and what is said of it. With no next hop, it is withdrawn.
type Route struct {
	Prefix netip.Prefix
	Attributes
}

// Attributes are what a route says besides its prefix.
type Attributes struct {
	NextHop netip.Addr
	// LocalPref goes only to an internal peer. 0 stands for the usual default, 100.
	LocalPref        uint32
	Communities      []uint32
	LargeCommunities [][3]uint32
}

// Equal reports whether a router would see no difference.
func (a Attributes) Equal(b Attributes) bool {
	return a.NextHop == b.NextHop && a.LocalPref == b.LocalPref &&
		slices.Equal(a.Communities, b.Communities) && slices.Equal(a.LargeCommunities, b.LargeCommunities)
}

func (a Attributes) withdrawn() bool { return !a.NextHop.IsValid() }

// Check returns an error if the route cannot be sent.
func (r Route) Check() error {
	standard, large := len(r.Communities), len(r.LargeCommunities)
	if !r.withdrawn() && 4*standard+12*large > maxCommunityBytes {
		return fmt.Errorf("the %d communities of %s do not fit in a BGP message", standard+large, r.Prefix)
	}
	return nil
}

// outbox has the routes that the router should have, and knows which it has yet to be sent. It holds states and not
// messages, so it grows no larger however long the router leaves them unread.
type outbox struct {
	routes map[netip.Prefix]Attributes
	// unsent has, for each prefix with news, whether the router has been sent a route to it.
	unsent map[netip.Prefix]bool
}

func newOutbox() outbox {
	return outbox{routes: map[netip.Prefix]Attributes{}, unsent: map[netip.Prefix]bool{}}
}

func (o *outbox) set(route Route) {
	old, had := o.routes[route.Prefix]
	if old.Equal(route.Attributes) {
		return
	}
	routerHasOne, hasNews := o.unsent[route.Prefix]
	if !hasNews {
		routerHasOne = had
	}
	o.routes[route.Prefix], o.unsent[route.Prefix] = route.Attributes, routerHasOne
	if route.withdrawn() {
		delete(o.routes, route.Prefix)
		if !routerHasOne {
			delete(o.unsent, route.Prefix)
		}
	}
}

// resend has all routes of these families sent again.
func (o *outbox) resend(families Families) {
	for prefix := range o.routes {
		if _, hasNews := o.unsent[prefix]; !hasNews && families.Has(prefix) {
			o.unsent[prefix] = true
		}
	}
}

// take returns the news, which from then on count as sent.
func (o *outbox) take() []Route {
	if len(o.unsent) == 0 {
		return nil
	}
	news := make([]Route, 0, len(o.unsent))
	for prefix := range o.unsent {
		news = append(news, Route{prefix, o.routes[prefix]})
	}
	o.unsent = map[netip.Prefix]bool{}
	return news
}
