package election

// HeardOnlyByOthers names the nodes that do not answer this one, although something has shown that they live.
func (m *Machine) HeardOnlyByOthers() []string { return m.monitor.HeardOnlyByOthers() }

// CutOffLinks names the links on which this node hears nobody now.
func (m *Machine) CutOffLinks() []string { return m.monitor.CutOffLinks() }
