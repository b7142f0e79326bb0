package cli

import (
	"fmt"

	"k8s.io/utils/ptr"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/cli/diagnose"
)

// handOverCell is a speaker's entry in the column HAND-OVER.
func handOverCell(h *v1alpha1.HandOverStatus) span {
	switch {
	case h == nil:
		return span{text: "-"}
	case !h.Enabled:
		return span{fmt.Sprintf("off (%s)", h.Off.Reason), yellow}
	}
	cell := span{text: "on"}
	for _, progress := range h.InProgress[:min(len(h.InProgress), maxShown)] {
		cell.text += fmt.Sprintf(", %d from %s", progress.Count, progress.From)
	}
	if n := ptr.Deref(h.Connections, 0); n > 0 {
		cell = span{cell.text + ", still carries " + counted(int(n), "connection"), yellow}
	}
	return cell
}

// handOvers says what becomes of the connections that a Service's addresses had on other nodes.
func (p *page) handOvers(addresses []diagnose.Address) {
	explained := map[string]bool{}
	for _, a := range addresses {
		switch h := a.HandOver; {
		case h == nil:
		case h.Off == nil:
			p.heading("%s has moved from %s", a.Address, h.From)
			p.printf("  %s hands its older connections over to %s.", a.Node, h.From)
		case !explained[a.Node]:
			explained[a.Node] = true
			p.heading("Hand-over is off on %s (%s)", a.Node, h.Off.Reason)
			p.printf("  %s", h.Off.Message)
			p.fix(h.Off.Fix)
		}
	}
}
