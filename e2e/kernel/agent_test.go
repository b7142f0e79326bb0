package kernel_test

import (
	"io"
	"log"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"strings"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

const (
	// agentArgument makes the test binary run as the agent.
	agentArgument = "agent"
	agentAddress  = "10.77.0.9"
	agentPort     = ":7000"
)

// buildSwitch makes the machine's own namespace a switch. eth0 leads to the lab's first LAN, which is VLAN 10 here, and
// eth1 to its second, VLAN 20. The lab's kernel thus never has to read a tag.
const buildSwitch = `
ip link add switch up type bridge vlan_filtering 1 vlan_default_pvid 0 mcast_snooping 0
ip link set eth0 master switch up
ip link set eth1 master switch up
bridge vlan add dev eth0 vid 10 pvid untagged
bridge vlan add dev eth1 vid 20 pvid untagged
bridge vlan add dev switch vid 10 pvid untagged self
ip address add ` + agentAddress + `/24 dev switch
ip netns add node`

// runAgent runs each script that is posted to it, in the machine. Only the lab's private LAN reaches it.
func runAgent() {
	if out, err := runScript(buildSwitch); err != nil {
		log.Fatalf("%v: %sThis kernel may lack VLANs.", err, out)
	}
	http.HandleFunc("POST /script", serveScript)
	http.HandleFunc("POST /pod/{node}", servePod)
	http.HandleFunc("POST /ping/{namespace}/{address}", servePing)
	log.Fatal(http.ListenAndServe(agentAddress+agentPort, nil))
}

// servePod starts the servers of a node's pod in the agent itself, since a new process is costly under emulation.
func servePod(w http.ResponseWriter, r *http.Request) {
	node := r.PathValue("node")
	namespace, err := os.Open("/run/netns/pod-on-" + node)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	defer namespace.Close()
	var failure strings.Builder
	if !lab.Run(&failure, func(t lab.T) { lab.ServeAsPod(t, node, namespace) }) {
		http.Error(w, failure.String(), http.StatusInternalServerError)
	}
}

// servePing sends one ping from a namespace. All have the same ID, as those of a ping that is left running do.
func servePing(w http.ResponseWriter, r *http.Request) {
	const id = 7
	namespace, err := os.Open("/run/netns/" + r.PathValue("namespace"))
	if err == nil {
		defer namespace.Close()
		err = lab.PingFrom(namespace, netip.MustParseAddr(r.PathValue("address")), id)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

func serveScript(w http.ResponseWriter, r *http.Request) {
	script, err := io.ReadAll(r.Body)
	var out []byte
	if err == nil {
		out, err = runScript(string(script))
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
	_, _ = w.Write(out) // fails only if the test has gone
}

func runScript(script string) ([]byte, error) {
	return exec.Command("sh", "-ec", script).CombinedOutput()
}
