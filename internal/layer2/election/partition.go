package election

// HeardOnlyByOthers names the nodes that do not answer this one, although something has shown that they live.
func (m *Machine) HeardOnlyByOthers() []string { return m.monitor.HeardOnlyByOthers() }
