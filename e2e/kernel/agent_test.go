package kernel_test

import (
	"io"
	"log"
	"net/http"
	"os/exec"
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
	log.Fatal(http.ListenAndServe(agentAddress+agentPort, http.HandlerFunc(serveScript)))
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
