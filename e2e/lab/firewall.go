package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// UFW runs commands of the real ufw on the node, such as "default deny outgoing" and "enable". Each node has settings
// of its own, which start as the package's. The test's Main must name the tool ufw.
func (n *Node) UFW(commands ...string) {
	l := n.lab
	l.t.Helper()
	folder := filepath.Join(l.Dir, "ufw-"+n.Name)
	// ufw drops everything while it loads its rules. It goes first where it may, or a busy machine would stretch that
	// into a real outage.
	script := `set -e
		chrt --fifo --pid 1 $$ || true
		if [ ! -d "$0" ]; then
			mkdir -m 755 "$0"
			cp /usr/share/ufw/iptables/*.rules /usr/share/ufw/ufw.conf /etc/default/ufw "$0"
			mkdir -m 755 "$0/applications.d"
			touch "$0/sysctl.conf"
		fi
		mount --bind "$0" /etc/ufw
		mount --bind "$0/ufw" /etc/default/ufw
		`
	for _, command := range commands {
		script += "yes | ufw " + command + "\n"
	}
	n.Run("unshare", "--mount", "sh", "-c", script, folder)
}

// Firewalld is the real firewalld on one node.
type Firewalld struct {
	*Process
	node *Node
}

const busConfig = `<busconfig>
	<listen>unix:path=%s</listen>
	<policy context="default">
		<allow user="*"/><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/>
	</policy>
</busconfig>`

// StartFirewalld starts firewalld with its defaults, and a message bus of its own, and waits until its rules are in
// force. The test's Main must name the tool firewalld.
func (n *Node) StartFirewalld() *Firewalld {
	l := n.lab
	l.t.Helper()
	folder := fmt.Sprint("firewalld", l.nextSerial())
	settings := filepath.Dir(l.WriteFile(filepath.Join(folder, "firewalld.conf"), "DefaultZone=public\n"))
	socket := filepath.Join(settings, "bus")
	config := l.WriteFile(filepath.Join(folder, "bus.xml"), fmt.Sprintf(busConfig, socket))
	n.Process("dbus-daemon", "dbus-daemon", "--nofork", "--config-file="+config).Start()
	l.Wait("the message bus", func() error { _, err := os.Stat(socket); return err })

	f := &Firewalld{node: n, Process: n.Process("firewalld",
		"nice", "-n", "-20", "firewalld", "--nofork", "--nopid", "--log-target=console", "--system-config="+settings)}
	f.Env = []string{"DBUS_SYSTEM_BUS_ADDRESS=unix:path=" + socket}
	f.Start()
	l.Wait("firewalld on "+n.Name, func() error { return f.try("--state") })
	return f
}

// Cmd runs firewall-cmd once for each line of arguments, such as "--add-port=8472/udp" and "--reload".
func (f *Firewalld) Cmd(lines ...string) {
	f.node.lab.t.Helper()
	for _, line := range lines {
		f.node.lab.must(f.try(line))
	}
}

func (f *Firewalld) try(line string) error {
	_, err := f.node.Try("env", append([]string{f.Env[0], "firewall-cmd"}, strings.Fields(line)...)...)
	return err
}
