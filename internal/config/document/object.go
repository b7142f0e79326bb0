package document

// LastApplied is the annotation in which kubectl apply keeps what it was given.
const LastApplied = "kubectl.kubernetes.io/last-applied-configuration"

// Object is the outline of a Kubernetes object. It spells out the metadata, so that a spec indented under it is
// noticed: an advertisement that lost its spec would cover everything.
type Object[Spec any] struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name                       string            `json:"name"`
		Namespace                  string            `json:"namespace"`
		Labels                     map[string]string `json:"labels"`
		Annotations                map[string]string `json:"annotations"`
		GenerateName               *Node             `json:"generateName"`
		SelfLink                   *Node             `json:"selfLink"`
		UID                        *Node             `json:"uid"`
		ResourceVersion            *Node             `json:"resourceVersion"`
		Generation                 *Node             `json:"generation"`
		CreationTimestamp          *Node             `json:"creationTimestamp"`
		DeletionTimestamp          *Node             `json:"deletionTimestamp"`
		DeletionGracePeriodSeconds *Node             `json:"deletionGracePeriodSeconds"`
		OwnerReferences            *Node             `json:"ownerReferences"`
		Finalizers                 *Node             `json:"finalizers"`
		ManagedFields              *Node             `json:"managedFields"`
	} `json:"metadata"`
	Spec   Spec  `json:"spec"`
	Status *Node `json:"status"`
}
