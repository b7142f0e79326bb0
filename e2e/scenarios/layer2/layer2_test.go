package layer2_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// l2Statuses returns a Service's ServiceL2Status objects, each as "node [interfaces] [addresses]".
func l2Statuses(l *lab.Lab, s *lab.Service) ([]string, error) {
	objects, err := lab.List[v1beta1.ServiceL2Status](l, v1beta1.GroupVersion.WithResource("servicel2statuses"),
		v1beta1.ServiceNameLabel+"="+s.Name)
	var texts []string
	for _, o := range objects {
		var interfaces []string
		for _, i := range o.Status.Interfaces {
			interfaces = append(interfaces, i.Name)
		}
		texts = append(texts, fmt.Sprint(o.Status.Node, " ", interfaces, " ", o.Status.Addresses))
	}
	return texts, err
}

// waitRecordedOwner waits until the Service's one ServiceL2Status, and the owner's Speaker, show the owner and the
// link.
func waitRecordedOwner(l *lab.Lab, s *lab.Service, owner *lab.Node, link string) {
	addresses := s.Addresses()
	want := []string{fmt.Sprint(owner.Name, " ", []string{link}, " ", addresses)}
	l.Wait(fmt.Sprintf("the ServiceL2Status of %s to be %q", s.Name, want), func() error {
		got, err := l2Statuses(l, s)
		if err == nil && !slices.Equal(got, want) {
			err = fmt.Errorf("it is %q", got)
		}
		return err
	})
	owner.WaitReport(fmt.Sprint(addresses, " on ", link), func(status v1alpha1.SpeakerStatus) bool {
		return slices.ContainsFunc(status.Links, func(reported v1alpha1.Link) bool {
			return reported.Name == link &&
				!slices.ContainsFunc(addresses, func(a netip.Addr) bool {
					return !slices.Contains(reported.Announced, a.String())
				})
		})
	})
}

// waitOnlyAnswerFrom waits until each of the Service's addresses gets one answer on a LAN, from that interface.
func waitOnlyAnswerFrom(l *lab.Lab, lan *lab.LAN, s *lab.Service, nic *lab.NIC) {
	for _, addr := range s.Addresses() {
		l.Wait(fmt.Sprintf("%s alone to answer for %s", nic.MAC, addr), func() error {
			if answers := lan.Ask(addr); len(answers) != 1 || answers[0].From != nic.MAC || answers[0].At != nic.MAC {
				return fmt.Errorf("heard %v", answers)
			}
			return nil
		})
	}
}

// firstByHash is the node that MetalLB would elect.
func firstByHash(nodes []*lab.Node, addr netip.Addr) *lab.Node {
	return slices.MinFunc(nodes, func(a, b *lab.Node) int {
		x, y := sha256.Sum256([]byte(a.Name+"#"+addr.String())), sha256.Sum256([]byte(b.Name+"#"+addr.String()))
		return bytes.Compare(x[:], y[:])
	})
}

func TestServesOnLayer2(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	l.Apply(lab.DefaultPool)
	wire := l.LAN.Capture()
	web := l.Service("web")
	owner := l.Owner(web)

	l.Story(t, "a client fetches a page over IPv4 and IPv6", func(t *testing.T) {
		for _, page := range l.Client.Fetch(web) {
			if page.Backend != l.Backend.Name {
				t.Errorf("through %s came %q", page.Address, page.Text)
			}
		}
		web.WaitReady()
	})

	l.Story(t, "the node that MetalLB would elect claims an address", func(t *testing.T) {
		// The next node claims if that one stalls for most of a second, as it may once on a busy machine.
		var others []netip.Addr
		for i := range 5 {
			s := l.Service(fmt.Sprint("hashed", i), lab.IPv4Only(), lab.Pinned(fmt.Sprint("10.77.0.23", i)))
			if addr := s.Addresses()[0]; l.Owner(s) != firstByHash(l.Nodes, addr) {
				others = append(others, addr)
			}
			s.Delete()
		}
		if len(others) > 1 {
			t.Errorf("other nodes answer for %v", others)
		}
	})

	l.Story(t, "one node claims both addresses, and no other", func(*testing.T) {
		waitOnlyAnswerFrom(l, l.LAN, web, owner.NIC)
		for _, addr := range web.Addresses() {
			wire.WaitFrame("an announcement of "+addr.String(), func(f lab.Frame) bool {
				return f.Kind == lab.Announcement && f.Address == addr && f.At == owner.MAC
			})
		}
		wire.MustNotHaveMoved(web, owner)
	})

	l.Story(t, "the owner and its link are on record", func(*testing.T) {
		waitRecordedOwner(l, web, owner, "eth0")
		web.WaitEvent("nodeAssigned", strconv.Quote(owner.Name), `"layer2"`)
		owner.WaitReport("its link and no warning", func(status v1alpha1.SpeakerStatus) bool {
			link := status.Links[0]
			return link.MAC == owner.MAC.String() && link.Default && len(status.Warnings) == 0 &&
				slices.Contains(link.Gateways, l.Gateway.IPv4.String()) &&
				slices.Contains(link.Gateways, l.Gateway.IPv6.String())
		})
	})

	l.Story(t, "the speaker has NET_RAW and NET_ADMIN alone, and the controller nothing", func(t *testing.T) {
		for role, want := range map[*lab.Role]string{
			owner.Speaker: "0000000000003000",
			l.Controller:  "0000000000000000",
		} {
			status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", role.PID()))
			if err != nil || !strings.Contains(string(status), "CapPrm:\t"+want) {
				t.Errorf("want the capabilities %s: %v\n%s", want, err, status)
			}
		}
	})

	l.Story(t, "a deleted Service falls silent and leaves no status", func(*testing.T) {
		addresses := web.Addresses()
		web.Delete()
		l.WaitSilence(addresses...)
		waitNoL2Status(l, web)
	})

	testWithdrawalsMoveNothing(t, l)
	testTrafficPoliciesAndSharing(t, l)
	// This one ends with a node powered off.
	testAddressFollowsItsPod(t, l)
}

