package lab

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Command prepares a program that finds the lab's cluster as its administrator. It must be started on a host.
func (l *Lab) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+l.API.Kubeconfig,
		"KUBECACHEDIR="+filepath.Join(l.Dir, "kubectl"), "KUBERC=off")
	return cmd
}

// TryKubectl runs kubectl as the administrator, and returns its standard output. The error quotes all that it printed.
func (l *Lab) TryKubectl(stdin string, args ...string) (string, error) {
	return l.Control.output(l.Command("kubectl", args...), stdin)
}

// Kubectl is TryKubectl for a command that needs no input and must succeed.
func (l *Lab) Kubectl(args ...string) string {
	l.t.Helper()
	out, err := l.TryKubectl("", args...)
	l.must(err)
	return out
}

// Apply runs kubectl apply, once. Objects that name no namespace go into Fairlead's.
func (l *Lab) Apply(documents string) {
	l.t.Helper()
	_, err := l.TryKubectl(documents, "--context", installContext, "apply", "-f", "-")
	l.must(err)
}

// Delete undoes Apply.
func (l *Lab) Delete(documents string) {
	l.t.Helper()
	_, err := l.TryKubectl(documents, "--context", installContext, "delete", "--wait=false", "-f", "-")
	l.must(err)
}

// TryFairlead runs Fairlead's command line as TryKubectl runs kubectl.
func (l *Lab) TryFairlead(stdin string, args ...string) (string, error) {
	return l.Control.output(l.Command(l.Build.Binary, args...), stdin)
}

// Fairlead is TryFairlead for a command that needs no input and must succeed.
func (l *Lab) Fairlead(args ...string) string {
	l.t.Helper()
	out, err := l.TryFairlead("", args...)
	l.must(err)
	return out
}

// List returns the objects of a resource in all namespaces, decoded as O. The label selector may be empty.
func List[O any](l *Lab, resource schema.GroupVersionResource, selector string) ([]O, error) {
	list, err := l.Dynamic.Resource(resource).List(context.Background(), metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	objects := make([]O, len(list.Items))
	for i, item := range list.Items {
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &objects[i]); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// Events returns the Events about the objects of a kind and name, in any namespace.
func (l *Lab) Events(kind, name string) []corev1.Event {
	l.t.Helper()
	list, err := l.Kube.CoreV1().Events("").List(context.Background(),
		metav1.ListOptions{FieldSelector: "involvedObject.kind=" + kind + ",involvedObject.name=" + name})
	l.must(err)
	return list.Items
}

// WaitEvent waits for an Event about an object whose reason and message have all the parts between them.
func (l *Lab) WaitEvent(kind, name string, parts ...string) (found corev1.Event) {
	l.t.Helper()
	l.Wait(fmt.Sprintf("an Event on %s %s with %q", kind, name, parts), func() error {
		var seen []string
		for _, found = range l.Events(kind, name) {
			text := found.Reason + ": " + found.Message
			if containsAll(text, parts) {
				return nil
			}
			seen = append(seen, text)
		}
		return fmt.Errorf("it has these:\n%s", strings.Join(seen, "\n"))
	})
	return found
}
