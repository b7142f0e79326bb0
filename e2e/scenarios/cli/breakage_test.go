package cli_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// Each of these stories makes a new user's mistake, and checks that the commands lead to it.

func (c commandLab) wrongInterface(*testing.T) {
	c.Apply(lab.L2Advertisement("lan", "interfaces: [eth1]"))
	c.WaitPrints("fairlead explain web", 1, `\(NoUsableLink\)`,
		`^ out birch it has no usable interface named "eth1", only "eth0"`)
	nic := c.AddLAN().Plug(c.Nodes[0].Host, 11)
	c.WaitFindings(`warning OffSubnet Service/default/web: .* => eth0 of node "birch" is on its subnet: ` +
		`add that to the interfaces of L2Advertisement "lan"`)
	nic.PullCable()
	c.web.WaitCondition("NoCarrier", `eth1 of node "birch"`)
	c.WaitPrints("fairlead explain web", 1, `\(NoCarrier\): eth1 of node "birch" has no carrier`,
		`fix: check its cable`)
	c.Apply(lab.L2Advertisement("lan", ""))
	c.Nodes[0].IP("link delete eth1")
	c.WaitNoFinding("")
}

func (c commandLab) wrongPort(*testing.T) {
	// The EndpointSlice controller leaves out a port whose name no container has.
	s := c.Service("ports", lab.IPv4Only(), lab.With(func(s *corev1.Service) {
		s.Spec.Ports = []corev1.ServicePort{{Name: "http", Port: 80},
			{Name: "tls", Port: 443, TargetPort: intstr.FromString("htps")}}
		s.Spec.LoadBalancerSourceRanges = []string{"192.168.0.0/24"}
	}))
	s.WaitReady()
	c.WaitFindings(`error PortNotServed Service/default/ports: ` +
		`no endpoint has the target "htps" of port 443/TCP.* => set targetPort`)
	c.WaitPrints("fairlead explain ports", 1, `\(PortNotServed\).*"htps"`,
		`\(SourcesLimited\).* not from 192.168.0.0/24`)
	s.Edit(func(s *corev1.Service) { s.Spec.Ports = s.Spec.Ports[:1] })
	c.WaitPrints("fairlead explain ports", 0, `SourcesLimited`)
	c.WaitNoFinding("")
	s.Delete()
}

const ownerPolicy = `---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: owners}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE],
    resources: [services/status]}]}
  validations: [{expression: "has(object.metadata.labels) && 'owner' in object.metadata.labels",
    message: every Service needs an owner}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: owners}
spec: {policyName: owners, validationActions: [Deny]}
`

func (c commandLab) refusedWrite(*testing.T) {
	const try = `kubectl patch service web --subresource=status --dry-run=server -p '{"status":{}}'`
	c.Apply(ownerPolicy)
	c.WaitPrints(try, 1, "needs an owner")
	s := c.Service("refused", lab.IPv4Only())
	c.WaitPrints("fairlead explain refused", 1, `\(NotWritten\)`,
		`^error: WriteRefused\n.*'owners'.*every Service needs an owner`)
	c.Kubectl("label", "service", s.Name, "owner=me")
	s.WaitReady()
	c.Delete(ownerPolicy)
	c.WaitPrints(try, 0)
	s.Delete()
}

func (c commandLab) forgottenLabel(*testing.T) {
	c.Apply(lab.ConfigMapWith("pools", "", "pools.yaml",
		lab.AddressPool("mapped", "addresses: [10.77.0.160-169], autoAssign: false")))
	s := c.Service("mapped", lab.IPv4Only(), lab.FromPool("mapped"))
	c.WaitPrints("fairlead explain mapped", 1, `\(PoolNotFound\)`,
		`ConfigMap/pools: it holds configuration, but is not read without the label`)
	c.FixAsTold(`UnlabelledConfig`)
	s.WaitReady()
}

func (c commandLab) overwrittenCRD(*testing.T) {
	// MetalLB's has a status subresource, so the API server stores a speaker's report without its status.
	const statusPath = "kubectl get --raw /apis/metallb.io/v1beta1 | grep -c servicel2statuses/status"
	c.Kubectl("patch", "crd", "servicel2statuses.metallb.io", "--type=json", "-p",
		`[{"op":"add","path":"/spec/versions/0/subresources","value":{"status":{}}}]`)
	c.WaitPrints(statusPath, 0)
	s := c.Service("fresh", lab.IPv4Only())
	c.WaitPrints("fairlead explain fresh", 1, `\(Announcing\)`,
		`^error: OutdatedCRD\n.*servicel2statuses.metallb.io: .*status subresource`)
	fix := c.WaitFindings(`OutdatedCRD .* => .*rollout restart`).Fix
	c.Shell(fix)
	c.WaitPrints(statusPath, 1, `\A0$`)
	// No kubelet acts on the rollout here.
	c.Owner(s).Speaker.Restart()
	s.WaitReady()
	c.WaitNoFinding("")
}

func (c commandLab) wrongClass(*testing.T) {
	node := c.Owner(c.web).Others()[0]
	node.Speaker.Restart("--lb-class=example.com/lan")
	finding := `Node/` + node.Name +
		`: its speaker serves Services with class "example.com/lan", and the controller those with no class`
	c.WaitFindings(`error ClassMismatch ` + finding)
	c.WaitPrints("fairlead status", 1, finding, `1 speaker serves another class`)
	c.WaitPrints("fairlead explain web", 0, finding)
}
