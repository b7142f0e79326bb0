package observe

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/prometheus/procfs"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/internal/host"
	"github.com/fairlead-lb/fairlead/internal/layer2"
	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	// Three questions, half a second apart or more, are about what a client sends before it gives an address up.
	rounds     = 3
	answerTime = 500 * time.Millisecond
	// A switch that inspects ARP shuts a port at 15 frames a second, so questions are questionGap apart, unless there
	// are so many that a round would take over longestRound.
	questionGap  = 100 * time.Millisecond
	longestRound = 10 * time.Second
)

// Run asks and listens for between 1.5 s and half a minute. It needs the host's network, and NET_RAW.
func Run(ctx context.Context, request Request) (report Report, err error) {
	all, err := interfaces(ctx)
	if err != nil {
		return report, fmt.Errorf("listing interfaces: %w", err)
	}
	usable := host.Usable(all, host.Hints{NodeAddresses: request.NodeAddresses, Named: request.Interfaces})
	wire := layer2.NewWire(slog.New(slog.DiscardHandler))
	defer wire.Close()
	links, failed := wire.SetLinks(usable)
	first, err := sessions(request.BGPPorts)
	if err := errors.Join(append(failed, err)...); err != nil {
		return report, err
	}
	for _, i := range all {
		if i.Ethernet {
			report.MACs = append(report.MACs, i.MAC.String())
		}
	}
	for _, link := range links {
		report.Subnets = append(report.Subnets, link.Addresses...)
	}
	// Under IPVS without strictARP every node's kernel answers, whatever the load balancer does.
	byKernel := host.KernelAnswered(all, usable)
	report.Asked = slices.DeleteFunc(slices.Clone(request.Addresses), func(a netip.Addr) bool { return byKernel[a] })
	report.Answers = ask(ctx, wire, links, report.Asked)

	last, err := sessions(request.BGPPorts)
	report.Sessions = slices.DeleteFunc(last, func(s Session) bool { return !slices.Contains(first, s) })
	return report, errors.Join(err, ctx.Err())
}

// interfaces returns the first list that a speaker would get.
func interfaces(ctx context.Context) ([]host.Interface, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	lists, ended := make(chan []host.Interface), make(chan error, 1)
	go func() { ended <- host.Watch(ctx, slog.New(slog.DiscardHandler), lists) }()
	select {
	case all := <-lists:
		return all, nil
	case err := <-ended:
		return nil, errors.Join(err, ctx.Err())
	}
}

// question is an address on a link.
type question struct {
	link    string
	address netip.Addr
}

// ask puts each question until it is answered, or the rounds are over.
func ask(ctx context.Context, wire *layer2.Wire, links []view.Link, addresses []netip.Addr) (answers []Answer) {
	answered, known := map[question]bool{}, map[Answer]bool{}
	listen := func(duration time.Duration) {
		select {
		case <-ctx.Done():
		case <-time.After(duration):
		}
		for _, heard := range wire.Frames() {
			q := question{heard.Link, heard.Frame.Address}
			if _, asked := answered[q]; !asked || heard.Frame.Kind != frame.Answer {
				continue
			}
			link := links[slices.IndexFunc(links, func(l view.Link) bool { return l.Name == q.link })]
			a := Answer{q.address, heard.Frame.MAC.String(), q.link, sourceOn(link, q.address).IsValid()}
			if !known[a] {
				answers = append(answers, a)
			}
			answered[q], known[a] = true, true
		}
	}
	gap := min(questionGap, longestRound/time.Duration(max(1, len(addresses))))
	for range rounds {
		for _, addr := range addresses {
			sent := false
			for _, link := range links {
				if q := (question{link.Name, addr}); !answered[q] && ctx.Err() == nil {
					answered[q], sent = false, true
					wire.Send(link.Name, questionFor(link, addr))
				}
			}
			if sent {
				listen(gap)
			}
		}
		listen(answerTime)
	}
	return answers
}

// questionFor asks as a client on the link would. MetalLB's answer to IPv6 goes through its kernel, which must be able
// to reach the source, so off the subnet that is the link-local address.
func questionFor(link view.Link, addr netip.Addr) frame.Frame {
	asker := sourceOn(link, addr)
	if !asker.IsValid() && addr.Is6() {
		asker = sourceOn(link, netip.MustParseAddr("fe80::1"))
	}
	return frame.Frame{Kind: frame.Question, Src: link.MAC, MAC: link.MAC, Address: addr, Asker: asker}
}

// sourceOn returns the link's own address in the subnet of another, or the zero Addr.
func sourceOn(link view.Link, addr netip.Addr) netip.Addr {
	for _, own := range link.Addresses {
		if own.Contains(addr) {
			return own.Addr()
		}
	}
	return netip.Addr{}
}

// sessions lists the host's established connections to some ports, whichever program has them.
func sessions(ports []uint) (found []Session, err error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return nil, err
	}
	end := func(ip net.IP, port uint64) netip.AddrPort {
		addr, _ := netipx.FromStdIP(ip) // The kernel lists only addresses.
		return netip.AddrPortFrom(addr, uint16(port))
	}
	//nolint:staticcheck // What is to replace these needs a kernel module that a node may lack.
	for _, list := range []func() (procfs.NetTCP, error){proc.NetTCP, proc.NetTCP6} {
		sockets, err := list()
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // A kernel may lack IPv6.
			return nil, fmt.Errorf("listing TCP connections: %w", err)
		}
		for _, s := range sockets {
			if s.St == unix.BPF_TCP_ESTABLISHED && slices.Contains(ports, uint(s.RemPort)) {
				found = append(found, Session{end(s.LocalAddr, s.LocalPort), end(s.RemAddr, s.RemPort)})
			}
		}
	}
	return found, nil
}
