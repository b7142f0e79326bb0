package controller_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
	"github.com/fairlead-lb/fairlead/api/metallb/v1beta2"
	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// poolSamples has a check for each sample that holds neither a Service nor a peer. The Service shop is there too.
var poolSamples = map[string]func(l *lab.Lab, shop *lab.Service){
	"advertisement-names-missing-pool": func(l *lab.Lab, shop *lab.Service) {
		wires := v1beta1.GroupVersion.WithResource("l2advertisements")
		l.WaitVerdict(wires, l.Namespace, "wire", "True MissingReference", `"atic" does not exist`,
			`did you mean "attic"`)
		l.WaitVerdict(lab.Pools, l.Namespace, "attic", "True NotAdvertised")
		shop.WaitCondition("NoAdvertisement")
		l.Apply(lab.AddressPool("atic", "addresses: [10.77.0.220]"))
		l.WaitVerdict(wires, l.Namespace, "wire", "True Valid")
		l.Delete(lab.AddressPool("atic", ""))
	},
	"cidr-host-bits": func(l *lab.Lab, shop *lab.Service) {
		l.WaitVerdict(lab.Pools, l.Namespace, "attic", "True", "means all of 10.77.0.0/24", "10.77.0.1 is the gateway")
		// Other hosts of the lab answer for .2 to .4.
		l.WaitHolds(shop, "10.77.0.5")
	},
	"l2-hostname-selectors-are-or": func(l *lab.Lab, shop *lab.Service) {
		for i, node := range l.Nodes {
			l.Nodes[1-i].Label("kubernetes.io/hostname", "other")
			node.Label("kubernetes.io/hostname", node.Name)
			l.WaitOwner(shop, node)
		}
		l.Nodes[0].Label("kubernetes.io/hostname", l.Nodes[0].Name)
	},
	"list-of-slash32": hasFree(2),
	"no-namespace":    func(_ *lab.Lab, shop *lab.Service) { shop.WaitEvent(`"attic"`, `"default"`) },
	"other-namespace": func(l *lab.Lab, shop *lab.Service) {
		l.WaitVerdict(lab.Pools, "networking", "attic", "False OtherNamespace")
		shop.WaitCondition(`"attic"`, "--namespace networking")
	},
	"range-ends-at-broadcast": func(l *lab.Lab, shop *lab.Service) {
		l.WaitVerdict(lab.Pools, l.Namespace, "attic", "True", "10.77.0.255 is the broadcast address")
		hasFree(4)(l, shop)
	},
	"range-plain-empty-advertisement": hasFree(9),
	"range-reversed":                  isRefused(`"10.77.0.209-10.77.0.200" is reversed`),
	"range-short-form":                hasFree(10),
	"range-spaces-around-dash":        hasFree(9),
	"reserved-inside-larger-pool": func(l *lab.Lab, shop *lab.Service) {
		hasFree(8)(l, shop)
		l.WaitCounts("kept", "assigned 0+0, available 1+0")
	},
	"single-ip-no-mask":   hasFree(0),
	"unexpanded-variable": isRefused("unexpanded variable"),
}

func hasFree(count int) func(*lab.Lab, *lab.Service) {
	return func(l *lab.Lab, shop *lab.Service) {
		l.WaitCounts("attic", fmt.Sprintf("assigned 1+0, available %d+0", count))
		shop.WaitReady()
	}
}

func isRefused(cause string) func(*lab.Lab, *lab.Service) {
	return func(l *lab.Lab, shop *lab.Service) {
		l.WaitVerdict(lab.Pools, l.Namespace, "attic", "False InvalidAddress", cause)
		shop.WaitCondition(`"attic"`, cause)
	}
}

func TestSamplesThatHoldOnlyPools(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(2), lab.NoKubeProxy())
	l.Kubectl("create", "namespace", "networking")
	for _, name := range slices.Sorted(maps.Keys(poolSamples)) {
		l.Story(t, name, func(t *testing.T) {
			sample := configSample(t, name)
			// The samples reuse names, so the controller must neither see nor remember the last one's pools.
			l.Controller.Stop()
			l.Kubectl("delete", "-n", l.Namespace, "configmap/fairlead-state", "--ignore-not-found")
			if _, err := l.TryKubectl(sample, "apply", "-f", "-"); err != nil {
				t.Fatal(err)
			}
			shop := l.Service(name, lab.IPv4Only())
			l.Controller.Start()
			poolSamples[name](l, shop)
			shop.Delete()
			if _, err := l.TryKubectl(sample, "delete", "--wait=false", "-f", "-"); err != nil {
				t.Fatal(err)
			}
		})
	}
}

const (
	configLabel = `fairlead.io/config: "true"`
	mappedPool  = `---
{apiVersion: metallb.io/v1beta1, kind: IPAddressPool, metadata: {name: mapped}, spec: {addresses: [10.77.0.230-239]}}
---
{apiVersion: metallb.io/v1beta1, kind: L2Advertisement, metadata: {name: mapped}, spec: {ipAddressPools: [mapped]}}
`
	twoPeers = `---
{apiVersion: metallb.io/v1beta1, kind: BGPPeer, metadata: {name: good},
  spec: {myASN: 1, peerASN: 2, peerAddress: 10.77.0.1, password: hunter2}}
---
{apiVersion: metallb.io/v1beta1, kind: BGPPeer, metadata: {name: garbled},
  spec: {myASN: 99999999999, peerAddress: router, holdTime: soon, password: hunter2}}
`
)

