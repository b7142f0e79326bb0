package lab

import (
	"context"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// KubeconfigOf writes a kubeconfig for a ServiceAccount of Fairlead's namespace, and returns its path. Its token
// belongs to no pod.
func (l *Lab) KubeconfigOf(account string) string {
	l.t.Helper()
	return l.kubeconfigOf(account, nil)
}

// NewKubeconfig writes a kubeconfig for the role, and returns its path. A speaker's token is bound to a pod on its
// node, as a kubelet's would be, so the admission policy applies. That pod has no labels, and has ended.
func (r *Role) NewKubeconfig() string {
	l := r.host.lab
	l.t.Helper()
	if r.account != "speaker" {
		return l.KubeconfigOf(r.account)
	}
	pods := l.Kube.CoreV1().Pods(l.Namespace)
	pod, err := pods.Create(context.Background(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("token-of-%s-%d", r.host.Name, l.nextSerial())},
		Spec: corev1.PodSpec{
			NodeName: r.host.Name, ServiceAccountName: r.account,
			Containers: []corev1.Container{{Name: "none", Image: "none"}},
		},
	}, metav1.CreateOptions{})
	l.must(err)
	pod.Status.Phase = corev1.PodSucceeded
	_, err = pods.UpdateStatus(context.Background(), pod, metav1.UpdateOptions{})
	l.must(err)
	boundTo := &authenticationv1.BoundObjectReference{Kind: "Pod", APIVersion: "v1", Name: pod.Name}
	return l.kubeconfigOf(r.account, boundTo)
}

func (l *Lab) kubeconfigOf(account string, boundTo *authenticationv1.BoundObjectReference) string {
	l.t.Helper()
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		ExpirationSeconds: new(int64(tokenLifetime.Seconds())), BoundObjectRef: boundTo,
	}}
	token, err := l.Kube.CoreV1().ServiceAccounts(l.Namespace).CreateToken(context.Background(), account, request,
		metav1.CreateOptions{})
	l.must(err)
	return l.API.writeKubeconfig(account, token.Status.Token)
}
