package config

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/fairlead-lb/fairlead/internal/config/document"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

const (
	annotationPrefix = "metallb.io/"
	legacyPrefix     = "metallb.universe.tf/"
)

// The annotations of a Service. Those that users write are also read under the prefix metallb.universe.tf.
const (
	// PoolAnnotation names the pool that a Service is to have its addresses from.
	PoolAnnotation = annotationPrefix + "address-pool"
	// AddressesAnnotation lists the addresses that a Service asks for: one, or one of each family with a comma between.
	AddressesAnnotation = annotationPrefix + "loadBalancerIPs"
	// SharingAnnotation lets Services with the same value and different ports share an address.
	SharingAnnotation = annotationPrefix + "allow-shared-ip"
	// AllocatedFromAnnotation names the pool, or the two pools, of a Service's addresses. The controller writes it.
	AllocatedFromAnnotation = annotationPrefix + "ip-allocated-from-pool"
)

var serviceAnnotations = []string{PoolAnnotation, AddressesAnnotation, SharingAnnotation, AllocatedFromAnnotation}

// Request is what a Service asks for.
type Request struct {
	// Addresses has at most one address of each family, IPv4 first.
	Addresses  []netip.Addr
	Pool       string
	SharingKey string
	// ForeignAnnotation is the key of another load balancer's annotation, if Addresses or Invalid come from that.
	ForeignAnnotation string
	// SharesInNamespace is true if the sharing key is another load balancer's. It then holds only within the Service's
	// namespace, as it does under Cilium.
	SharesInNamespace bool
	// Invalid is set, and Addresses is empty, if the Service asks for addresses but it is not clear which.
	Invalid  *reason.Why
	Warnings []reason.Why

	// annotationOf has the key of the annotation that caused Invalid or a warning, unless the cause is in the spec.
	annotationOf map[reason.Why]string
}

func (r *Request) warn(annotation string, why reason.Why) {
	r.Warnings = append(r.Warnings, why)
	r.trace(annotation, why)
}

func (r *Request) fail(annotation string, why reason.Why) {
	r.Invalid = &why
	r.trace(annotation, why)
}

func (r *Request) trace(annotation string, why reason.Why) {
	if r.annotationOf == nil {
		r.annotationOf = map[reason.Why]string{}
	}
	r.annotationOf[why] = annotation
}

// ParseRequest reads a Service's annotations and its spec.loadBalancerIP.
func ParseRequest(annotations map[string]string, loadBalancerIP string) Request {
	var r Request
	_, pool := r.lookUp(annotations, PoolAnnotation)
	r.Pool = tidy(pool)
	_, r.SharingKey = r.lookUp(annotations, SharingAnnotation)
	r.findMisspelt(annotations)

	key, text := r.lookUp(annotations, AddressesAnnotation)
	annotated := r.parseAddresses(key, text)
	specified := r.parseAddresses("", loadBalancerIP)
	switch {
	case r.Invalid != nil:
	case len(annotated) == 0:
		r.Addresses = specified
	case slices.ContainsFunc(specified, func(addr netip.Addr) bool { return !slices.Contains(annotated, addr) }):
		r.fail(key, reason.Why{
			Reason: InvalidRequest,
			Detail: fmt.Sprintf("spec.loadBalancerIP %s and annotation %s %s disagree", document.Quote(loadBalancerIP),
				key, document.Quote(text)),
			Fix: "remove one, or make them the same",
		})
	default:
		r.Addresses = annotated
	}
	r.readForeignAddresses(annotations)
	r.readForeignSharingKey(annotations)
	return r
}

func legacySpelling(key string) string {
	return legacyPrefix + strings.TrimPrefix(key, annotationPrefix)
}

// lookUp returns the key that counts, and its value. The current prefix wins even if its value is empty.
func (r *Request) lookUp(annotations map[string]string, key string) (string, string) {
	legacyKey := legacySpelling(key)
	value, current := annotations[key]
	legacyValue, legacy := annotations[legacyKey]
	if !current {
		return legacyKey, legacyValue
	}
	if legacy && legacyValue != value {
		r.warn(legacyKey, reason.Why{
			Reason: IgnoredAnnotation,
			Detail: fmt.Sprintf("annotation %s %s is ignored, because %s %s wins", legacyKey,
				document.Quote(legacyValue), key, document.Quote(value)),
			Fix: "remove one",
		})
	}
	return key, value
}

// parseAddresses reads the value of an annotation or, if that is "", of spec.loadBalancerIP.
func (r *Request) parseAddresses(annotation, text string) []netip.Addr {
	where := "spec.loadBalancerIP: "
	if annotation != "" {
		where = "annotation " + annotation + ": "
	}
	located := func(why *reason.Why) reason.Why {
		why.Detail = where + why.Detail
		return *why
	}
	text = tidy(text)
	// A list in brackets is what a template makes of an array. Brackets around one IPv6 address mean the same.
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") && strings.Count(text, "[") == 1 {
		text = text[1 : len(text)-1]
	}
	var addrs []netip.Addr
	for item := range strings.SplitSeq(text, ",") {
		if item = tidy(item); item == "" {
			continue
		}
		addr, warning, invalid := parseOneAddress(item)
		if invalid != nil && strings.ContainsAny(item, " ;") && !variable.MatchString(item) {
			invalid.fix = "write one address, or one of each family with a comma between them"
		}
		if invalid == nil &&
			slices.ContainsFunc(addrs, func(a netip.Addr) bool { return a != addr && a.Is4() == addr.Is4() }) {
			item, invalid = text, &mistake{"has two addresses of one family",
				"ask for one IPv4 address, one IPv6 address, or one of each"}
		}
		if invalid != nil {
			r.fail(annotation, located(invalid.why(InvalidRequest, item)))
			return nil
		}
		if slices.Contains(addrs, addr) {
			continue
		}
		addrs = append(addrs, addr)
		if warning != nil {
			r.warn(annotation, located(warning.why(DoubtfulAddress, item)))
		}
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	return addrs
}

// findMisspelt warns of annotations that were meant for us. They are not obeyed: a guess that was right would still
// move a Service that has been working for years.
func (r *Request) findMisspelt(annotations map[string]string) {
	var names []string
	for _, key := range serviceAnnotations {
		names = append(names, strings.TrimPrefix(key, annotationPrefix))
	}
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		prefix, name, _ := strings.Cut(key, "/")
		ours := prefix+"/" == annotationPrefix || prefix+"/" == legacyPrefix
		if !strings.Contains(strings.ToLower(prefix), "metal") || ours && slices.Contains(names, name) ||
			len(r.Warnings) >= maxListed {
			continue
		}
		why := reason.Why{Reason: IgnoredAnnotation,
			Detail: "annotation " + document.Quote(key) + " is unknown and has no effect"}
		switch near := document.Closest(name, names); {
		case near != "" && ours:
			why.Fix = fmt.Sprintf("did you mean %q?", prefix+"/"+near)
		case near != "" && document.Closest(strings.Split(prefix, ".")[0], []string{"metallb"}) != "":
			why.Fix = fmt.Sprintf("did you mean %q?", annotationPrefix+near)
		case ours:
			why.Fix = fmt.Sprintf("those that Fairlead reads are %s, %s and %s", PoolAnnotation, AddressesAnnotation,
				SharingAnnotation)
		default:
			continue
		}
		r.warn(key, why)
	}
}
