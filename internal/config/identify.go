package config

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
	"github.com/fairlead-lb/fairlead/api/metallb/v1beta2"
	"github.com/fairlead-lb/fairlead/internal/config/document"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

// maxObjects allows a pool and an advertisement for each of ten thousand Services.
const maxObjects = 20_000

var (
	configKinds = Kinds()
	reportKinds = []Kind{"ServiceL2Status", "ServiceBGPStatus", "ConfigurationState"}
	legacyKey   = regexp.MustCompile(`\b(address-pools|bgp-communities|bfd-profiles|peer-address)["']?\s*:`)
)

// Kinds returns the six kinds of configuration.
func Kinds() []Kind {
	return []Kind{KindPool, KindL2Advertisement, KindBGPAdvertisement, KindPeer, KindBFDProfile, KindCommunity}
}

// IsObject reports whether a document is meant as a Kubernetes object.
func IsObject(n *document.Node) bool { return n.Get("kind") != nil && n.Get("apiVersion") != nil }

// IsLegacyText reports whether a text is in the ConfigMap format of MetalLB 0.12 and earlier, valid or not.
func IsLegacyText(text string) bool { return legacyKey.MatchString(text) }

// IsLegacyDocument reports whether a document is itself in that format, rather than a Kubernetes object.
func IsLegacyDocument(n *document.Node) bool {
	return n.Get("kind") == nil && slices.ContainsFunc(n.Entries(), func(f document.Field) bool {
		return f.Key == "peers" || IsLegacyText(f.Key+":")
	})
}

// RefOf names a document.
func RefOf(n *document.Node) Ref {
	return Ref{Kind(n.Get("kind").String()), n.Get("metadata", "namespace").String(),
		n.Get("metadata", "name").String()}
}

// IsOurs reports whether a document is of the group metallb.io, or was meant to be. Calico has a BGPPeer too.
func IsOurs(n *document.Node) bool {
	group, _, _ := strings.Cut(n.Get("apiVersion").String(), "/")
	if group == v1beta1.GroupVersion.Group {
		return true
	}
	coreLike := !strings.Contains(group, ".")
	near := document.Closest(group,
		[]string{v1beta1.GroupVersion.Group, "metallb.universe.tf", v1alpha1.GroupVersion.Group}) != ""
	return (coreLike || near) && slices.Contains(configKinds, RefOf(n).Kind)
}

// addDocument takes in a custom resource, or a document from a file or from a labelled ConfigMap.
func (l *loader) addDocument(n *document.Node, at place, configMap *object) {
	o := &object{Ref: RefOf(n), node: n, place: at, configMap: configMap}
	o.generation, _ = strconv.ParseInt(n.Get("metadata", "generation").String(), 10, 64) // Only the API server sets it.
	if !l.identify(o) {
		o.ignored = true
		if configMap != nil && o.failed() {
			l.unreadable[configMap.Name] = true
		}
		if len(o.problems) > 0 {
			l.objects = append(l.objects, o)
		}
		return
	}
	l.objects = append(l.objects, o)
	checkVersion(o)
	if configMap == nil {
		l.checkNamespace(o)
	} else if o.Namespace != "" && o.Namespace != l.namespace {
		o.warn("metadata.namespace", OtherNamespace,
			fmt.Sprintf("%s is ignored, since the document is in a ConfigMap in %q", document.Quote(o.Namespace),
				l.namespace), "remove the field")
	}
}

