package netfilter

import (
	"errors"
	"io"
	"net/netip"
	"os"
	"slices"

	"github.com/cloudflare/ipvs"

	"github.com/fairlead-lb/fairlead/internal/view"
)

// procNet describes the network namespace of the calling thread, as sockets do.
const procNet = "/proc/thread-self/net/"

const (
	// usualWeight is what kube-proxy gives every real server, until its pod goes. It then gives it 0.
	usualWeight = 1
	// avoidedMark, as a real server's limit of connections, tells a weight of 0 that a speaker has set from one of
	// kube-proxy's, which clears the limit whenever it sets a weight. No server has so many connections.
	avoidedMark = 0x7fa1_0000
)

// ipvsWeights keeps new connections from dead pods under IPVS, by giving their real servers a weight of 0. Open
// connections stay. With the sysctls that kube-proxy sets, the kernel also draws again for a SYN that is sent again to
// such a server, and for a client that has affinity to one.
type ipvsWeights struct {
	// changed has the addresses that may have servers with the mark. While it is nil any may, from an earlier speaker.
	changed map[netip.Addr]bool
}

// set gives a weight of 0 to these pods of each address, and their weight back to all others.
func (w *ipvsWeights) set(avoided map[netip.Addr][]view.PodPort) error {
	if w.changed != nil && len(w.changed)+len(avoided) == 0 {
		return nil
	}
	// Asking a kernel without IPVS would run modprobe.
	if _, err := os.Stat(procNet + "ip_vs"); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	kernel, err := ipvs.New()
	if err != nil {
		return err
	}
	defer kernel.(io.Closer).Close()
	return w.setIn(kernel, avoided)
}

func (w *ipvsWeights) setIn(kernel ipvs.Client, avoided map[netip.Addr][]view.PodPort) error {
	services, err := kernel.Services()
	// The library calls an empty list missing. A speaker without NET_ADMIN has said so already.
	if err != nil && !errors.Is(err, os.ErrNotExist) && !errors.Is(err, os.ErrPermission) {
		return err
	}
	changed := map[netip.Addr]bool{}
	var failures []error
	for _, s := range services {
		pods := avoided[s.Address]
		if len(pods) == 0 && w.changed != nil && !w.changed[s.Address] {
			continue
		}
		err := weigh(kernel, s.Service, pods)
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			failures = append(failures, err)
		}
		if len(pods) > 0 || err != nil {
			changed[s.Address] = true
		}
	}
	w.changed = changed
	return errors.Join(failures...)
}

// weigh sets the weights of one virtual service.
func weigh(kernel ipvs.Client, service ipvs.Service, pods []view.PodPort) error {
	servers, err := kernel.Destinations(service)
	isMarked := func(s ipvs.DestinationExtended) bool { return s.Weight == 0 && s.UpperThreshold == avoidedMark }
	// kube-proxy may use only some of a Service's pods here, as when it prefers a zone. The last of those stay too.
	othersServe := slices.ContainsFunc(servers, func(s ipvs.DestinationExtended) bool {
		return (s.Weight > 0 || isMarked(s)) && !hasPod(pods, s.Address)
	})
	for _, s := range servers {
		switch avoid := othersServe && hasPod(pods, s.Address); {
		case avoid && s.Weight > 0:
			s.Weight, s.UpperThreshold = 0, avoidedMark
		case !avoid && isMarked(s):
			s.Weight, s.UpperThreshold = usualWeight, 0
		default:
			continue
		}
		err = errors.Join(err, kernel.UpdateDestination(service, s.Destination))
	}
	return err
}
