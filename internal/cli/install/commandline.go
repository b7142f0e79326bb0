package install

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// CommandLine is the words that a pod's containers are started with. Its methods read them as MetalLB and Fairlead
// both do: a flag has one dash or two, and its last use wins.
type CommandLine []string

// CommandLineOf joins the commands and arguments of all of a pod's containers. A nil pod has none.
func CommandLineOf(pod *corev1.PodTemplateSpec) CommandLine {
	if pod == nil {
		return nil
	}
	var words CommandLine
	for _, container := range pod.Spec.Containers {
		words = slices.Concat(words, container.Command, container.Args)
	}
	return words
}

// Value returns the value of a flag, which is attached to it or is the next word. It is empty if the flag is absent.
func (c CommandLine) Value(flag string) string {
	i, value, attached := c.last(flag)
	if i >= 0 && !attached && i+1 < len(c) {
		return c[i+1]
	}
	return value
}

// Enabled reports whether a boolean flag is on. Such a flag takes only an attached value.
func (c CommandLine) Enabled(flag string) bool {
	i, value, attached := c.last(flag)
	on, _ := strconv.ParseBool(value)
	return i >= 0 && (on || !attached)
}

func (c CommandLine) last(flag string) (index int, value string, attached bool) {
	for i, word := range slices.Backward(c) {
		if name, value, attached := strings.Cut(word, "="); name == "-"+flag || name == "--"+flag {
			return i, value, attached
		}
	}
	return -1, "", false
}
