package kube

import (
	"context"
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
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

// Builtin reaches the kinds of Kubernetes's own that Fairlead uses. Any of client-go's typed clients, or its leader
// election, would link every API group into the binary, and so add 16 MB to it and to each role's resident memory.
type Builtin struct {
	core, discovery, coordination, authentication, authorization *rest.RESTClient
}

func newBuiltin(cfg *rest.Config, web *http.Client) (*Builtin, error) {
	b, scheme := &Builtin{}, runtime.NewScheme()
	for _, group := range []struct {
		client   **rest.RESTClient
		version  schema.GroupVersion
		register func(*runtime.Scheme) error
	}{
		{&b.core, corev1.SchemeGroupVersion, corev1.AddToScheme},
		{&b.discovery, discoveryv1.SchemeGroupVersion, discoveryv1.AddToScheme},
		{&b.coordination, coordinationv1.SchemeGroupVersion, coordinationv1.AddToScheme},
		{&b.authentication, authenticationv1.SchemeGroupVersion, authenticationv1.AddToScheme},
		{&b.authorization, authorizationv1.SchemeGroupVersion, authorizationv1.AddToScheme},
	} {
		err := group.register(scheme)
		if err != nil {
			return nil, err
		}
		settings := rest.CopyConfig(cfg)
		settings.GroupVersion, settings.APIPath = &group.version, "/apis"
		settings.ContentType, settings.AcceptContentTypes = runtime.ContentTypeProtobuf, runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON
		settings.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
		if group.version.Group == "" {
			settings.APIPath = "/api"
		}
		if *group.client, err = rest.RESTClientForConfigAndClient(settings, web); err != nil {
			return nil, err
		}
	}
	return b, nil
}

// Services are those of a namespace, or of all if that is empty. So it is with the other kinds.
func (b *Builtin) Services(namespace string) Resource[corev1.Service, corev1.ServiceList] {
	return Resource[corev1.Service, corev1.ServiceList]{b.core, "services", namespace}
}

// ConfigMaps reaches that kind.
func (b *Builtin) ConfigMaps(namespace string) Resource[corev1.ConfigMap, corev1.ConfigMapList] {
	return Resource[corev1.ConfigMap, corev1.ConfigMapList]{b.core, "configmaps", namespace}
}

// Pods reaches that kind.
func (b *Builtin) Pods(namespace string) Resource[corev1.Pod, corev1.PodList] {
	return Resource[corev1.Pod, corev1.PodList]{b.core, "pods", namespace}
}

// ServiceAccounts reaches that kind.
func (b *Builtin) ServiceAccounts(namespace string) Resource[corev1.ServiceAccount, corev1.ServiceAccountList] {
	return Resource[corev1.ServiceAccount, corev1.ServiceAccountList]{b.core, "serviceaccounts", namespace}
}

// Namespaces reaches that kind.
func (b *Builtin) Namespaces() Resource[corev1.Namespace, corev1.NamespaceList] {
	return Resource[corev1.Namespace, corev1.NamespaceList]{b.core, "namespaces", ""}
}

// Nodes reaches that kind.
func (b *Builtin) Nodes() Resource[corev1.Node, corev1.NodeList] {
	return Resource[corev1.Node, corev1.NodeList]{b.core, "nodes", ""}
}

// SubjectAccessReviews can only be created.
func (b *Builtin) SubjectAccessReviews() Resource[authorizationv1.SubjectAccessReview, struct{}] {
	return Resource[authorizationv1.SubjectAccessReview, struct{}]{b.authorization, "subjectaccessreviews", ""}
}

func (b *Builtin) tokenReviews() Resource[authenticationv1.TokenReview, struct{}] {
	return Resource[authenticationv1.TokenReview, struct{}]{b.authentication, "tokenreviews", ""}
}

// Secrets reaches that kind.
func (b *Builtin) Secrets(namespace string) Resource[corev1.Secret, corev1.SecretList] {
	return Resource[corev1.Secret, corev1.SecretList]{b.core, "secrets", namespace}
}

// Events reaches that kind.
func (b *Builtin) Events(namespace string) Resource[corev1.Event, corev1.EventList] {
	return Resource[corev1.Event, corev1.EventList]{b.core, "events", namespace}
}

// EndpointSlices reaches that kind.
func (b *Builtin) EndpointSlices(namespace string) Resource[discoveryv1.EndpointSlice, discoveryv1.EndpointSliceList] {
	return Resource[discoveryv1.EndpointSlice, discoveryv1.EndpointSliceList]{b.discovery, "endpointslices", namespace}
}

// Leases reaches that kind.
func (b *Builtin) Leases(namespace string) Resource[coordinationv1.Lease, coordinationv1.LeaseList] {
	return Resource[coordinationv1.Lease, coordinationv1.LeaseList]{b.coordination, "leases", namespace}
}

// Resource is a client for objects O and their list L. Its methods are like those of client-go's typed clients.
type Resource[O, L any] struct {
	client          *rest.RESTClient
	name, namespace string
}

func (r Resource[O, L]) request(verb string, options runtime.Object) *rest.Request {
	return r.client.Verb(verb).NamespaceIfScoped(r.namespace, r.namespace != "").Resource(r.name).
		SpecificallyVersionedParams(options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

// answer sends a request. After an error it returns an empty object.
func answer[T any](ctx context.Context, request *rest.Request) (*T, error) {
	object := new(T)
	return object, request.Do(ctx).Into(any(object).(runtime.Object))
}

// Get reads one object.
func (r Resource[O, L]) Get(ctx context.Context, name string, options metav1.GetOptions) (*O, error) {
	return answer[O](ctx, r.request(http.MethodGet, &options).Name(name))
}

// List reads many.
func (r Resource[O, L]) List(ctx context.Context, options metav1.ListOptions) (*L, error) {
	return answer[L](ctx, r.request(http.MethodGet, &options))
}

// Watch follows changes.
func (r Resource[O, L]) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.Watch = true
	return r.request(http.MethodGet, &options).Watch(ctx)
}

// Create makes an object.
func (r Resource[O, L]) Create(ctx context.Context, object *O, options metav1.CreateOptions) (*O, error) {
	return answer[O](ctx, r.request(http.MethodPost, &options).Body(object))
}

func (r Resource[O, L]) update(ctx context.Context, name string, object *O) (*O, error) {
	return answer[O](ctx, r.request(http.MethodPut, &metav1.UpdateOptions{}).Name(name).Body(object))
}

// Patch changes an object.
func (r Resource[O, L]) Patch(ctx context.Context, name string, kind types.PatchType, patch []byte, options metav1.PatchOptions,
	subresources ...string,
) (*O, error) {
	request := r.request(http.MethodPatch, &options).SetHeader("Content-Type", string(kind))
	return answer[O](ctx, request.Name(name).SubResource(subresources...).Body(patch))
}
