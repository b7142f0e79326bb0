package lab

import (
	"os"
	"path/filepath"
)

// TryShell runs a command line as the administrator would type it, with Fairlead on the PATH under its own name and as
// a plugin of kubectl. It returns the standard output. The error quotes all that it printed.
func (l *Lab) TryShell(line string) (string, error) {
	l.t.Helper()
	dir := filepath.Join(l.Dir, "path")
	if os.Mkdir(dir, 0o755) == nil {
		for _, name := range []string{"fairlead", "kubectl-fairlead", "kubectl_complete-fairlead"} {
			l.must(os.Symlink(l.Build.Binary, filepath.Join(dir, name)))
		}
	}
	cmd := l.Command("bash", "-o", "pipefail", "-c", line)
	cmd.Env = append(cmd.Env, "PATH="+dir+string(filepath.ListSeparator)+os.Getenv("PATH"))
	return l.Control.output(cmd, "")
}

// Shell is TryShell for a command line that must succeed.
func (l *Lab) Shell(line string) string {
	l.t.Helper()
	out, err := l.TryShell(line)
	l.must(err)
	return out
}

// StartFairlead starts Fairlead's command line as the administrator, and does not wait for it.
func (l *Lab) StartFairlead(args ...string) *Process {
	l.t.Helper()
	p := l.Control.Process("fairlead "+args[0], append([]string{l.Build.Binary}, args...)...)
	p.Env = []string{"KUBECONFIG=" + l.API.Kubeconfig}
	p.Start()
	return p
}
