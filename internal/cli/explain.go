package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/netip"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fairlead-lb/fairlead/internal/cli/diagnose"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

func explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain [NAMESPACE/]SERVICE|ADDRESS",
		Short: "Say why a Service has its address and its node, or has none",
		Long: `Follow a Service from pool to wire: which pool and why not the others, which advertisement, each node's
rank or the reason that it is out, who answers now, and what would fix it.

The exit code is 1 if the Service is not ready.`,
		Example: `  fairlead explain web
  fairlead explain shop/web -o json
  fairlead explain 192.168.1.240`,
		Args: needOne("a Service or an address"),
	}
	c, format := addConnectionFlags(cmd, serviceNamespaceUsage), addOutputFlag(cmd)
	cmd.ValidArgsFunction = c.completeService
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		explanation, err := explain(cmd.Context(), c, args[0])
		if err != nil {
			return err
		}
		if err := printExplanation(cmd.OutOrStdout(), *format, explanation); err != nil || explanation.Fine() {
			return err
		}
		return errProblems
	}
	return cmd
}

func explain(ctx context.Context, c *connection, subject string) (explanation diagnose.Explanation, err error) {
	var key view.Key
	addr, notAddress := netip.ParseAddr(subject)
	if notAddress != nil {
		key, err = c.openFor(subject)
	} else {
		err = c.open()
	}
	if err != nil {
		return explanation, err
	}
	err = c.look(ctx, func(ctx context.Context, s *diagnose.Snapshot) error {
		keys, err := []view.Key{key}, s.Complete()
		if err == nil && notAddress == nil {
			keys, err = s.Holding(addr.Unmap().WithZone(""))
		}
		if err == nil {
			explanation, err = s.Explain(ctx, keys)
		}
		return err
	})
	return explanation, err
}

func printExplanation(w io.Writer, format outputFormat, explanation diagnose.Explanation) error {
	if format == formatJSON {
		return printJSON(w, explanation)
	}
	p := newPage(w)
	for i, service := range explanation.Services {
		if i > 0 {
			p.line()
		}
		p.explanation(service)
	}
	if len(explanation.Findings) > 0 {
		p.heading("Elsewhere in the cluster")
		p.findings(explanation.Findings)
	}
	return p.writeTo(w)
}

func (p *page) explanation(s diagnose.ServiceExplanation) {
	state := span{"is ready", green}
	if !s.Ready {
		state = span{fmt.Sprintf("is not ready (%s)", s.Reason), red}
	}
	p.line(span{"Service " + s.Key().String() + " ", bold}, state, span{text: ": " + s.Message})
	p.fix(s.Fix)
	for _, warning := range s.Warnings {
		p.line(span{fmt.Sprintf("Warning (%s)", warning.Reason), yellow}, span{text: ": " + warning.Message})
		p.fix(warning.Fix)
	}
	if len(s.Pools) > 0 {
		p.heading("Pools, in the order in which they are tried")
		var rows [][]span
		for _, pool := range s.Pools {
			used := span{text: "no"}
			if pool.Used {
				used = span{"used", green}
			}
			rows = append(rows, []span{{text: cmp.Or(pool.Name, "?")}, used, {text: pool.Message}})
		}
		p.table("  ", rows)
	}
	for _, announcement := range s.Announcements {
		p.announcement(announcement)
	}
	p.handOvers(s.Addresses)
	p.entries(s.History)
}

func (p *page) fix(fix string) {
	if fix != "" {
		p.line(span{"  fix: ", bold}, span{text: fix})
	}
}

func (p *page) announcement(a diagnose.Announcement) {
	how, kind := "on layer 2", "L2Advertisement"
	if a.Protocol == "bgp" {
		how, kind = "by BGP", "BGPAdvertisement"
	}
	if len(a.Advertisements) == 0 {
		p.heading("%s is not announced %s", a.Address, how)
	} else {
		p.heading("%s %s, under %s %s", a.Address, how, kind, strings.Join(a.Advertisements, ", "))
	}
	if len(a.PassedOver) > 0 {
		p.printf("  The serviceSelectors of %s %s do not match the Service.", kind, strings.Join(a.PassedOver, ", "))
	}
	if len(a.SharedWith) > 0 {
		p.printf("  The address is shared with %s.", reason.List(a.SharedWith, maxShown))
	}
	var rows [][]span
	for _, node := range a.Nodes {
		rank, where, message := "out", strings.TrimSpace(node.Link+" "+node.MAC), span{text: node.Message}
		if node.Rank > 0 {
			rank = strconv.Itoa(node.Rank)
		}
		if node.Announcing {
			message.colour = green
		}
		rows = append(rows, append(uncoloured(rank, node.Node, where), message))
	}
	p.table("  ", rows)
}