// identify reports whether a document is a configuration object with a name.
func (l *loader) identify(o *object) bool {
	kind := o.Kind
	switch {
	case o.node.Type != document.Map:
		o.fail("", document.Unreadable, "this is not a Kubernetes object",
			`write "key: value" lines that start with apiVersion and kind, and put --- between objects`)
	case IsLegacyDocument(o.node):
		o.fail("", LegacyFormat, "this is the format of MetalLB 0.12 and earlier, which Fairlead does not load",
			"run it through fairlead convert")
	case kind == "" && (o.configMap != nil || IsOurs(o.node) || o.node.Get("spec") != nil):
		o.fail("", UnknownKind, "the document has no kind",
			`add "kind:", in lower case and not indented, or remove a stray --- line`)
	case kind == "":
		o.warn("", UnknownKind, "the document has no kind, and is ignored", "")
	case o.configMap != nil && !IsOurs(o.node) && !slices.Contains(configKinds, kind):
		o.warn("kind", NoEffect, "objects of this kind are not read from a ConfigMap", "apply it on its own")
	case o.configMap == nil && !IsOurs(o.node):
		checkCoreKind(o)
	case slices.Contains(reportKinds, kind):
	case kind == kindOperator:
		o.warn("kind", NoEffect, "this object has MetalLB's operator install MetalLB, and Fairlead does not read it",
			"remove it, and the operator, when you move to Fairlead")
	case o.Kind == KindLegacyPool:
		l.reportLegacy(o, "kind", "addresspools.metallb.io")
	case !slices.Contains(configKinds, kind):
		var names []string
		for _, known := range configKinds {
			names = append(names, string(known))
		}
		o.fail("kind", UnknownKind, "unknown kind "+document.Quote(string(kind)),
			didYouMean(string(kind), names, "use one of "+strings.Join(names, ", ")))
	case o.Name == "":
		o.fail("metadata.name", InvalidValue, "the object has no name", `add "name:", indented under "metadata:"`)
	case len(validation.IsDNS1123Subdomain(o.Name)) > 0:
		o.fail("metadata.name", InvalidValue, document.Quote(o.Name)+" is not a valid name",
			`use at most 253 lower-case letters, digits, "-" and ".", with a letter or a digit at each end`)
	default:
		return true
	}
	return false
}

// checkCoreKind keeps a slip in the kind or version of a ConfigMap, say, from passing as some other kind to ignore.
func checkCoreKind(o *object) {
	version := o.node.Get("apiVersion").String()
	near := document.Closest(string(o.Kind),
		[]string{string(KindConfigMap), string(KindSecret), string(KindService), "List"})
	switch labelled := o.node.Get("metadata", "labels", v1alpha1.ConfigLabel) != nil && o.node.Get("data") != nil; {
	case labelled && (o.Kind != KindConfigMap || version != "v1"):
		o.fail("kind", UnknownKind, "it has the label "+v1alpha1.ConfigLabel+", but is not a ConfigMap",
			"write apiVersion: v1 and kind: ConfigMap")
	case near == "" || strings.Contains(version, "/"):
	case near != string(o.Kind):
		o.fail("kind", UnknownKind, "unknown kind "+document.Quote(string(o.Kind)),
			fmt.Sprintf("did you mean %q?", near))
	case near == "List":
		o.fail("kind", document.WrongType, "the List has no list of items", `put them under "items:"`)
	default:
		o.fail("apiVersion", UnknownKind, fmt.Sprintf("%s is not a version of %s", document.Quote(version), near),
			"write apiVersion: v1")
	}
}

func checkVersion(o *object) {
	versions := []string{v1beta1.GroupVersion.String()}
	if o.Kind == KindPeer {
		versions = []string{v1beta2.GroupVersion.String(), versions[0]}
	}
	if written := o.node.Get("apiVersion").String(); !slices.Contains(versions, written) {
		o.fail("apiVersion", UnknownKind, fmt.Sprintf("%s is not a version of %s", document.Quote(written), o.Kind),
			"write apiVersion: "+versions[0])
	}
}

// checkNamespace ignores an object from another namespace, or anyone who may write there could hand out addresses.
func (l *loader) checkNamespace(o *object) {
	switch o.Namespace {
	case l.namespace:
	case "":
		o.warn("metadata", OtherNamespace,
			fmt.Sprintf(`there is no namespace, so a plain kubectl apply puts it in "default", and Fairlead reads `+
				`only %q`, l.namespace),
			"add namespace: "+l.namespace)
	default:
		o.ignored, o.misplaced = true, true
		o.report(Warning, "metadata.namespace", Misplaced(o.Namespace, l.namespace))
	}
}

// Misplaced says why an object in another namespace than the install's is not read.
func Misplaced(namespace, install string) reason.Why {
	return reason.Why{
		Reason: OtherNamespace,
		Detail: fmt.Sprintf("it is in namespace %s, and Fairlead reads only %q", document.Quote(namespace), install),
		Fix:    "move it there, or run Fairlead with --namespace " + asName(namespace),
	}
}

