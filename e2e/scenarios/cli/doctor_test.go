package cli_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// doctorLab has no speaker process, and mostly no controller. What a kubelet, a radio or IPVS would bring about is
// written to the API server as they would write it.
type doctorLab struct{ *lab.Lab }

func TestDoctorWhileFairleadIsDown(t *testing.T) {
	t.Parallel()
	d := doctorLab{lab.New(t, lab.Nodes(0), lab.InstalledIn("lb"))}
	d.Story(t, "it finds the install by itself, or says that there is none", d.findsInstall)
	d.Story(t, "it says why the controller and the speakers are not running", d.pods)
	d.Story(t, "it passes on what speakers report, as text", d.reports)
	d.Story(t, "it finds every cause of a pending Service, and the controller agrees", d.pending)
	d.Story(t, "it finds configuration that is not in force", d.configuration)
	d.Story(t, "it finds missing permissions and CRDs, and its fixes undo them", d.install)
	d.Story(t, "it finds what MetalLB, k3s and kube-proxy do to Fairlead", d.neighbours)
	d.Story(t, "it says what it may not read, and ends at once without an API server", d.limits)
}

func (d doctorLab) findsInstall(*testing.T) {
	d.WaitFindings(`error NotInstalled .* => .*fairlead manifests \| kubectl apply`)
	d.WaitPrints("fairlead status", 1, `Fairlead is not installed`)
	d.WaitPrints("fairlead status --wait --timeout 3s", 1, `stopped waiting: Fairlead is not installed`)
	d.Shell("fairlead manifests --namespace lb | kubectl apply -f -")
	d.WaitPrints("fairlead status", 1, `^Fairlead in namespace lb: no controller is running`, `There is no pool yet`)

	second := strings.ReplaceAll(metalLBWorkload("Deployment", "controller", "default", ""), "labels: {",
		"labels: {app.kubernetes.io/name: fairlead, ")
	d.Apply(second)
	d.WaitPrints("fairlead doctor", 2, `namespaces default and lb: choose one with --fairlead-namespace`)
	d.WaitPrints("fairlead doctor -n lb", 1, `another Fairlead runs in namespace "default"`)
	d.WaitPrints("fairlead status --fairlead-namespace lb", 1, `^Fairlead in namespace lb`)
	d.Delete(second)
}

func (d doctorLab) node(name, ready, taints string) {
	d.Apply(fmt.Sprintf(`---
{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {kubernetes.io/os: linux}}, spec: {taints: [%s]},
  status: {conditions: [{type: Ready, status: %q}]}}`,
		name, taints, ready))
}

func (d doctorLab) pod(role, status string) {
	d.Apply(fmt.Sprintf(`---
{apiVersion: v1, kind: Pod, metadata: {name: %[1]s-1, labels: {app.kubernetes.io/name: fairlead, component: %[1]s}},
  spec: {nodeName: birch, serviceAccountName: %[1]s, containers: [{name: %[1]s, image: localhost/fairlead}]}}`, role))
	d.Kubectl("-n", d.Namespace, "patch", "pod", role+"-1", "--subresource=status", "--type=merge",
		"-p", "status: "+status)
}

