package config

import (
	"slices"

	"github.com/fairlead-lb/fairlead/api/metallb/v1beta2"
	"github.com/fairlead-lb/fairlead/internal/config/document"
)

// errorNodes returns the nodeSelectors of each broken BGPPeer that is for some nodes only: those that it names now, and
// those of its version in force. A peer whose selectors cannot be read may be for any node, and is left out.
func (l *loader) errorNodes(inForce []Peer) map[Ref]Selectors {
	nodes := map[Ref]Selectors{}
	for key, o := range l.chosen {
		if key.kind != KindPeer || !o.failed() || o.node == nil {
			continue
		}
		var written document.Object[v1beta2.BGPPeerSpec]
		faults, scratch := document.Decode(o.node, &written), &object{}
		selectors := scratch.selectors("", written.Spec.NodeSelectors)
		if len(faults) > 0 || scratch.failed() || len(selectors) == 0 {
			continue
		}
		if i := slices.IndexFunc(inForce, func(p Peer) bool { return p.Name == o.Name }); i >= 0 {
			if len(inForce[i].NodeSelectors) == 0 {
				continue
			}
			selectors = append(selectors, inForce[i].NodeSelectors...)
		}
		nodes[o.Ref] = selectors
	}
	return nodes
}