// reportLegacy makes an error of the old format in a file, which would do nothing if applied. In a cluster it may be
// a harmless leftover.
func (l *loader) reportLegacy(o *object, field, resource string) {
	const convert = "convert it: kubectl get %s %s -n %s -o yaml | fairlead convert - | kubectl apply -f -"
	severity, fix := Warning, fmt.Sprintf(convert, resource, o.Name, o.Namespace)
	if l.offline || o.configMap != nil {
		severity, fix = Error, "run it through fairlead convert"
	}
	o.ignored = true
	o.report(severity, field, reason.Why{Reason: LegacyFormat,
		Detail: "it is in the format of MetalLB 0.12 and earlier, which Fairlead does not load", Fix: fix})
}

// configValue is one value of a ConfigMap.
type configValue struct {
	key, text string
	place     place
}

func (l *loader) addConfigMap(cm *object, labelled bool, values []configValue) {
	has := func(test func(configValue) bool) bool { return slices.ContainsFunc(values, test) }
	switch {
	case labelled:
		l.checkNamespace(cm)
	case has(func(v configValue) bool { return v.key == "config" && IsLegacyText(v.text) }):
		l.reportLegacy(cm, "data.config", "configmap")
	case cm.Namespace == l.namespace &&
		has(func(v configValue) bool { return strings.Contains(v.text, "apiVersion: metallb.io/") }):
		cm.ignored = true
		cm.warn("metadata.labels", NoEffect,
			"it holds configuration, but is not read without the label "+v1alpha1.ConfigLabel,
			"add the label "+v1alpha1.ConfigLabel+`: "true"`)
	default:
		return
	}
	l.objects = append(l.objects, cm)
	if cm.ignored {
		return
	}
	empty := true
	for _, v := range values {
		nodes, faults := document.Parse(v.text)
		empty = empty && len(nodes)+len(faults) == 0
		for _, f := range faults {
			cm.fault(v.place, f)
			l.unreadable[cm.Name] = true
		}
		for _, n := range nodes {
			l.addDocument(n, v.place, cm)
		}
	}
	if empty {
		cm.warn("data", NoEffect, "it holds no documents", "put the YAML in a value under data")
	}
}

// choose decides which object counts for each kind and name.
func (l *loader) choose() {
	ranked := slices.Clone(l.objects)
	slices.SortStableFunc(ranked, func(a, b *object) int { return l.rank(a) - l.rank(b) })
	configMaps := map[string]*object{}
	for _, o := range ranked {
		key := objectKey{o.Kind, o.Name}
		switch winner := l.chosen[key]; {
		case o.ignored:
		case o.Kind == KindConfigMap:
			configMaps[o.Name] = o
		case winner != nil:
			reportRepeat(o, winner)
		case len(l.chosen) >= maxObjects:
			o.ignored = true
			o.fail("", document.TooLarge,
				fmt.Sprintf("there are more configuration objects than the limit of %d", maxObjects), "merge some")
		default:
			l.chosen[key] = o
		}
	}
	// What a ConfigMap held before a syntax error may still be in there, so it does not count as deleted.
	for key, f := range l.memory.versions {
		if l.chosen[key] == nil && l.unreadable[f.Source] {
			l.chosen[key] = &object{Ref: Ref{key.kind, l.namespace, key.name}, configMap: configMaps[f.Source]}
			l.objects = append(l.objects, l.chosen[key])
		}
	}
}

// rank puts a custom resource first, then the document that was in force, so that a copy of it cannot displace it.
func (l *loader) rank(o *object) int {
	switch o.source() {
	case "":
		return 0
	case l.memory.versions[objectKey{o.Kind, o.Name}].Source:
		return 1
	}
	return 2
}

func reportRepeat(o, winner *object) {
	o.ignored = true
	first := Problem{File: winner.place.file, Line: winner.place.line(winner.node.Line)}.Place()
	switch {
	case o.configMap != nil && winner.configMap == nil:
		o.warn("metadata.name", Duplicate, "the custom resource of this kind and name wins, so the document is ignored",
			"remove one")
	case slices.Equal(o.node.Get("spec").JSON(), winner.node.Get("spec").JSON()):
		o.warn("metadata.name", Duplicate, "it repeats the object at "+first, "remove one")
	default:
		o.fail("metadata.name", Duplicate, "the object at "+first+" has the same kind and name, and only one can count",
			"rename or remove one")
	}
}