func (d doctorLab) pods(*testing.T) {
	d.WaitFindings(`error NoController Deployment/controller: .*it has no pod`,
		`error NoSpeaker .*nodeSelector and affinity match no node`)
	d.Kubectl("-n", d.Namespace, "scale", "deployment/controller", "--replicas=0")
	d.FixAsTold(`NoController .*scaled to 0`)

	d.node("birch", "True", "")
	d.node("gpu", "True", "{key: gpu, effect: NoSchedule}")
	d.node("dead", "Unknown", "")
	d.Kubectl("label", "namespace", d.Namespace, "--overwrite", "pod-security.kubernetes.io/enforce=baseline")
	d.WaitFindings(`error SpeakerMissing Node/birch: .*Pod Security refuses its pod`,
		`SpeakerMissing Node/gpu: .*taint gpu:NoSchedule`, `SpeakerMissing Node/dead: .*not Ready`)
	d.FixAsTold(`error PodSecurity Namespace/lb: .*"baseline"`)
	d.Kubectl("delete", "node", "gpu", "dead")

	const container = "{containerStatuses: [{name: %s, image: localhost/fairlead, imageID: '', ready: false, " +
		"restartCount: 1, %s}]}"
	d.pod("speaker", fmt.Sprintf(container, "speaker", "state: {waiting: {reason: ImagePullBackOff}}"))
	d.pod("controller", fmt.Sprintf(container, "controller",
		"state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 2}}"))
	d.WaitFindings(`SpeakerMissing Node/birch: .*speaker-1 cannot get its image \(localhost/fairlead`,
		`NoController .*code 2\) => .*logs --previous controller-1`)
	d.Kubectl("-n", d.Namespace, "delete", "pods", "--all", "--force")
}

// speaker writes what a speaker would. Its clock is decades behind, which must not count against it.
func (d doctorLab) speaker(node, version, warnings string) {
	d.Apply(fmt.Sprintf(`---
{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: fairlead-speaker-%[1]s,
  labels: {fairlead.io/speaker: "true"}},
  spec: {holderIdentity: %[1]s, leaseDurationSeconds: 3600, renewTime: "1970-01-02T00:00:00.000000Z"}}
---
{apiVersion: fairlead.io/v1alpha1, kind: Speaker, metadata: {name: %[1]s}, status: {version: %[2]s, warnings: [%[3]s],
  links: [{name: eth0, mac: "02:00:00:00:00:01", addresses: [10.77.0.11/24]}]}}`, node, version, warnings))
}

func (d doctorLab) reports(t *testing.T) {
	d.node("cedar", "True", "")
	d.speaker("birch", "v0.1.0", `{reason: WirelessLink, message: wlan0 is wireless, fix: use a cable}, {reason: `+
		`KernelAnswers, message: "the kernel answers; always", fix: set strictARP}`)
	d.speaker("cedar", `"v0.2.0\e[2J"`,
		`{reason: "Odd\e]0;title\a", message: "a\x9b31m\u202e\nNo findings.", fix: "b\r"}`)
	d.Kubectl("-n", d.Namespace, "set", "image", "deployment/controller", "controller=localhost/fairlead:old")
	d.WaitFindings(`warning WirelessLink Node/birch: wlan0 is wireless => use a cable`,
		`warning KernelAnswers Node/birch: .* => set strictARP`,
		`warning VersionSkew .*v0.1.0 on birch; v0.2.0.* on cedar`,
		`warning VersionSkew Deployment/controller: .*fairlead:old`)
	for _, command := range []string{"status", "doctor", "explain svc/kubernetes", "status -o json", "doctor -o json"} {
		out := d.WaitPrints("fairlead "+command, 1, `Odd\\(x1b|u001b)\]0;title`)
		if strings.ContainsAny(out, "\x1b\a\r\u009b\u202e") || strings.Contains(out, "\nNo findings") {
			t.Errorf("fairlead %s lets the cluster's text act on the terminal: %q", command, out)
		}
	}
	d.Kubectl("-n", d.Namespace, "patch", "speaker/birch", "--type=merge", "-p",
		`status: {peers: [{name: router, state: Established, message: "the router declines IPv6; enable it there"}]}`)
	d.WaitFindings(`warning SessionDegraded Node/birch: .*"router": the router declines IPv6; enable it there => `)
	d.Kubectl("-n", d.Namespace, "delete", "speaker/birch")
	d.Kubectl("delete", "node", "cedar")
	d.speaker("birch", "dev", "")
	d.Shell(strings.TrimPrefix(d.WaitFindings(`VersionSkew Deployment`).Fix, "give both the same, as with "))
	d.WaitNoFinding(`VersionSkew|Speaker`)
}

