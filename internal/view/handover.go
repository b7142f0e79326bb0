package view

import "slices"

// HandsOver reports whether connections survive when an address or a route moves between two nodes. A broken path shows
// at both of its ends, so one node's word alone is about a node that has died.
func HandsOver(a, b *Node) bool {
	if a.Speaker == nil || b.Speaker == nil || !a.Speaker.HandOver || !b.Speaker.HandOver {
		return false
	}
	return !slices.Contains(a.Speaker.Unreached, b.Name) || !slices.Contains(b.Speaker.Unreached, a.Name)
}
