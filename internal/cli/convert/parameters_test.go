package convert_test

import (
	"strings"
	"testing"
)

func TestConfigInlineAsHelmParameters(t *testing.T) {
	want, _ := run("", `
address-pools: [{name: a, protocol: bgp, auto-assign: false, addresses: [10.0.0.1/32, 10.0.0.2/32]}]
peers: [{my-asn: 1, peer-asn: 2, peer-address: 10.0.1.1, password: "007",
  node-selectors: [{match-labels: {a.io/b: c}}]}]`)
	const peer = `peers: [{my-asn: 1, peer-asn: 9, peer-address: 10.0.1.1, password: "007",
      node-selectors: [{match-labels: {a.io/b: c}}]}]`
	for name, text := range map[string]string{
		"k3s": `
set:
  configInline.address-pools[0].name: a
  configInline.address-pools[0].protocol: bgp
  configInline.address-pools[0].auto-assign: "false"
  configInline.address-pools[0].addresses: "{10.0.0.1/32,10.0.0.2/32}"
  configInline.peers[0].my-asn: 1
  configInline.peers[0].peer-asn: "2"
  configInline.peers[0].peer-address: 10.0.1.1
  configInline.peers[0].password: "007"
  configInline.peers[0].node-selectors[0].match-labels.a\.io/b: c`,
		"Argo CD, over values and in a subchart": `
parameters:
- {name: "lb.configInline.address-pools[0].addresses[1]", value: 10.0.0.2/32}
- {name: "lb.configInline.address-pools[0].addresses[0]", value: 10.0.0.1/32}
- {name: "lb.configInline.peers[0].peer-asn", value: "2"}
- {name: image.tag, value: v0.9}
values: |
  lb:
   configInline:
    address-pools: [{name: a, protocol: bgp, auto-assign: false}]
    ` + peer,
		"helmfile": `
releases:
- set:
  - {name: "configInline.address-pools[0].addresses", values: [10.0.0.1/32, 10.0.0.2/32]}
  - {name: "configInline.peers[0].peer-asn", value: 2}
  values:
  - configInline:
     address-pools: [{name: a, protocol: bgp, auto-assign: false, addresses: [10.9.9.9/32]}]
     ` + peer,
	} {
		if got, problems := run("", text); got != want || want == "" || len(problems) > 0 {
			t.Errorf("%s gives %v and\n%s", name, problems, got)
		}
	}
}

func TestParametersThatCannotBeFollowed(t *testing.T) {
	for name, want := range map[string]string{
		"address-pools[999999].name": "cannot follow",
		"address-pools[x].name":      "cannot follow",
		"address-pools[0].nane":      `did you mean "name"`,
	} {
		out, problems := run("", "\nset:\n  configInline."+name+": a")
		if out != "" || len(problems) == 0 || problems[0].Line != 3 || !strings.Contains(problems[0].String(), want) {
			t.Errorf("%s gives %v", name, problems)
		}
	}
}
