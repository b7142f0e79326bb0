package host

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// timeSlice is the shortest that Linux allows.
const timeSlice = 100 * time.Microsecond

// ShortenTimeSlices asks the kernel to run this process in short turns. It then gets a busy core sooner, to answer or
// to probe, and no larger share of it. Threads that start later inherit this. Linux before 6.12 ignores it.
func ShortenTimeSlices() error {
	threads, err := os.ReadDir("/proc/self/task")
	if err != nil {
		return err
	}
	for _, thread := range threads {
		id, err := strconv.Atoi(thread.Name())
		if err != nil {
			return err
		}
		attributes, err := unix.SchedGetAttr(id, 0)
		if err == nil {
			attributes.Runtime = uint64(timeSlice)
			err = unix.SchedSetAttr(id, attributes, 0)
		}
		if err != nil && !errors.Is(err, unix.ESRCH) {
			return fmt.Errorf("thread %d: %w", id, err)
		}
	}
	return nil
}
