package diagnose

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	controllerLabels = install.Selector + ",component=controller"
	speakerLabels    = install.Selector + ",component=speaker"
	// firstAnswer is how long a server gets to show that it is there at all.
	firstAnswer = 10 * time.Second
)

var (
	deployments = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}
	daemonSets  = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "daemonsets"}
)

// workload is a Deployment or a DaemonSet. This package spells out the few fields that it reads of such kinds, because
// each API group that the binary links costs every role memory.
type workload struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Replicas       *int32                 `json:"replicas"`
		Template       corev1.PodTemplateSpec `json:"template"`
		Paused         bool                   `json:"paused"`
		UpdateStrategy struct {
			Type string `json:"type"`
		} `json:"updateStrategy"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration int64 `json:"observedGeneration"`
		// These two are a Deployment's, and the rest a DaemonSet's.
		Replicas               int32 `json:"replicas"`
		UpdatedReplicas        int32 `json:"updatedReplicas"`
		DesiredNumberScheduled int32 `json:"desiredNumberScheduled"`
		UpdatedNumberScheduled int32 `json:"updatedNumberScheduled"`
		NumberAvailable        int32 `json:"numberAvailable"`
	} `json:"status"`
}

// replicas is how many pods a Deployment asks for.
func (w *workload) replicas() int32 { return ptr.Deref(w.Spec.Replicas, 1) }

// ErrSeveralInstalls means that the user must say which install is meant.
var ErrSeveralInstalls = errors.New("there is more than one install")

// installation is where Fairlead runs, and as what. Roles that run as plain processes have no workloads.
type installation struct {
	Namespace  string
	deployment *workload
	daemonSet  *workload
	// installs are the namespaces of all installs.
	installs []string
	// leaders are the namespaces with a controller's Lease. They are looked for only if there is no workload.
	leaders []string
	// workloadsUnread says why the workloads are not known.
	workloadsUnread error
}

func findInstall(ctx context.Context, api *kube.Inspector, target Target) (installation, error) {
	ctx, cancel := context.WithTimeout(ctx, firstAnswer)
	defer cancel()
	found := installation{Namespace: target.Namespace}
	controllers, err := list[workload](ctx, api, deployments, metav1.NamespaceAll, controllerLabels)
	if err := unreachable(err); err != nil {
		return found, err
	}
	speakers, speakersErr := list[workload](ctx, api, daemonSets, metav1.NamespaceAll, speakerLabels)
	if len(controllers)+len(speakers) == 0 {
		found.leaders = leaderNamespaces(ctx, api)
	}
	found.installs = found.namespacesOf(slices.Concat(controllers, speakers))
	switch {
	case found.Namespace != "":
	case slices.Contains(found.installs, target.Hint):
		found.Namespace = target.Hint
	case len(found.installs) > 1:
		return found, fmt.Errorf("%w, in namespaces %s: choose one with --fairlead-namespace",
			ErrSeveralInstalls, strings.Join(found.installs, " and "))
	case len(found.installs) == 1:
		found.Namespace = found.installs[0]
	default:
		found.Namespace = config.DefaultNamespace
	}
	found.setWorkloads(controllers, speakers, errors.Join(err, speakersErr))
	return found, nil
}

func (in *installation) namespacesOf(workloads []workload) []string {
	namespaces := slices.Clone(in.leaders)
	for _, w := range workloads {
		namespaces = append(namespaces, w.Namespace)
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces)
}

// setWorkloads picks this install's own from the workloads of all.
func (in *installation) setWorkloads(controllers, speakers []workload, unread error) {
	own := func(all []workload) *workload {
		if i := slices.IndexFunc(all, func(w workload) bool { return w.Namespace == in.Namespace }); i >= 0 {
			return &all[i]
		}
		return nil
	}
	in.deployment, in.daemonSet, in.workloadsUnread = own(controllers), own(speakers), unread
	in.installs = in.namespacesOf(slices.Concat(controllers, speakers))
}

// leaderNamespaces finds controllers that have no Deployment. A user who may not look gets the default namespace.
func leaderNamespaces(ctx context.Context, api *kube.Inspector) []string {
	leases, err := api.Dynamic().Resource(coordinationv1.SchemeGroupVersion.WithResource("leases")).
		List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + kube.LeaderLease})
	if err != nil {
		return nil
	}
	var namespaces []string
	for _, lease := range leases.Items {
		namespaces = append(namespaces, lease.GetNamespace())
	}
	return namespaces
}

func answered(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, &status)
}

// refusedByAdmission tells a write that the API server turns down from one that this user may not try.
func refusedByAdmission(err error) bool {
	return answered(err) && (!apierrors.IsForbidden(err) || !deniedByAuthorizer.MatchString(err.Error()))
}

var deniedByAuthorizer = regexp.MustCompile(`cannot \w+ resource`)

func (in *installation) controllerPod() *corev1.PodTemplateSpec {
	if in.deployment == nil {
		return nil
	}
	return &in.deployment.Spec.Template
}

func (in *installation) speakerPod() *corev1.PodTemplateSpec {
	if in.daemonSet == nil {
		return nil
	}
	return &in.daemonSet.Spec.Template
}

func classOf(pod *corev1.PodTemplateSpec) view.Class {
	flags := install.CommandLineOf(pod)
	return view.Class{Name: flags.Value("lb-class"), Default: flags.Enabled("default-lb")}
}

// roleContainer finds a role's container among any sidecars, or else returns the first.
func roleContainer(pod *corev1.PodTemplateSpec, role string) corev1.Container {
	i := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == role })
	return pod.Spec.Containers[max(0, i)]
}

// kubectl is a command about an object of the install.
func (in *installation) kubectl(format string, args ...any) string {
	return "kubectl -n " + in.Namespace + " " + fmt.Sprintf(format, args...)
}

// manifests is the command that prints this install's manifest.
func (in *installation) manifests() string {
	if in.Namespace == config.DefaultNamespace {
		return "fairlead manifests"
	}
	return "fairlead manifests --namespace " + in.Namespace
}
