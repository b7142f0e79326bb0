package config

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/fairlead-lb/fairlead/internal/config/document"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// checkServices looks for what can be told from files alone. The controller says the rest on the Service itself.
func checkServices(services []*object, cfg *Config) {
	var poolNames []string
	for _, pool := range cfg.Pools {
		poolNames = append(poolNames, pool.Name)
	}
	automatic := slices.ContainsFunc(cfg.Pools, func(p *Pool) bool { return p.AutoAssign })
	type sharing struct{ namespace, key string }
	sharers := map[sharing][]localSharer{}
	for _, o := range services {
		r := readRequest(o)
		// If the files have no pool, the pools are elsewhere, and requests cannot be checked against them.
		if len(cfg.Pools) > 0 && r.Invalid == nil {
			checkRequest(o, r, cfg, poolNames)
			if !automatic && r.Pool == "" && len(r.Addresses) == 0 {
				o.warn("", NoEffect, "it would stay pending, since autoAssign is false on every pool",
					fmt.Sprintf("annotate it with %s: %s", PoolAnnotation, poolNames[0]))
			}
		}
		if r.SharingKey == "" || o.node.Get("spec", "externalTrafficPolicy").String() != "Local" {
			continue
		}
		key := sharing{o.Namespace, r.SharingKey}
		localSharer{o, r}.warnOfOtherPods(sharers[key])
		sharers[key] = append(sharers[key], localSharer{o, r})
	}
}

// localSharer is a Service with a sharing key and the Local policy.
type localSharer struct {
	*object
	Request
}

// maxSharers is how many earlier Services with its key each is compared with. It bounds only the warnings.
const maxSharers = 50

// mayShareWith reports whether the two can come to have one address, which they cannot if they ask for different ones.
func (s localSharer) mayShareWith(other localSharer) bool {
	asked := func(addr netip.Addr) bool { return slices.Contains(other.Addresses, addr) }
	return (len(s.Addresses) == 0 || len(other.Addresses) == 0 || slices.ContainsFunc(s.Addresses, asked)) &&
		(s.Pool == "" || other.Pool == "" || s.Pool == other.Pool)
}

func (s localSharer) warnOfOtherPods(earlier []localSharer) {
	pods := s.node.Get("spec", "selector").Strings()
	for _, other := range earlier[:min(len(earlier), maxSharers)] {
		if s.mayShareWith(other) && !maps.Equal(pods, other.node.Get("spec", "selector").Strings()) {
			s.object.warn("spec.selector", DoubtfulValue,
				fmt.Sprintf("it may share an address with %s under the Local policy, which only a node with a ready "+
					"pod of each announces", other.Ref),
				"run their pods on one node, with pod affinity")
			return
		}
	}
}

func readRequest(o *object) Request {
	const field = "metadata.annotations"
	annotations, specified := o.node.Get("metadata", "annotations"), o.node.Get("spec", "loadBalancerIP")
	for _, f := range annotations.Entries() {
		if strings.HasPrefix(f.Key, "metallb.") && f.Value.Type != document.String && f.Value.Type != document.Null {
			o.fail(field, document.WrongType, "the value of "+document.Quote(f.Key)+" is not a string",
				"put it in quotes")
		}
	}
	if specified != nil && specified.Type != document.String && specified.Type != document.Null {
		o.fail("spec.loadBalancerIP", document.WrongType, "it is not a string", "put one address in quotes")
	}
	for _, f := range o.node.Get("spec").Entries() {
		if f.Key != "loadBalancerIP" && document.Closest(f.Key, []string{"loadBalancerIP"}) != "" {
			o.fail("spec", document.UnknownField, "unknown field "+document.Quote(f.Key),
				`did you mean "loadBalancerIP"?`)
		}
	}
	r := ParseRequest(annotations.Strings(), specified.String())
	record := func(severity Severity, why reason.Why) {
		line := o.node.LineOf("spec.loadBalancerIP")
		if value := annotations.Get(r.annotationOf[why]); value != nil {
			line = value.Line
		}
		o.record(Problem{Severity: severity, Why: why, File: o.place.file, Line: line})
	}
	if r.Invalid != nil {
		record(Error, *r.Invalid)
	}
	for _, why := range r.Warnings {
		record(Warning, why)
	}
	return r
}

func checkRequest(o *object, r Request, cfg *Config, poolNames []string) {
	_, poolFound := slices.BinarySearch(poolNames, r.Pool)
	if r.Pool != "" && !poolFound {
		o.warn("metadata.annotations", MissingReference,
			"it asks for pool "+document.Quote(r.Pool)+", which these files do not put in force",
			didYouMean(r.Pool, poolNames, "create or fix it"))
	}
	for _, addr := range r.Addresses {
		switch pool := cfg.PoolOf(addr); {
		case pool == nil &&
			slices.ContainsFunc(cfg.Pools, func(p *Pool) bool { return p.UsesSubnet(view.FamilyOf(addr)) }):
			// Only a cluster can tell whether the address is in the nodes' subnet.
		case pool == nil && addr.Is4() &&
			slices.ContainsFunc(cfg.Pools, func(p *Pool) bool { return p.LeaseLimit() > 0 }):
			// Only the DHCP server can tell whether it grants the address.
		case pool == nil:
			o.warn("", MissingReference, fmt.Sprintf("it asks for %s, which is in no pool of these files", addr),
				"add the address to a pool, or ask for another")
		case poolFound && pool.Name != r.Pool:
			o.warn("metadata.annotations", InvalidRequest,
				fmt.Sprintf("it asks for pool %q, and for %s, which belongs to pool %q", r.Pool, addr, pool.Name),
				"remove one request")
		}
	}
}
