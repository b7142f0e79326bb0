package netfilter

import (
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/google/nftables"

	"github.com/fairlead-lb/fairlead/internal/view"
)

// mostTurnedAway bounds the work of one pass. Further clients are noted at a later retry.
const mostTurnedAway = 1 << 12

// endAffinities lets the clients that were turned away from a dead pod draw again. Under session affinity kube-proxy
// keeps a list of clients for each port of each pod, and would send their retries the same way. Clients that have not
// tried stay on their lists, since the node may only have paused.
func (a *avoider) endAffinities(kubeProxy *connection, avoided map[netip.Addr][]view.PodPort) (err error) {
	clients := map[netip.Addr][]netip.Addr{}
	for h, set := range a.turnedAway {
		pairs, failure := a.read(set)
		if failure != nil {
			return failure
		}
		for _, pair := range pairs {
			client, _ := netip.AddrFromSlice(pair.Key[:h.addressType.Bytes])
			pod, _ := netip.AddrFromSlice(pair.Key[h.addressType.Bytes:])
			clients[pod] = append(clients[pod], client)
		}
	}
	for _, pods := range avoided {
		for _, pod := range pods {
			if turnedAway := clients[pod.Address]; len(turnedAway) > 0 {
				err = errors.Join(err, leaveRecentList(pod, turnedAway), leaveAffinitySet(kubeProxy, pod, turnedAway))
			}
		}
	}
	return err
}

// leaveRecentList takes clients off a pod's list in kube-proxy's iptables mode, if it has one.
func leaveRecentList(pod view.PodPort, clients []netip.Addr) error {
	for _, client := range clients {
		// The kernel takes one command each time that the file is opened.
		list, err := os.OpenFile(procNet+"xt_recent/"+recentListName(pod), os.O_WRONLY, 0)
		if errors.Is(err, os.ErrNotExist) {
			return nil
		}
		if err == nil {
			_, err = fmt.Fprintf(list, "-%s\n", client)
			err = errors.Join(err, list.Close())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// leaveAffinitySet takes clients off a pod's list in kube-proxy's nftables mode, if it has one.
func leaveAffinitySet(kubeProxy *connection, pod view.PodPort, clients []netip.Addr) error {
	table := &nftables.Table{Name: "kube-proxy", Family: headerOf(pod.Address).family}
	set := &nftables.Set{Table: table, Name: affinitySetName(pod)}
	return kubeProxy.commit(func(b *batch) error {
		// The library does not tell a missing set from other failures. Deleting what is not there would fail too.
		listed, _ := b.GetSetElements(set)
		var leaving []nftables.SetElement
		for _, e := range listed {
			if client, _ := netip.AddrFromSlice(e.Key); slices.Contains(clients, client) {
				leaving = append(leaving, nftables.SetElement{Key: e.Key})
			}
		}
		var err error
		for chunk := range slices.Chunk(leaving, elementsPerMessage) {
			err = errors.Join(err, b.SetDeleteElements(set, chunk))
		}
		return err
	})
}

// recentListName and affinitySetName give the names that kube-proxy does. They are no API of its own, so a scenario
// checks them against the real one.
func recentListName(pod view.PodPort) string {
	servicePort := strings.TrimSuffix(pod.Service.String()+":"+pod.Name, ":")
	endpoint := netip.AddrPortFrom(pod.Address, uint16(pod.Number))
	return "KUBE-SEP-" + digest(servicePort + strings.ToLower(pod.Protocol) + endpoint.String())[:16]
}

func affinitySetName(pod view.PodPort) string {
	name := fmt.Sprintf("%s/%s/%s__%s/%d", pod.Service, strings.ToLower(pod.Protocol), pod.Name,
		strings.ReplaceAll(pod.Address.String(), ":", "."), pod.Number)
	return "affinity-" + digest(name)[:8] + "-" + name
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base32.StdEncoding.EncodeToString(sum[:])
}
