package soak

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// slowdown is how many times as long as usual the roles take, because other work crowds the machine: the number of
// tasks for each core, by the load average. The checks' limits and the gaps between changes grow by it.
func slowdown() int {
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) != nil {
		return 1
	}
	return max(1, int(info.Loads[0]>>unix.SI_LOAD_SHIFT)/runtime.NumCPU())
}
