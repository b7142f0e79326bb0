package lab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Process is a program that runs on a host, and may be stopped and started again. All its runs share one log.
type Process struct {
	// Command and Env, which adds to the lab's environment, take effect at the next Start.
	Command, Env []string

	name    string
	host    *Host
	logPath string
	// reportedLines is how much of its log a failed story prints.
	reportedLines int
	cmd           *exec.Cmd
	exited        chan struct{}
}

// Process prepares a program to run on the host, without starting it. It is killed when the lab ends.
func (h *Host) Process(name string, command ...string) *Process {
	p := &Process{
		Command:       command,
		name:          name + " on " + h.Name,
		host:          h,
		logPath:       filepath.Join(h.lab.Dir, fmt.Sprintf("%d.log", h.lab.nextSerial())),
		reportedLines: 80,
	}
	h.processes = append(h.processes, p)
	return p
}

// Start starts the program.
func (p *Process) Start() {
	l := p.host.lab
	l.t.Helper()
	if p.Running() {
		l.t.Fatalf("%s is already running", p.name)
	}
	log, err := os.OpenFile(p.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	l.must(err)
	defer log.Close()
	cmd := exec.Command(p.Command[0], p.Command[1:]...)
	cmd.Env, cmd.Dir, cmd.Stdout, cmd.Stderr = append(os.Environ(), p.Env...), l.Dir, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // so that Kill reaches its children
	l.must(p.host.Do(cmd.Start))
	exited := make(chan struct{})
	p.cmd, p.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // ProcessState keeps the outcome
		close(exited)
	}()
}

// Running reports whether the program has been started and has not ended.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.cmd != nil
	}
}

// PID is the process ID of the latest run.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal to the program, which must be running.
func (p *Process) Signal(signal syscall.Signal) {
	p.host.lab.t.Helper()
	if !p.Running() {
		p.host.lab.t.Fatalf("%s is not running", p.name)
	}
	p.host.lab.must(p.cmd.Process.Signal(signal))
}

// WaitExit waits for the program to end, and returns its exit code.
func (p *Process) WaitExit() int {
	p.host.lab.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.host.lab.t.Fatalf("%s did not end within %v", p.name, Patience)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM, as a kubelet does, waits for the program to end, and returns its exit code.
func (p *Process) Stop() int {
	p.host.lab.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.WaitExit()
}

// Kill ends the program and its children without warning, if it is running.
func (p *Process) Kill() {
	if p.Running() {
		_ = syscall.Kill(-p.PID(), syscall.SIGKILL) // fails only if it has just ended
		<-p.exited
	}
}

// Freeze stalls the program until Thaw.
func (p *Process) Freeze() {
	p.host.lab.t.Helper()
	p.Signal(syscall.SIGSTOP)
}

// Thaw undoes Freeze.
func (p *Process) Thaw() {
	p.host.lab.t.Helper()
	p.Signal(syscall.SIGCONT)
}

// Log returns all that the program has printed.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.logPath) // there is none before the first run
	return string(text)
}

// WaitLog waits for a line of the log that has all the parts, and returns it.
func (p *Process) WaitLog(parts ...string) (found string) {
	p.host.lab.t.Helper()
	p.host.lab.Wait("the log of "+p.name, func() error {
		for line := range strings.Lines(p.Log()) {
			if containsAll(line, parts) {
				found = line
				return nil
			}
		}
		return fmt.Errorf("no line has %q", parts)
	})
	return found
}

func containsAll(text string, parts []string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}

func (p *Process) report() {
	lines, limit := slices.Collect(strings.Lines(p.Log())), p.reportedLines
	if p.cmd != nil && p.cmd.ProcessState.ExitCode() > 0 {
		limit = max(limit, 40)
	}
	if lines = lines[max(0, len(lines)-limit):]; len(lines) > 0 {
		p.host.lab.t.Logf("the log of %s (%v) ends:\n%s", p.name, p.cmd.ProcessState, strings.Join(lines, ""))
	}
}