func waitNoL2Status(l *lab.Lab, s *lab.Service) {
	l.Wait("the ServiceL2Status of "+s.Name+" to go", func() error {
		got, err := l2Statuses(l, s)
		if len(got) > 0 {
			return fmt.Errorf("it is %q", got)
		}
		return err
	})
}

func testTrafficPoliciesAndSharing(t *testing.T, l *lab.Lab) {
	birch, cedar, elm := l.Nodes[0], l.Nodes[1], l.Nodes[2]

	l.Story(t, "loadBalancerIP with the Local policy shows the pod its client", func(t *testing.T) {
		addr := netip.MustParseAddr("10.77.0.240")
		home := firstByHash(l.Nodes, addr).Others()[0] // so that the hash cannot be why it answers
		ingress := l.Service("ingress", lab.IPv4Only(), lab.Local(home), lab.With(func(s *corev1.Service) {
			s.Spec.LoadBalancerIP = addr.String()
		}))
		l.WaitOwner(ingress, home)
		if page := l.Client.Fetch(ingress)[0]; page.Address != addr || page.Client != l.Client.IPv4.String() {
			t.Errorf("through %s came %q", page.Address, page.Text)
		}
	})

	l.Story(t, "the Local policy does the same over IPv6", func(t *testing.T) {
		mail := l.Service("mail", lab.IPv6Only(), lab.Local(elm))
		l.WaitOwner(mail, elm)
		if page := l.Client.Fetch(mail)[0]; page.Backend != "pod-on-elm" || page.Client != l.Client.IPv6.String() {
			t.Errorf("through %s came %q", page.Address, page.Text)
		}
	})

	l.Story(t, "the Cluster policy reaches a pod on another node", func(*testing.T) {
		wiki := l.Service("wiki")
		owner := l.Owner(wiki)
		home := owner.Others()[0]
		wiki.SetEndpoints(lab.Ready(home))
		l.Wait("the pod to answer", func() error {
			for _, page := range l.Client.Fetch(wiki) {
				if page.Backend != "pod-on-"+home.Name {
					return fmt.Errorf("through %s came %q", page.Address, page.Text)
				}
			}
			return nil
		})
		l.Keeps(0, wiki, owner)
	})

	l.Story(t, "a Service is announced only while it has a ready endpoint", func(*testing.T) {
		shop := l.Service("shop", lab.Endpoints(lab.NotReady(birch)))
		shop.WaitCondition("NoEndpoints")
		l.WaitSilence(shop.Addresses()...)
		shop.SetEndpoints(lab.Ready(birch))
		l.Client.Fetch(shop)
		shop.SetEndpoints()
		l.WaitSilence(shop.Addresses()...)
		waitNoL2Status(l, shop)
	})

	l.Story(t, "Services that share an address are served by one node that suits them all", func(*testing.T) {
		shared, pinned := lab.Annotated("metallb.io/allow-shared-ip", "dns"), lab.Pinned("10.77.0.242", "fd77::242")
		dns := l.Service("dns", shared, pinned, lab.Port(53), lab.Local(birch, cedar))
		admin := l.Service("admin", shared, pinned, lab.Port(8080), lab.Local(cedar, elm))
		for _, s := range []*lab.Service{dns, admin} {
			waitRecordedOwner(l, s, l.WaitOwner(s, cedar), "eth0")
			l.Client.Fetch(s)
		}
		conn := l.Client.Dial(admin)
		dns.Delete()
		waitNoL2Status(l, dns)
		l.WaitOwner(admin, cedar)
		conn.MustEcho()
	})
}
