package roles_test

import (
	"fmt"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
	"github.com/fairlead-lb/fairlead/internal/monitor/metrics"
)

// monitoredLab has one Service, on layer 2 and by BGP, and remembers which metrics it has seen.
type monitoredLab struct {
	*lab.Lab
	web          *lab.Service
	owner, other *lab.Node
	router       *lab.Router
	seen         map[string]bool
}

// expect waits for one scrape that meets every condition. A condition is the parts of one series, followed by "= N", ">
// N", "< N" or "is absent".
func (m *monitoredLab) expect(role *lab.Role, conditions ...string) (last lab.Scrape) {
	m.Wait("metrics", func() (err error) {
		if last, err = role.Scrape(); err != nil {
			return err
		}
		for series := range last {
			name, _, _ := strings.Cut(series, "{")
			m.seen[name] = true
		}
		for _, condition := range conditions {
			if err := meets(last, strings.Fields(condition)); err != nil {
				return fmt.Errorf("want %s, but %w", condition, err)
			}
		}
		return nil
	})
	return last
}

func meets(scrape lab.Scrape, condition []string) error {
	found, relation := scrape.Matching(condition[:len(condition)-2]...), condition[len(condition)-2]
	if relation == "is" && len(found) == 0 {
		return nil
	}
	if relation == "is" || len(found) != 1 {
		return fmt.Errorf("there are %q", found)
	}
	var want float64
	if _, err := fmt.Sscan(condition[len(condition)-1], &want); err != nil {
		return err
	}
	if got := scrape[found[0]]; !map[string]bool{"=": got == want, ">": got > want, "<": got < want}[relation] {
		return fmt.Errorf("it is %v", got)
	}
	return nil
}

func TestMonitoring(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(2), lab.NoKubeProxy(), lab.NoRoles(), lab.LongLeases())
	m := &monitoredLab{Lab: l, router: l.Gateway.AddRouter(lab.BIRD), seen: map[string]bool{}}
	l.Story(t, "a taken port stops nothing, and is served once it is free", m.takenPort)
	l.Story(t, "idle connections keep no probe out", m.idleConnections)
	l.Story(t, "pools, Services and answers are counted", m.layer2)
	l.Story(t, "ConfigurationState follows the configuration", m.configurationState)
	l.Story(t, "BGP and BFD are counted", m.bgp)
	l.Story(t, "idle roles log and write nothing", m.idle)
	l.Story(t, "a standby says only that it does not lead", m.standby)
	l.Story(t, "a conflict is counted", m.conflict)
	l.Story(t, "standing in and failing over are counted", m.failover)
	l.Story(t, "MetalLB's arguments work or are ignored, and a wireless link is reported", m.oldArguments)
	l.Story(t, "series go with their address and their peer", m.withdrawal)
	l.Story(t, "an API outage shows in the metrics, and fails no probe", m.outage)
	l.Story(t, "every metric that is documented or used was seen", m.allSeen)
}

