package settings

import (
	"time"

	"github.com/fairlead-lb/fairlead/internal/config"
)

// problemWait is how long a pool may lack an advertisement or a subnet before the log says so. Both follow within
// moments of any new pool.
const problemWait = 5 * time.Second

// logProblems logs each problem once for as long as it lasts.
func (s *Settings) logProblems(problems []config.Problem) {
	logged := map[string]*time.Timer{}
	for _, problem := range problems {
		text := problem.String()
		if _, repeated := logged[text]; repeated {
			continue
		}
		timer, known := s.logged[text]
		warn := func() {
			s.log.Warn("configuration "+string(problem.Severity), "reason", problem.Why.Reason, "problem", text)
		}
		switch {
		case known:
		case problem.Why.Reason == config.NotAdvertised, problem.Why.Reason == config.SubnetPending:
			timer = time.AfterFunc(problemWait, warn)
		default:
			warn()
		}
		logged[text] = timer
	}
	for text, timer := range s.logged {
		if timer != nil && logged[text] == nil {
			timer.Stop()
		}
	}
	s.logged = logged
}
