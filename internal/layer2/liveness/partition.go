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

// CutOffLinks names the links on which this node hears nobody now.
func (m *Monitor) CutOffLinks() (names []string) {
	for _, l := range m.links {
		if l.CutOff() {
			names = append(names, l.Name)
		}
	}
	return names
}
