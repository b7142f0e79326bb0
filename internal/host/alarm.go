package host

import (
	"context"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Alarm is a timer that the kernel keeps. One of Go's wakes several of the runtime's threads each time, which at the
// pace of the probes was the largest part of an idle speaker's work.
type Alarm struct {
	fd  int
	err error
	// at is the time that is set, or zero.
	at time.Time
}

// NewAlarm returns an Alarm that is not set. If the kernel gives none, Run says so.
func NewAlarm() *Alarm {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	return &Alarm{fd: fd, err: os.NewSyscallError("timerfd_create", err)}
}

// Set replaces the time at which it rings. The zero time is never. It is for one goroutine at a time.
func (a *Alarm) Set(at time.Time) {
	if at.Equal(a.at) && time.Until(at) > 0 {
		return
	}
	a.at = at
	var spec unix.ItimerSpec
	if !at.IsZero() {
		// Zero would stop it.
		spec.Value = unix.NsecToTimespec(max(1, time.Until(at).Nanoseconds()))
	}
	_ = unix.TimerfdSettime(a.fd, 0, &spec, nil) // fails only if there is no timer, which Run reports
}

// Run calls ring once the time has come, and now and then for nothing, until the context ends. A channel would wake a
// second thread.
func (a *Alarm) Run(ctx context.Context, ring func()) error {
	if a.err != nil {
		return a.err
	}
	// Set may still be called afterwards, so the original descriptor stays open.
	fd, err := unix.FcntlInt(uintptr(a.fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("fcntl", err)
	}
	file := os.NewFile(uintptr(fd), "alarm")
	context.AfterFunc(ctx, func() { file.Close() })
	raw, err := file.SyscallConn()
	if err == nil {
		// The poller reports each expiry, whether or not the last was read.
		err = raw.Read(func(uintptr) (done bool) { ring(); return false })
	}
	if ctx.Err() != nil {
		err = nil
	}
	return err
}

// Every calls a function at once, and then after each interval, until the context ends. It spares an idle process the
// cost of a time.Ticker.
func Every(ctx context.Context, interval time.Duration, call func()) error {
	a := NewAlarm()
	if a.err == nil {
		defer unix.Close(a.fd)
	}
	a.Set(time.Now())
	return a.Run(ctx, func() {
		if now := time.Now(); !now.Before(a.at) {
			a.Set(now.Add(interval))
			call()
		}
	})
}
