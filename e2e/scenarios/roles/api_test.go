package roles_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func TestRolesFollowAnAwkwardCluster(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(2), lab.NoInstall(), lab.ExpectDenials())
	l.Install()
	// A Lease with no owner cannot be given one, where owner references may not be changed.
	l.Apply("{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: fairlead-speaker-cedar}}")
	l.StartRoles()
	l.Apply(lab.DefaultPool)
	c := awkwardCluster{l, l.Service("web")}
	l.Owner(c.web)

	l.Story(t, "speakers run although they may not change owner references", c.ownersAreFixed)
	l.Story(t, "a forbidden watch leads to no flood of lists", c.watchIsForbidden)
	l.Story(t, "a restarted speaker that cannot list a kind does not count as running", c.listIsForbidden)
	l.Story(t, "a report that was stored without its status is written again", c.statusIsDropped)
	l.Story(t, "endpoints of the other family do not count", c.endpointsAreOfTheOtherFamily)
	l.Story(t, "an address is answered while its pool is renamed", c.poolIsRenamed)
	l.Story(t, "a stranded address is answered once its advertisement is back", c.poolIsEditedUnadvertised)
	l.Story(t, "an error in one node's peer makes only that node's state Invalid", c.peerIsBroken)
	l.Story(t, "speakers that restart while a CRD is missing are not counted as running", c.crdIsMissing)
}

type awkwardCluster struct {
	*lab.Lab
	web *lab.Service
}

// waitGet waits until the objects of a resource, each printed by a JSONPath template, match the patterns.
func (c awkwardCluster) waitGet(resource, template string, patterns ...string) {
	c.WaitPrints(fmt.Sprintf(`kubectl -n %s get %s -o jsonpath='{range .items[*]}%s{"\n"}{end}'`,
		c.Namespace, resource, template), 0, patterns...)
}

// setSpeakerVerbs sets what speakers may do with Services and Nodes.
func (c awkwardCluster) setSpeakerVerbs(verbs string) {
	c.Kubectl("patch", "clusterrole", c.Namespace+":speaker", "--type=json", `--patch=[
		{op: test, path: /rules/0/resources/0, value: services},
		{op: replace, path: /rules/0/verbs, value: [`+verbs+`]}]`)
}

func (c awkwardCluster) ownersAreFixed(t *testing.T) {
	birch := c.Nodes[0]
	c.web.WaitReady()
	c.waitGet("leases", "{.metadata.name}:{.spec.holderIdentity}:{.metadata.ownerReferences[*].name}",
		"^fairlead-speaker-birch:birch:birch$", "^fairlead-speaker-cedar:cedar:$")

	// A Node that registers again has a new UID, while the speaker's objects still name the old one.
	c.Shell(`node=$(kubectl get node birch -o json) && kubectl delete node birch && kubectl create -f - <<<"$node"`)
	birch.Speaker.Restart("--ignore-exclude-lb")
	c.waitGet("speakers", "{.metadata.name}:{.status.ignoresExcludeLabel}", "^birch:true$")
	c.WaitPrints("fairlead status", 0, "birch Running", "cedar Running")
	for _, node := range c.Nodes {
		if log := node.Speaker.Log(); strings.Contains(log, "ownerRef") {
			t.Errorf("the speaker of %s complains:\n%s", node, log)
		}
	}
}

func (c awkwardCluster) watchIsForbidden(*testing.T) {
	speaker := c.Nodes[0].Speaker
	c.setSpeakerVerbs("list")
	began := time.Now()
	speaker.Restart()
	speaker.WaitLog("missing permission", "watch services")
	c.Holds(3*time.Second, "one list of Services in 30 s", func() error {
		lists := slices.DeleteFunc(c.API.Requests(), func(r lab.Request) bool {
			return r.Time.Before(began) || r.Account != "speaker" || r.Verb != "list" || r.Resource != "services"
		})
		if len(lists) > 1+int(time.Since(began)/(30*time.Second)) {
			return fmt.Errorf("%d in %v", len(lists), time.Since(began))
		}
		return nil
	})
	c.setSpeakerVerbs("list, watch")
	speaker.WaitLog("can watch services again")
}

func (c awkwardCluster) listIsForbidden(*testing.T) {
	c.setSpeakerVerbs("watch")
	first := c.Owner(c.web)
	second := first.Others()[0]
	first.Speaker.Stop()
	first.Speaker.Start()
	c.WaitPrints("fairlead status", 1, first.Name+" Down", second.Name+" Running")
	c.WaitFindings(`MissingPermission .*the speaker may not list .*services`, `SpeakerMissing .*`+first.Name)
	c.WaitOwner(c.web, second)
	c.Client.Fetch(c.web)

	second.Speaker.Stop()
	second.Speaker.Start()
	c.web.WaitCondition("NoSpeaker")

	c.setSpeakerVerbs("list, watch")
	c.web.WaitReady()
	c.WaitPrints("fairlead status", 0, "birch Running", "cedar Running")
}

