package liveness

// HeardOnlyByOthers names the nodes that do not answer this one, although something has shown that they live.
func (m *Monitor) HeardOnlyByOthers() (names []string) {
	for _, l := range m.links {
		for _, p := range l.peers {
			if p.Node != nil && p.Unreachable() && !p.LeaseGone() {
				names = append(names, p.Node.Name)
			}
		}
	}
	return names
}