func (m *monitoredLab) takenPort(t *testing.T) {
	var held []net.Listener
	for _, port := range []string{":7472", ":17472"} {
		err := m.Nodes[0].Do(func() error {
			listener, err := net.Listen("tcp", port)
			held = append(held, listener)
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	speaker := m.Nodes[0].Speaker
	for _, role := range []*lab.Role{m.Controller, speaker, m.Nodes[1].Speaker} {
		role.Start()
	}
	m.Apply(lab.DefaultPool)
	m.web = m.Service("web")
	m.web.WaitReady()
	speaker.WaitLog("msg=ready")
	for _, listener := range held {
		listener.Close()
	}
	speaker.WaitReady()
	m.expect(speaker, `fairlead_build_info role="speaker" node="birch" = 1`,
		"go_goroutines > 0", "process_open_fds > 0")
	for _, what := range []string{"metrics", "health probes"} {
		if count := strings.Count(speaker.Log(), "cannot serve "+what); count != 1 {
			t.Errorf("it warned of the port for %s %d times", what, count)
		}
	}
}

func (m *monitoredLab) idleConnections(t *testing.T) {
	node := m.Nodes[0]
	var batch []net.Conn
	// Each has had its answer, so the server would keep it for a minute and a half.
	for range 300 {
		err := m.Client.Do(func() error {
			conn, err := net.Dial("tcp", net.JoinHostPort(node.IPv4.String(), "17472"))
			if err != nil {
				return err
			}
			t.Cleanup(func() { conn.Close() })
			batch = append(batch, conn)
			_ = conn.SetDeadline(time.Now().Add(lab.Patience / 3))
			fmt.Fprint(conn, "GET /healthz HTTP/1.1\r\nHost: node\r\n\r\n")
			_, err = conn.Read(make([]byte, 1))
			return err
		})
		if err != nil {
			t.Fatalf("after %d connections: %v", len(batch), err)
		}
	}
	if err := node.Speaker.Probe("/healthz"); err != nil {
		t.Error(err)
	}
	m.expect(node.Speaker, "process_open_fds < 300")
}

func (m *monitoredLab) layer2(*testing.T) {
	m.Service("lost", lab.FromPool("nowhere"))
	m.expect(m.Controller, "fairlead_controller_leader = 1", "fairlead_api_reachable = 1",
		"metallb_k8s_client_updates_total > 0",
		"metallb_k8s_client_config_loaded_bool = 1", `fairlead_queue_depth "services" = 0`,
		`fairlead_services ready="true" "Announced" = 1`, `fairlead_services ready="false" = 1`,
		`metallb_allocator_addresses_total{pool="lan"} = 132`, "metallb_allocator_addresses_in_use_total = 2",
		"_ipv4_addresses_total = 51", "_ipv4_addresses_in_use_total = 1", "_ipv6_addresses_total = 81",
		"_ipv6_addresses_in_use_total = 1",
		"metallb_allocator_services_allocated_total = 1")
	m.owner = m.Owner(m.web)
	m.other = m.owner.Others()[0]
	for _, addr := range m.web.Addresses() {
		ip := fmt.Sprintf("ip=%q", addr)
		before := m.expect(m.owner.Speaker, "fairlead_layer2_addresses = 2",
			"metallb_layer2_gratuitous_sent "+ip+" > 0",
			fmt.Sprintf(`metallb_speaker_announced %s node=%q protocol="layer2" service="default/web" = 1`,
				ip, m.owner.Name))
		m.LAN.Ask(addr)
		for _, counter := range []string{
			"metallb_layer2_requests_received{" + ip + "}", "metallb_layer2_responses_sent{" + ip + "}",
		} {
			m.expect(m.owner.Speaker, fmt.Sprint(counter, " > ", before[counter]))
		}
	}
	m.expect(m.other.Speaker, "fairlead_layer2_addresses = 0", "ip= is absent",
		`fairlead_layer2_failovers_total "OwnerUnreachable" = 0`)
}

func (m *monitoredLab) bgp(*testing.T) {
	m.Apply(lab.BGPObject("BFDProfile", "quick", lab.PatientBFD) + lab.BGPObject("BGPAdvertisement", "lan", "") +
		lab.BGPObject("BGPPeer", "router",
			"myASN: 64601, peerASN: 64600, peerAddress: 10.77.0.1, bfdProfile: quick, dualStackAddressFamily: true"))
	speaker := m.other.Speaker
	m.expect(speaker, `metallb_bgp_session_up bgppeer="router" peer="10.77.0.1:179" = 0`, "metallb_bfd_session_up{ = 0",
		"metallb_bgp_pending_prefixes_total = 2", "metallb_bgp_announced_prefixes_total = 0")
	m.router.Start(m.router.Documented("two nodes"))
	m.expect(speaker, "metallb_bgp_session_up = 1", "metallb_bgp_announced_prefixes_total = 2",
		"metallb_bgp_updates_total{ > 1",
		"metallb_bgp_opens_received > 0", "metallb_bgp_keepalives_sent > 0", "metallb_bgp_total_received > 1",
		"fairlead_bgp_session_drops_total = 0",
		"metallb_bfd_session_up{ = 1", "metallb_bfd_session_up_events = 1", "metallb_bfd_session_down_events = 0",
		"metallb_bfd_control_packet_input > 0", "metallb_bfd_control_packet_output > 0",
		`metallb_speaker_announced protocol="bgp" ip="10.77.0.200" = 1`)
	m.owner.WaitBFD("router", "Up", "")
}

func (m *monitoredLab) standby(t *testing.T) {
	standby := m.AddController("standby")
	standby.Start("--port=9120", "--metrics-secure=false")
	defer standby.Kill()
	standby.WaitReady()
	// MetalLB's alert on config_loaded_bool must not fire for it.
	text := m.fetch(m.Control, 9120, "/metrics")
	if !strings.Contains(text, "\nfairlead_controller_leader 0\n") || strings.Contains(text, "config_loaded_bool") {
		t.Errorf("it serves:\n%s", text)
	}
}

func (m *monitoredLab) conflict(*testing.T) {
	m.LAN.Plug(m.AddHost("printer"), 240)
	pinned := m.Service("pinned", lab.IPv4Only(), lab.Pinned("10.77.0.240"))
	pinned.WaitCondition("is in use")
	m.Wait("a speaker to count it", func() error {
		for _, node := range m.Nodes {
			if m.expect(node.Speaker)["fairlead_layer2_conflicts"] == 1 {
				return nil
			}
		}
		return fmt.Errorf("none of %v does", m.Nodes)
	})
	pinned.Delete()
	for _, node := range m.Nodes {
		m.expect(node.Speaker, "fairlead_layer2_conflicts = 0")
	}
}

func (m *monitoredLab) failover(*testing.T) {
	m.WaitWatched(m.owner.NIC)
	m.owner.Speaker.Stop()
	m.expect(m.other.Speaker, "fairlead_layer2_standing_in = 2", "fairlead_layer2_addresses = 0")
	m.owner.PowerOff()
	// Each address took one probe of 60 ms and three of 30, less what a late round makes up for.
	m.expect(m.other.Speaker, "fairlead_layer2_standing_in = 0", "fairlead_layer2_addresses = 2",
		`fairlead_layer2_failovers_total "OwnerUnreachable" = 2`, "fairlead_layer2_failover_duration_seconds_count = 2",
		"fairlead_layer2_failover_duration_seconds_sum > 0.2", "fairlead_layer2_failover_duration_seconds_sum < 60")
}

func (m *monitoredLab) withdrawal(*testing.T) {
	speaker := m.other.Speaker
	before := m.expect(speaker, `metallb_layer2_responses_sent "10.77.0.200" > -1`, "metallb_bgp_session_up = 1",
		"metallb_bgp_opens_received > 0")
	m.web.Delete()
	m.expect(speaker, "ip= is absent", "metallb_bgp_announced_prefixes_total = 0")

	m.router.Crash()
	opens := before[before.Matching("metallb_bgp_opens_received")[0]]
	m.expect(speaker, "metallb_bgp_session_up = 0", "fairlead_bgp_session_drops_total = 1",
		fmt.Sprint("metallb_bgp_opens_received = ", opens))
	m.Delete(lab.BGPObject("BGPPeer", "router", ""))
	m.expect(speaker, "peer= is absent")
}

func (m *monitoredLab) outage(t *testing.T) {
	m.API.Stop()
	for _, role := range []*lab.Role{m.Controller, m.other.Speaker} {
		m.expect(role, "fairlead_api_reachable = 0", "metallb_k8s_client_update_errors_total > 0")
		for _, path := range []string{"/healthz", "/readyz"} {
			if err := role.Probe(path); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
}

func (m *monitoredLab) allSeen(t *testing.T) {
	for _, group := range metrics.Groups() {
		for _, metric := range group.Metrics {
			// The scenarios of the control plane and of hand-over scrape these.
			elsewhere := strings.HasPrefix(metric.Name, "fairlead_control_plane_") ||
				metric.Name == "fairlead_handover_addresses"
			if !elsewhere && !m.seen[metric.Name] && !m.seen[metric.Name+"_count"] {
				t.Errorf("no scrape had %s", metric.Name)
			}
		}
	}
	for _, file := range []string{"alerts.yaml", "dashboard.json"} {
		text, err := os.ReadFile(lab.Path("manifests/monitoring/" + file))
		used := regexp.MustCompile(`\b(fairlead|metallb|process|go)_\w+`).FindAllString(string(text), -1)
		if len(used) == 0 {
			t.Fatalf("%s uses no metric: %v", file, err)
		}
		for _, name := range used {
			if !m.seen[name] {
				t.Errorf("%s uses %s, which no scrape had", file, name)
			}
		}
	}
}