func (c awkwardCluster) crdIsMissing(*testing.T) {
	c.Kubectl("delete", "customresourcedefinition", "bfdprofiles.metallb.io")
	for _, node := range c.Nodes {
		node.Speaker.Stop()
		node.Speaker.Start()
	}
	c.web.WaitCondition("NoSpeaker")
	c.Nodes[0].Speaker.WaitLog("missing CRD", "bfdprofiles.metallb.io")

	c.Shell("fairlead manifests --crds | kubectl apply -f -")
	c.web.WaitReady()
	c.Client.Fetch(c.web)
}

func (c awkwardCluster) statusIsDropped(*testing.T) {
	setSubresources := func(value string) {
		c.Kubectl("patch", "customresourcedefinition", "servicel2statuses.metallb.io", "--type=json",
			"--patch=[{op: add, path: /spec/versions/0/subresources, value: "+value+"}]")
	}
	// Under MetalLB's CRD, which has this subresource, a write of the whole object stores no status.
	setSubresources("{status: {}}")
	c.WaitPrints("kubectl get --raw /apis/metallb.io/v1beta1", 0, "servicel2statuses/status")
	late := c.Service("late", lab.IPv4Only())
	owner := c.Owner(late)
	c.Wait("a report to be written", func() error {
		if !slices.ContainsFunc(c.API.Requests(), func(r lab.Request) bool {
			return r.IsWrite() && strings.HasPrefix(r.Name, "l2-late-")
		}) {
			return fmt.Errorf("%s has written none", owner)
		}
		return nil
	})
	setSubresources("{}")
	c.waitGet("servicel2statuses", "{.status.serviceName}:{.status.node}", "^late:"+owner.Name+"$")
	late.WaitReady()
}

func (c awkwardCluster) endpointsAreOfTheOtherFamily(t *testing.T) {
	slice := func(kind, address string) string {
		return fmt.Sprintf(`---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: %s, endpoints: [{addresses: [%q]}],
 metadata: {name: shop-%s-extra, namespace: default, labels: {kubernetes.io/service-name: shop}}}
`, kind, address, strings.ToLower(kind))
	}
	c.Apply(slice("IPv6", "fd77::50") + slice("FQDN", "shop.example.com"))
	shop := c.Service("shop", lab.IPv4Only())
	shop.WaitReady()
	shop.SetEndpoints()
	shop.WaitCondition("NoEndpoints", "IPv4")
	c.WaitSilence(shop.Addresses()...)
	shop.Delete()

	c.Kubectl("delete", "endpointslice", "web-ipv6")
	c.web.WaitCondition("NoEndpoints", "IPv6")
	c.WaitSilence(c.web.Addresses()[1])
	if _, err := c.Client.Get(netip.AddrPortFrom(c.web.Addresses()[0], 80), "/"); err != nil {
		t.Errorf("the IPv4 address does not serve: %v", err)
	}
	c.web.SetEndpoints(lab.Ready(nil))
	c.web.WaitReady()
}

// advertisedPool is a pool with one address, and the advertisement that names it.
func advertisedPool(name, address, advertisement string) string {
	return lab.L2Pool(name, address) + lab.L2Advertisement(advertisement, "ipAddressPools: ["+name+"]")
}

func (c awkwardCluster) poolIsRenamed(*testing.T) {
	c.Apply(lab.L2Advertisement("lan", "ipAddressPools: [lan]") + advertisedPool("attic", "10.77.0.180", "wire"))
	s := c.Service("renamed", lab.IPv4Only(), lab.Pinned("10.77.0.180"))
	owner := c.Owner(s)
	c.Apply(advertisedPool("cellar", "10.77.0.180", "wire"))
	c.WaitVerdict(lab.Pools, c.Namespace, "cellar")
	c.Keeps(time.Second, s, owner)
	c.Delete(lab.L2Pool("attic", "10.77.0.180"))
	c.WaitCounts("cellar", "assigned 1+0, available 0+0")
	c.Keeps(time.Second, s, owner)
}

func (c awkwardCluster) poolIsEditedUnadvertised(*testing.T) {
	c.Apply(lab.L2Advertisement("lan", "ipAddressPools: [lan]") + advertisedPool("shed", "10.77.0.190", "shed"))
	s := c.Service("stranded", lab.IPv4Only(), lab.FromPool("shed"))
	s.WaitReady()
	c.Delete(lab.L2Advertisement("shed", ""))
	c.WaitSilence(s.Addresses()...)
	c.Apply(lab.L2Pool("shed", "10.77.0.191"))
	c.WaitVerdict(lab.Pools, c.Namespace, "shed")
	c.Apply(advertisedPool("shed", "10.77.0.191", "shed"))
	s.WaitReady()
	c.WaitHolds(s, "10.77.0.190")
	c.Client.Fetch(s)
}

func (c awkwardCluster) peerIsBroken(*testing.T) {
	c.Apply(lab.BGPObject("BGPPeer", "top", "myASN: 64601, peerASN: 64600, peerAddress: 10.77.0.1, "+
		"passwordSecret: {name: missing}, nodeSelectors: [{matchLabels: {rack: one}}]"))
	for _, node := range c.Nodes {
		node.Label("rack", "one")
		c.waitGet("configurationstates", "{.metadata.name}:{.status.result}",
			"^controller:Valid$", "^speaker-"+node.Name+":Invalid$", "^speaker-"+node.Others()[0].Name+":Valid$")
		node.Unlabel("rack")
	}
}
