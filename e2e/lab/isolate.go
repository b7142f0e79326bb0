package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

// checkoutVariable carries the checkout's path into the isolated process, and so also marks that process.
const checkoutVariable = "FAIRLEAD_LAB_CHECKOUT"

// Isolate must be called before New, while the program has done nothing that it would mind doing twice. It builds
// Fairlead, gets the lab's programs and the others named (see hack/tools), and runs this program again in network,
// mount and PID namespaces of its own: there is no route out, and the kernel ends every process when that one ends.
// It returns only in the second run.
func Isolate(tools ...string) {
	var err error
	if os.Getenv(checkoutVariable) != "" && os.Getpid() == 1 {
		if err = mountPrivately(); err == nil {
			return
		}
	} else {
		err = runIsolated(tools)
	}
	var exit *exec.ExitError
	switch {
	case err == nil:
		os.Exit(0)
	case errors.As(err, &exit) && exit.Exited():
		os.Exit(exit.ExitCode())
	}
	fmt.Fprintln(os.Stderr, "lab:", err)
	os.Exit(1)
}

// Path returns the absolute path of a file of the checkout.
func Path(relative string) string {
	return filepath.Join(os.Getenv(checkoutVariable), relative)
}

func runIsolated(tools []string) error {
	env, err := prepare(tools)
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = env, os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID,
		Pdeathsig:  syscall.SIGKILL,
	}
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	// Pdeathsig fires when the starting thread ends, not the process.
	runtime.LockOSThread()
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("cannot create namespaces: %w; %s", err, privilegeAdvice)
	}
	// go test asks for stack traces with SIGQUIT, and the interesting ones are in the second run.
	quit := make(chan os.Signal, 1)
	signal.Notify(quit, syscall.SIGQUIT)
	go func() { _ = cmd.Process.Signal(<-quit) }()
	return cmd.Wait()
}

const privilegeAdvice = "run as root (in a container: a privileged one), or allow unprivileged user namespaces " +
	"(sysctls user.max_user_namespaces and, on Ubuntu, kernel.apparmor_restrict_unprivileged_userns)"

// prepare does all that may need the network, and returns the isolated process's environment.
func prepare(tools []string) ([]string, error) {
	goMod, err := outputIn("", "go", "env", "GOMOD")
	if err != nil {
		return nil, err
	}
	if filepath.Base(goMod) != "go.mod" {
		return nil, errors.New("run this inside Fairlead's checkout")
	}
	checkout := filepath.Dir(goMod)
	if revision := os.Getenv(againstVariable); revision != "" {
		tools = append(tools, RevisionTool(revision))
	}
	toolFolder, err := outputIn(checkout, "hack/tools", append([]string{"lab"}, tools...)...)
	if err != nil {
		return nil, err
	}
	if _, err := outputIn(checkout, "go", "build", "-ldflags=-s -w", "-o", builtBinary, "./cmd/fairlead"); err != nil {
		return nil, err
	}
	var env []string
	for _, entry := range os.Environ() {
		// A proxy is out of reach from the lab, and nothing in it may find the user's own cluster. The collector's
		// settings are for the compiler: the roles run with their defaults.
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		if !strings.HasSuffix(name, "_PROXY") && !strings.HasPrefix(name, "KUBE") && name != "GOGC" &&
			name != "GOMEMLIMIT" {
			env = append(env, entry)
		}
	}
	return append(env, checkoutVariable+"="+checkout, "PATH="+toolFolder+":"+os.Getenv("PATH")+":/usr/sbin:/sbin"), nil
}

func outputIn(folder, program string, args ...string) (string, error) {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stderr = folder, os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", cmd, err)
	}
	return strings.TrimSpace(string(out)), nil
}

// scratch is in memory and in the private mount namespace, so no file of a lab outlives it either.
const scratch = "/run"

func mountPrivately() error {
	err := syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, "")
	if err == nil {
		err = errors.Join(
			syscall.Mount("proc", "/proc", "proc", syscall.MS_NOSUID|syscall.MS_NODEV|syscall.MS_NOEXEC, ""),
			syscall.Mount("tmpfs", scratch, "tmpfs", 0, "mode=0755"))
	}
	if err != nil {
		return fmt.Errorf("cannot mount /proc and %s privately: %w; %s", scratch, err, privilegeAdvice)
	}
	return nil
}
