package mirror

import (
	"context"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
	"github.com/fairlead-lb/fairlead/api/metallb/v1beta2"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/config/document"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// legacyPoll is how often the controller looks for AddressPools. Most clusters lack the CRD, so there is no watching.
const legacyPoll = 30 * time.Second

var (
	crds = schema.GroupVersionResource{
		Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions",
	}
	// ConfigResources has the resource of each kind of configuration that has a status.
	ConfigResources = map[config.Kind]schema.GroupVersionResource{
		config.KindPool:             v1beta1.GroupVersion.WithResource("ipaddresspools"),
		config.KindL2Advertisement:  v1beta1.GroupVersion.WithResource("l2advertisements"),
		config.KindBGPAdvertisement: v1beta1.GroupVersion.WithResource("bgpadvertisements"),
		config.KindPeer:             v1beta2.GroupVersion.WithResource("bgppeers"),
		config.KindBFDProfile:       v1beta1.GroupVersion.WithResource("bfdprofiles"),
		config.KindCommunity:        v1beta1.GroupVersion.WithResource("communities"),
	}
)

// configMirror is the part of a Mirror that holds the configuration.
type configMirror struct {
	objects    map[config.Kind]map[view.Key]*configObject
	configMaps map[view.Key]*configMap
	passwords  map[view.Key]*config.Password
	// installs are those of SetInstalls.
	installs []string
}

type configObject struct {
	ref    corev1.ObjectReference
	node   *document.Node // without what changes when only the status does
	status ConfigStatus
	// created is by the API server's clock.
	created time.Time
}

type configMap struct {
	ref corev1.ObjectReference
	config.ConfigMap
}

func (m *Mirror) watchConfig() {
	c := m.client
	namespace := c.Namespace
	m.objects = map[config.Kind]map[view.Key]*configObject{}
	if m.forController {
		// An object in the wrong namespace is a common mistake, and must be told so.
		namespace = metav1.NamespaceAll
		m.pollLegacyPools()
	}
	for kind, resource := range ConfigResources {
		objects := addStore(m, custom(c, resource, namespace), viewConfigObject, m.configObjectChanged)
		objects.keep = (&crdWatch{client: c, resource: resource}).wentWithCRD
		m.objects[kind] = objects.items
	}
	m.configMaps = addStore(m, sourceOf("configmaps", "", c.Builtin.ConfigMaps(c.Namespace)), viewConfigMap,
		func(key view.Key, _, _ *configMap) { m.touchConfig(key.Name != config.MemoryName) }).items
	m.passwords = addStore(m, sourceOf("secrets", "", c.Builtin.Secrets(c.Namespace)),
		func(secret *corev1.Secret) *config.Password {
			if password, found := secret.Data[corev1.BasicAuthPasswordKey]; found {
				return new(config.Password(password))
			}
			return nil
		},
		func(view.Key, *config.Password, *config.Password) { m.touchConfig(true) }).items
}

func (m *Mirror) configObjectChanged(key view.Key, old, now *configObject) {
	otherInstall := key.Namespace != m.client.Namespace && old.inUse() != now.inUse()
	m.touchConfig(old == nil || now == nil || !reflect.DeepEqual(old.node, now.node) || otherInstall)
}

func (m *Mirror) touchConfig(reload bool) {
	m.dirty.config = m.dirty.config || reload
	m.dirty.configStatus = true
	m.signal()
}

func (m *Mirror) pollLegacyPools() {
	const resource = "addresspools"
	from := source{resource: resource + "." + v1beta1.GroupVersion.Group}
	from.list = func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		for _, version := range []string{"v1beta1", "v1alpha1"} {
			pools := schema.GroupVersion{Group: v1beta1.GroupVersion.Group, Version: version}.WithResource(resource)
			list, err := m.client.Dynamic.Resource(pools).List(ctx, opts)
			// A version that needs MetalLB's conversion webhook fails with 500 once that has gone.
			if !apierrors.IsNotFound(err) && !apierrors.IsInternalError(err) {
				return list, err
			}
		}
		return &unstructured.UnstructuredList{}, nil
	}
	pools := newStore(m, from, viewConfigObject, m.configObjectChanged)
	m.objects[config.KindLegacyPool] = pools.items
	m.tasks = append(m.tasks, func(ctx context.Context) {
		for wait := time.Duration(0); kube.Sleep(ctx, wait); {
			wait = legacyPoll
			if pools.refresh(ctx) != nil {
				wait = outageRetry
			}
		}
	})
}

func viewConfigObject(raw *unstructured.Unstructured) *configObject {
	object := &configObject{
		ref: corev1.ObjectReference{
			APIVersion: raw.GetAPIVersion(), Kind: raw.GetKind(),
			Namespace: raw.GetNamespace(), Name: raw.GetName(), UID: raw.GetUID(),
		},
		status: readConfigStatus(raw), created: raw.GetCreationTimestamp().Time,
	}
	delete(raw.Object, "status")
	raw.SetManagedFields(nil)
	raw.SetResourceVersion("")
	object.node = document.FromValue(raw.Object)
	return object
}

func viewConfigMap(raw *corev1.ConfigMap) *configMap {
	_, labelled := raw.Labels[v1alpha1.ConfigLabel]
	if _, maybeLegacy := raw.Data["config"]; !labelled && !maybeLegacy && raw.Name != config.MemoryName {
		return nil
	}
	return &configMap{
		ref: corev1.ObjectReference{
			APIVersion: "v1", Kind: "ConfigMap", Namespace: raw.Namespace, Name: raw.Name, UID: raw.UID,
		},
		ConfigMap: config.ConfigMap{Namespace: raw.Namespace, Name: raw.Name, Labelled: labelled, Data: raw.Data},
	}
}
