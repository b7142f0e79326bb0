package kube

import (
	"net/http"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"
)

// Builtin has typed clients for the built-in kinds that Fairlead uses. client-go's generated ones would link every API
// group into the binary. An empty namespace means all.
type Builtin struct {
	core, discovery, coordination, authentication, authorization apiGroup
}

type apiGroup struct {
	client     *rest.RESTClient
	parameters runtime.ParameterCodec
}

func newBuiltin(cfg *rest.Config, web *http.Client) (*Builtin, error) {
	b, scheme := &Builtin{}, runtime.NewScheme()
	for _, each := range []struct {
		group    *apiGroup
		version  schema.GroupVersion
		register func(*runtime.Scheme) error
	}{
		{&b.core, corev1.SchemeGroupVersion, corev1.AddToScheme},
		{&b.discovery, discoveryv1.SchemeGroupVersion, discoveryv1.AddToScheme},
		{&b.coordination, coordinationv1.SchemeGroupVersion, coordinationv1.AddToScheme},
		{&b.authentication, authenticationv1.SchemeGroupVersion, authenticationv1.AddToScheme},
		{&b.authorization, authorizationv1.SchemeGroupVersion, authorizationv1.AddToScheme},
	} {
		if err := each.register(scheme); err != nil {
			return nil, err
		}
		settings := rest.CopyConfig(cfg)
		settings.GroupVersion, settings.APIPath = &each.version, "/apis"
		if each.version.Group == "" {
			settings.APIPath = "/api"
		}
		settings.ContentType = runtime.ContentTypeProtobuf
		settings.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
		settings.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
		client, err := rest.RESTClientForConfigAndClient(settings, web)
		if err != nil {
			return nil, err
		}
		*each.group = apiGroup{client, runtime.NewParameterCodec(scheme)}
	}
	return b, nil
}

// objectPointer and listPointer let the functions below allocate what they are given a pointer type of.
type (
	objectPointer[T any] interface {
		*T
		runtime.Object
		metav1.Object
	}
	listPointer[T any] interface {
		*T
		runtime.Object
	}
)

func typed[O any, P objectPointer[O]](g apiGroup, resource, namespace string) *gentype.Client[P] {
	return gentype.NewClient(resource, g.client, g.parameters, namespace, func() P { return new(O) })
}

func listable[O, L any, P objectPointer[O], Q listPointer[L]](
	g apiGroup, resource, namespace string,
) *gentype.ClientWithList[P, Q] {
	return gentype.NewClientWithList(resource, g.client, g.parameters, namespace,
		func() P { return new(O) }, func() Q { return new(L) })
}

// Services returns the client for that kind.
func (b *Builtin) Services(namespace string) *gentype.ClientWithList[*corev1.Service, *corev1.ServiceList] {
	return listable[corev1.Service, corev1.ServiceList](b.core, "services", namespace)
}

// ConfigMaps returns the client for that kind.
func (b *Builtin) ConfigMaps(namespace string) *gentype.ClientWithList[*corev1.ConfigMap, *corev1.ConfigMapList] {
	return listable[corev1.ConfigMap, corev1.ConfigMapList](b.core, "configmaps", namespace)
}

// Secrets returns the client for that kind.
func (b *Builtin) Secrets(namespace string) *gentype.ClientWithList[*corev1.Secret, *corev1.SecretList] {
	return listable[corev1.Secret, corev1.SecretList](b.core, "secrets", namespace)
}

// Pods returns the client for that kind.
func (b *Builtin) Pods(namespace string) *gentype.ClientWithList[*corev1.Pod, *corev1.PodList] {
	return listable[corev1.Pod, corev1.PodList](b.core, "pods", namespace)
}

// ServiceAccounts returns the client for that kind.
func (b *Builtin) ServiceAccounts(namespace string) *gentype.Client[*corev1.ServiceAccount] {
	return typed[corev1.ServiceAccount](b.core, "serviceaccounts", namespace)
}

// Events returns the client for that kind.
func (b *Builtin) Events(namespace string) *gentype.Client[*corev1.Event] {
	return typed[corev1.Event](b.core, "events", namespace)
}

// Namespaces returns the client for that kind.
func (b *Builtin) Namespaces() *gentype.ClientWithList[*corev1.Namespace, *corev1.NamespaceList] {
	return listable[corev1.Namespace, corev1.NamespaceList](b.core, "namespaces", "")
}

// Nodes returns the client for that kind.
func (b *Builtin) Nodes() *gentype.ClientWithList[*corev1.Node, *corev1.NodeList] {
	return listable[corev1.Node, corev1.NodeList](b.core, "nodes", "")
}

// EndpointSlices returns the client for that kind.
func (b *Builtin) EndpointSlices(
	namespace string,
) *gentype.ClientWithList[*discoveryv1.EndpointSlice, *discoveryv1.EndpointSliceList] {
	return listable[discoveryv1.EndpointSlice, discoveryv1.EndpointSliceList](b.discovery, "endpointslices", namespace)
}

// Leases returns the client for that kind.
func (b *Builtin) Leases(namespace string) *gentype.ClientWithList[*coordinationv1.Lease, *coordinationv1.LeaseList] {
	return listable[coordinationv1.Lease, coordinationv1.LeaseList](b.coordination, "leases", namespace)
}

// SubjectAccessReviews returns the client for that kind.
func (b *Builtin) SubjectAccessReviews() *gentype.Client[*authorizationv1.SubjectAccessReview] {
	return typed[authorizationv1.SubjectAccessReview](b.authorization, "subjectaccessreviews", "")
}

// TokenReviews returns the client for that kind.
func (b *Builtin) TokenReviews() *gentype.Client[*authenticationv1.TokenReview] {
	return typed[authenticationv1.TokenReview](b.authentication, "tokenreviews", "")
}