func (d doctorLab) pending(t *testing.T) {
	v4 := func(name string, options ...lab.ServiceOption) *lab.Service {
		options = append(options, lab.IPv4Only())
		return d.Service(name, options...)
	}
	v4("a-holder", lab.Pinned("10.77.0.200"), lab.Annotated("metallb.io/allow-shared-ip", "key"), lab.Local())
	d.WaitFindings(`error NoPool Service/default/a-holder`)
	d.Apply(lab.AddressPool("lan", "addresses: [10.77.0.200, 10.77.0.10-11], autoAssign: false") +
		lab.AddressPool("broken", "addresses: [10.77.0.300]") +
		lab.AddressPool("full", "addresses: [10.77.0.210], autoAssign: false") + lab.L2Advertisement("all", "") +
		lab.AddressPool("closed", "addresses: [10.77.0.220], serviceAllocation: {namespaces: [shop]}") +
		strings.Replace(lab.AddressPool("stray", "addresses: [10.77.0.230]"), "name: stray",
			"name: stray, namespace: default", 1))
	v4("b-holder", lab.Pinned("10.77.0.210"))
	d.Kubectl("create", "namespace", "shop")
	sharer := func(name, key string, options ...lab.ServiceOption) *lab.Service {
		return v4(name, append(options, lab.Pinned("10.77.0.200"), lab.Annotated("metallb.io/allow-shared-ip", key))...)
	}
	causes := map[string]*lab.Service{
		"PoolNotFound": v4("typo", lab.FromPool("lann")), "PoolBroken": v4("broken", lab.FromPool("broken")),
		"PoolInOtherNamespace": v4("stray", lab.FromPool("stray")), "PoolExhausted": v4("late", lab.FromPool("full")),
		"AutoAssignOff": v4("plain"), "NotAdmitted": v4("outsider", lab.FromPool("closed")),
		"WrongFamily":       d.Service("six", lab.IPv6Only(), lab.FromPool("lan")),
		"InvalidRequest":    v4("garbled", lab.Pinned("10.77.0.2000")),
		"AddressNotInPool":  v4("outside", lab.Pinned("10.77.0.9")),
		"ReservedAddress":   v4("nodes", lab.Pinned("10.77.0.11")),
		"AddressHeld":       v4("second", lab.Pinned("10.77.0.210")),
		"SharingKeyDiffers": sharer("key", "other"), "SharingPortClash": sharer("port", "key", lab.Local()),
		"SharingPolicyDiffers":   sharer("policy", "key", lab.Port(90)),
		"SharingSelectorDiffers": sharer("selector", "key", lab.Port(90), lab.Local(), lab.InNamespace("shop")),
	}
	v4("classy", lab.With(func(s *corev1.Service) { s.Spec.LoadBalancerClass = new("example.com/lan") }))
	patterns := []string{`error NoController Service/default/b-holder: .*one would give it 10.77.0.210`,
		`warning OtherClass Service/default/classy: .*"example.com/lan"`}
	for cause, s := range causes {
		patterns = append(patterns, fmt.Sprintf("error %s Service/%s/%s:", cause, s.Namespace, s.Name))
	}
	d.WaitFindings(patterns...)
	d.WaitPrints("fairlead status", 1, `^full .* 0 of 1`)
	d.WaitPrints("fairlead explain 10.77.0.9", 1, `^Service default/outside is not ready \(AddressNotInPool\)`)
	d.WaitPrints("fairlead explain plain", 1, `^ closed no pool "closed" does not admit namespace "default"`,
		`^ full no pool "full" is exhausted`, `^ broken no .*10.77.0.300`)

	foretold, err := d.Doctor()
	if err != nil {
		t.Fatal(err)
	}
	d.Controller.Start()
	for _, f := range foretold {
		if s := causes[f.Reason]; s != nil && f.Object == "Service/"+s.Namespace+"/"+s.Name {
			s.WaitCondition(f.Reason + ": " + f.Message + "; " + f.Fix)
		}
	}
	d.Controller.Restart("--lb-class=example.com/lan")
	d.WaitPrints("fairlead explain classy", 1, `^Service default/classy is not ready \(AutoAssignOff\)`)
	d.Controller.Stop()
	d.Shell("kubectl delete services -A --field-selector spec.type=LoadBalancer --wait=false && kubectl delete " +
		"ipaddresspools,l2advertisements -A --all --wait=false")
}

