package soak

import (
	"regexp"
	"strings"
)

// knownRace is GoBGP v3's own. Asked about a peer, it copies the state of each family without its lock, while the
// session may be setting flags there. Fairlead reads none of those flags.
var knownRace = regexp.MustCompile(`(?m)^(Read|Previous read) at .*\n` +
	` +github\.com/osrg/gobgp/v3/pkg/server\.\(\*BgpServer\)\.toConfig\(\)`)

// firstRace returns the first report of the race detector in a log, but for the known one.
func firstRace(log string) string {
	for _, rest := range strings.Split(log, "WARNING: DATA RACE")[1:] {
		if report, _, _ := strings.Cut(rest, "\n=================="); !knownRace.MatchString(report) {
			return report
		}
	}
	return ""
}
