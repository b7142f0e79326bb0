package dhcp_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// server is a DHCP server on the gateway. It gives out 10.77.0.150-169, and has clients renew every five seconds.
// All else is as the server has it by default, so dnsmasq pings an address before it offers it.
type server struct {
	*lab.Process
	lab       *lab.Lab
	leaseFile string
	// configure writes its configuration, with reserved addresses by MAC.
	configure func(reserved map[string]string)
	// reserved is what it was last started with.
	reserved map[string]string
	// These are in the lines that it logs for a grant, a release and a decline.
	granted, released, declined string
}

func dnsmasq(l *lab.Lab) *server {
	s := &server{
		lab: l, leaseFile: filepath.Join(l.Dir, "leases"),
		granted: "DHCPACK", released: "DHCPRELEASE", declined: "DHCPDECLINE",
	}
	s.Process = l.Gateway.Process("dnsmasq", "dnsmasq", "--no-daemon", "--conf-file="+filepath.Join(l.Dir, "dnsmasq"))
	s.configure = func(reserved map[string]string) {
		text := "port=0\ninterface=eth0\ndhcp-range=10.77.0.150,10.77.0.169,2m\ndhcp-option=option:T1,5\n" +
			"dhcp-leasefile=" + s.leaseFile + "\n"
		for mac, addr := range reserved {
			text += fmt.Sprintf("dhcp-host=%s,%s\n", mac, addr)
		}
		l.WriteFile("dnsmasq", text)
	}
	return s
}

func kea(l *lab.Lab) *server {
	s := &server{
		lab: l, leaseFile: filepath.Join(l.Dir, "leases"),
		granted: "DHCP4_LEASE_ALLOC", released: "DHCP4_RELEASE", declined: "DHCP4_DECLINE_LEASE",
	}
	s.Process = l.Gateway.Process("kea", "kea-dhcp4", "-c", filepath.Join(l.Dir, "kea"))
	s.Env = []string{"KEA_PIDFILE_DIR=" + l.Dir, "KEA_LOCKFILE_DIR=" + l.Dir, "KEA_DHCP_DATA_DIR=" + l.Dir}
	s.configure = func(reserved map[string]string) {
		var hosts []string
		for mac, addr := range reserved {
			hosts = append(hosts, fmt.Sprintf(`{"hw-address": %q, "ip-address": %q}`, mac, addr))
		}
		l.WriteFile("kea", fmt.Sprintf(`{"Dhcp4": {
			"interfaces-config": {"interfaces": ["eth0"]},
			"lease-database": {"type": "memfile", "name": %q, "lfc-interval": 0},
			"valid-lifetime": 50, "renew-timer": 5,
			"subnet4": [{"id": 1, "subnet": "10.77.0.0/24", "pools": [{"pool": "10.77.0.150-10.77.0.169"}],
				"reservations": [%s]}],
			"loggers": [{"name": "kea-dhcp4", "severity": "INFO", "output_options": [{"output": "stdout"}]}]
		}}`, s.leaseFile, strings.Join(hosts, ",")))
	}
	return s
}

// serve starts the server, or starts it again.
func (s *server) serve(reserved map[string]string) {
	s.Kill()
	s.reserved = reserved
	s.configure(reserved)
	s.Start()
}

// forget starts the server again without its leases.
func (s *server) forget(t *testing.T) {
	s.Kill()
	if err := os.Remove(s.leaseFile); err != nil {
		t.Fatal(err)
	}
	s.Start()
}

// startRival starts an authoritative server with another range, which refuses every request for the first one's.
func startRival(l *lab.Lab) *lab.Process {
	rival := l.Client.Process("rival", "dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--leasefile-ro", "--port=0",
		"--interface=eth0", "--dhcp-authoritative", "--dhcp-range=10.77.0.30,10.77.0.39")
	rival.Start()
	return rival
}

func (s *server) waitListed(addr, name string) {
	s.lab.Wait("the server to list "+addr+" as "+name, func() error {
		text, err := os.ReadFile(s.leaseFile)
		if count(string(text), addr, name) == 0 {
			return fmt.Errorf("it has %q: %w", text, err)
		}
		return nil
	})
}

// waitRenewal waits for two more grants, since the first may have been under way.
func (s *server) waitRenewal(addr string) {
	before := count(s.Log(), s.granted, addr)
	s.lab.Wait("a renewal of "+addr, func() error {
		if now := count(s.Log(), s.granted, addr); now < before+2 {
			return fmt.Errorf("%d grants since", now-before)
		}
		return nil
	})
}

// count counts the lines that have both parts.
func count(text, first, second string) (lines int) {
	for line := range strings.Lines(text) {
		if strings.Contains(line, first) && strings.Contains(line, second) {
			lines++
		}
	}
	return lines
}