func (d doctorLab) configuration(*testing.T) {
	const labelled = `fairlead.io/config: "true"`
	d.Apply(lab.AddressPool("quiet", "addresses: [10.77.0.150-159]") +
		lab.L2Advertisement("typo", "ipAddressPools: [queit]") +
		strings.Replace(lab.L2Advertisement("stray", ""), "name: stray", "name: stray, namespace: default", 1) +
		strings.Replace(lab.ConfigMapWith("lost", labelled, "a.yaml", lab.AddressPool("lost",
			"addresses: [10.77.0.160]")), "name: lost, labels", "name: lost, namespace: default, labels", 1) +
		lab.ConfigMapWith("config", "", "config",
			"address-pools: [{name: old, protocol: layer2, addresses: [10.77.0.240/30]}]"))
	d.Controller.Start()
	d.Service("web", lab.IPv4Only(), lab.FromPool("quiet"), lab.Annotated("metallb.io/loadBalancerIP", "10.77.0.155"))
	d.WaitFindings(`warning NotAdvertised IPAddressPool/quiet`, `error NoAdvertisement Service/default/web`,
		`MissingReference L2Advertisement/typo: .*"queit".* => did you mean "quiet"`,
		`OtherNamespace L2Advertisement/stray`, `OtherNamespace ConfigMap/lost`,
		`warning IgnoredAnnotation Service/default/web: .* => did you mean "metallb.io/loadBalancerIPs"`)
	d.WaitPrints("fairlead explain web", 1, `\(NoAdvertisement\)`, `L2Advertisement/typo: .*"queit"`)
	d.FixAsTold(`LegacyFormat ConfigMap/config`)
	d.WaitPrints("fairlead status", 1, `^old 10.77.0.240-10.77.0.243 layer2`)
	d.Controller.Stop()
}

func (d doctorLab) install(*testing.T) {
	d.Kubectl("-n", d.Namespace, "delete", "serviceaccount/speaker")
	d.WaitFindings(`error MissingPermission ServiceAccount/speaker: it does not exist.* => ` +
		`.*create serviceaccount speaker`)
	d.Kubectl("-n", d.Namespace, "create", "serviceaccount", "speaker")

	d.Kubectl("delete", "clusterrolebinding", "lb:speaker")
	d.Kubectl("patch", "clusterrole", "lb:controller", "--type=json", "-p", `[{"op":"remove","path":"/rules/1"}]`)
	d.WaitFindings(`error MissingPermission ServiceAccount/controller: the controller may not patch services/status =>`,
		`error MissingPermission ServiceAccount/speaker: the speaker may not list services`)
	d.FixAsTold(`MissingPermission`)

	d.Kubectl("delete", "crd", "bfdprofiles.metallb.io")
	d.WaitPrints("fairlead explain web", 1, `does not serve bfdprofiles.metallb.io.* fairlead manifests --crds`)
	d.FixAsTold(`error MissingCRD CustomResourceDefinition/bfdprofiles.metallb.io`)
}

const leftoverWebhook = `---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: metallb-webhook-configuration}
webhooks:
  - name: ipaddresspoolvalidationwebhook.metallb.io
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {name: metallb-webhook-service, namespace: lb}}
    rules: [{apiGroups: [metallb.io], apiVersions: [v1beta1], operations: [CREATE, UPDATE],
      resources: [ipaddresspools]}]
`