func storedState(l *lab.Lab, key string) (string, error) {
	return l.TryKubectl("", "get", "-n", l.Namespace, "configmap/fairlead-state", "-o", "jsonpath={.data."+key+"}")
}

func waitStored(l *lab.Lab, part string) (state string) {
	l.Wait("the stored state to have "+part, func() (err error) {
		if state, err = storedState(l, `state\.json`); err == nil && !strings.Contains(state, part) {
			err = fmt.Errorf("it is %s", state)
		}
		return err
	})
	return state
}

func TestAMistakeHurtsOnlyItself(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(1), lab.NoKubeProxy(), lab.NoRoles())
	node := l.Nodes[0]

	l.Story(t, "objects applied beforehand take effect, beside one that cannot be decoded", func(t *testing.T) {
		l.Apply(twoPeers + lab.ConfigMapWith("lan", configLabel, "lan.yaml", mappedPool))
		l.StartRoles()
		peers := v1beta2.GroupVersion.WithResource("bgppeers")
		l.WaitVerdict(peers, l.Namespace, "good", "True Valid")
		l.WaitVerdict(peers, l.Namespace, "garbled", "False", "99999999999", `"router"`, `"soon"`)
		wantOutput(t, l.Kubectl("get", "-n", l.Namespace, "bgppeer/good"), "READY REASON good 10.77.0.1 2 True Valid")
		told := waitStored(l, `"name":"good"`) + l.Controller.Log() + node.Speaker.Log() +
			fmt.Sprint(l.WaitEvent("BGPPeer", "garbled", "soon"))
		if strings.Contains(told, "hunter2") {
			t.Fatalf("the password is in\n%s", told)
		}
		l.Delete(twoPeers)
	})
	l.Story(t, "a ConfigMap broken while nothing runs keeps its meaning", func(*testing.T) {
		waitStored(l, "10.77.0.230")
		l.Controller.Stop()
		node.Speaker.Stop()
		l.Apply(lab.ConfigMapWith("lan", configLabel, "lan.yaml", "spec:\n\taddresses: []"))
		l.StartRoles()
		l.WaitEvent("ConfigMap", "lan", "lan.yaml:2", "indented with a tab", "previous valid version")
		web := l.Service("web", lab.IPv4Only())
		l.WaitHolds(web, "10.77.0.230")
		l.WaitOwner(web, node)
	})
	l.Story(t, "a custom resource wins over a document", func(t *testing.T) {
		l.Apply(lab.ConfigMapWith("lan", configLabel, "lan.yaml", mappedPool))
		l.ApplyPool("mapped", "addresses: [10.77.0.230, 10.77.0.245-246]")
		l.WaitEvent("ConfigMap", "lan", "custom resource of this kind and name wins")
		l.WaitHolds(l.Service("next", lab.IPv4Only()), "10.77.0.245")
		l.WaitCounts("mapped", "assigned 2+0, available 1+0")
		wantOutput(t, l.Kubectl("get", "-n", l.Namespace, "ipaddresspool/mapped"),
			`mapped true false ["10.77.0.230","10.77.0.245-246"] 2 1 0 0 True Valid`)
	})
	l.Story(t, "a field that a lenient apply dropped is named", func(t *testing.T) {
		if _, err := l.TryKubectl("---\n{apiVersion: metallb.io/v1beta1, kind: BGPAdvertisement, metadata: {name: "+
			"lax}, spec: {localpref: 1, ipAddressPools: [mapped]}}",
			"apply", "--validate=false", "-n", l.Namespace, "-f", "-"); err != nil {
			t.Fatal(err)
		}
		l.WaitVerdict(v1beta1.GroupVersion.WithResource("bgpadvertisements"), l.Namespace, "lax", "True",
			`did you mean "localPref"`)
	})
	l.Story(t, "the old ConfigMap is reported, and the advice works", func(t *testing.T) { convertLiveConfigMap(t, l) })
	l.Story(t, "state from a later version is left alone", func(*testing.T) { keepNewerState(l) })
}

func convertLiveConfigMap(t *testing.T, l *lab.Lab) {
	l.Apply(configSample(t, "legacy-configmap-layer2"))
	l.WaitEvent("ConfigMap", "config",
		"kubectl get configmap config -n "+l.Namespace+" -o yaml | fairlead convert - | kubectl apply -f -")
	kept := l.Service("kept", lab.IPv4Only(), lab.FromPool("kept"))
	converted, err := l.TryFairlead(l.Kubectl("get", "configmap", "config", "-n", l.Namespace, "-o", "yaml"),
		"convert", "-")
	if err != nil {
		t.Fatal(err)
	}
	l.Apply(converted)
	l.WaitHolds(kept, "10.77.0.220")
	l.WaitOwner(kept, l.Nodes[0])
}

func keepNewerState(l *lab.Lab) {
	l.Controller.Stop()
	l.Kubectl("patch", "-n", l.Namespace, "configmap/fairlead-state", "-p", `{"data":{"format":"2"}}`)
	l.Controller.Start()
	l.ApplyPool("later", "addresses: [10.77.0.250]")
	l.Controller.WaitLog("not updating", "newer format")
	l.Holds(time.Second, "the state to stay", func() error {
		format, err := storedState(l, "format")
		if err == nil && format != "2" {
			err = fmt.Errorf("its format is %q", format)
		}
		return err
	})
}
