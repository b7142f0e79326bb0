package subnet

import (
	"iter"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Links yields the links that a pool is on, in the order of their nodes' names.
func Links(pool *config.Pool, nodes map[string]*view.Node) iter.Seq2[*view.Node, view.Link] {
	return func(yield func(*view.Node, view.Link) bool) {
		for _, node := range announcers(nodes) {
			for _, link := range node.Speaker.Links {
				if carries(pool, node, link) && !yield(node, link) {
					return
				}
			}
		}
	}
}