func systemDaemonSet(name, labels string) string {
	return fmt.Sprintf(`---
{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: %s, namespace: kube-system, labels: {%s}},
  spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}},
    spec: {containers: [{name: a, image: localhost/a}]}}}}
`, name, labels)
}

func (d doctorLab) neighbours(*testing.T) {
	d.Apply(leftoverWebhook +
		lab.BGPObject("BGPPeer", "router", "myASN: 64601, peerASN: 64600, peerAddress: 10.77.0.1"))
	d.FixAsTold(`error LeftoverWebhook ValidatingWebhookConfiguration/metallb-webhook-configuration`)
	d.Kubectl("patch", "crd", "bgppeers.metallb.io", "--type=merge", "-p",
		`spec: {conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: `+
			`{name: metallb-webhook-service, namespace: lb}}}}}`)
	d.FixAsTold(`error LeftoverWebhook CustomResourceDefinition/bgppeers.metallb.io`)

	kubeProxy := func(strict bool) string {
		settings := fmt.Sprintf("kind: KubeProxyConfiguration\nmode: ipvs\nipvs:\n  strictARP: %t\n", strict)
		return strings.Replace(lab.ConfigMapWith("kube-proxy", "", "config.conf", settings), "labels",
			"namespace: kube-system, labels", 1)
	}
	d.Apply(metalLBWorkload("Deployment", "controller", "default", "") + kubeProxy(false) +
		systemDaemonSet("kube-proxy", "") +
		systemDaemonSet("svclb-web-1234",
			"svccontroller.k3s.cattle.io/svcname: web, svccontroller.k3s.cattle.io/svcnamespace: default"))
	d.OverwriteIngress(&lab.Service{Namespace: "default", Name: "web"}, `[{"ip":"10.77.0.11"}]`)
	d.Kubectl("annotate", "service", "web", "metallb.io/address-pool-")
	d.WaitFindings(`error OtherLoadBalancer DaemonSet/svclb-web-1234: .*default/web.*--disable=servicelb`,
		`StatusContested Service/default/web: .*"k3s"`,
		`error OtherLoadBalancer Deployment/controller: MetalLB runs in namespace "default"`,
		`error StrictARPOff ConfigMap/kube-proxy`)
	d.Apply(strings.Replace(systemDaemonSet("api-address", ""), "image: localhost/a",
		"image: localhost/kube-vip, env: [{name: svc_enable, value: 'true'}]", 1))
	classy := d.Service("classy", lab.With(func(s *corev1.Service) { s.Spec.LoadBalancerClass = new("example.com/a") }))
	d.OverwriteIngress(classy, `[{"ip":"10.77.0.158"}]`)
	d.WaitFindings(`warning OtherLoadBalancer DaemonSet/api-address: kube-vip`,
		`warning OtherClass Service/default/classy: it shows 10.77.0.158 of pool "quiet"`)
	d.Apply(kubeProxy(true))
	d.WaitNoFinding(`StrictARPOff`)
}

func (d doctorLab) limits(*testing.T) {
	d.WaitPrints("fairlead status --as viewer", 1, `you may not list`)
	d.Kubectl("create", "clusterrole", "viewer", "--verb=get,list",
		"--resource=*.metallb.io,*.fairlead.io,*.apps,leases,endpointslices,services,nodes,namespaces,configmaps")
	d.Kubectl("create", "clusterrolebinding", "viewer", "--clusterrole=viewer", "--user=viewer")
	d.WaitPrints("fairlead status --as viewer", 1, `^default/web`)
	d.WaitPrints("fairlead doctor --as viewer", 1, `^Not checked: the roles' permissions: .*forbidden`,
		`Service/default/web`)
	d.WaitPrints("fairlead doctor --token wrong", 1, `refuses your credentials`)
	d.API.Stop()
	for _, command := range []string{"status", "explain web", "doctor", "renumber web"} {
		d.WaitPrints("fairlead "+command, 1, `^fairlead: cannot reach the API server.*10.77.0.2:6443`)
	}
}
