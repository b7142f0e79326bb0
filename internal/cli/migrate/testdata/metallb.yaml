# A cluster in which a manifest of MetalLB's shape serves one Service. Node elm is not Ready.
{apiVersion: v1, kind: Node, metadata: {name: birch}, status: {conditions: [{type: Ready, status: "True"}]}}
---
{apiVersion: v1, kind: Node, metadata: {name: cedar}, status: {conditions: [{type: Ready, status: "True"}]}}
---
{apiVersion: v1, kind: Node, metadata: {name: elm}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: kube-system, uid: ours}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: controller, namespace: metallb-system, labels: {app: metallb, component: controller}}
spec:
  selector: {matchLabels: {app: metallb, component: controller}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: speaker, namespace: metallb-system, uid: old, labels: {app: metallb, component: speaker}}
spec:
  selector: {matchLabels: {app: metallb, component: speaker}}
  template:
    spec:
      tolerations: [{key: edge, operator: Exists}]
      containers: [{name: speaker, args: [--ignore-exclude-lb]}]
---
apiVersion: v1
kind: Pod
metadata: {name: controller-1, namespace: metallb-system, labels: {app: metallb, component: controller}}
spec: {nodeName: birch}
---
apiVersion: v1
kind: Pod
metadata: {name: speaker-1, namespace: metallb-system, labels: {app: metallb, component: speaker}}
spec: {nodeName: birch, containers: [{ports: [{containerPort: 9120}]}]}
status: {containerStatuses: [{ready: true}]}
---
apiVersion: v1
kind: Pod
metadata: {name: speaker-3, namespace: metallb-system, labels: {app: metallb, component: speaker}}
spec: {nodeName: cedar}
status: {containerStatuses: [{ready: true}]}
---
apiVersion: apps/v1
kind: ControllerRevision
metadata: {name: speaker-1, namespace: metallb-system, labels: {app: metallb, component: speaker}}
---
apiVersion: v1
kind: Pod
metadata: {name: speaker-2, namespace: metallb-system, labels: {app: metallb, component: speaker}}
spec: {nodeName: elm}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "metallb-system:speaker", labels: {app: metallb}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: pod-lister, namespace: metallb-system, labels: {app: metallb}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: metallb-webhook-configuration}
webhooks: [{name: pools.metallb.io}]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: bgppeers.metallb.io}
spec: {conversion: {strategy: Webhook}}
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: ipaddresspools.metallb.io}}
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: l2advertisements.metallb.io}}
---
{apiVersion: v1, kind: Secret, metadata: {name: memberlist, namespace: metallb-system}}
---
apiVersion: v1
kind: Secret
metadata: {name: router-password, namespace: metallb-system, labels: {app: metallb}}
data: {password: aHVudGVyMg==}
---
apiVersion: metallb.io/v1beta1
kind: BGPPeer
metadata: {name: router, namespace: metallb-system}
spec: {myASN: 64500, peerASN: 64500, peerAddress: 192.0.2.1, passwordSecret: {name: router-password}}
---
apiVersion: metallb.io/v1beta1
kind: IPAddressPool
metadata: {name: lan, namespace: metallb-system, uid: pool, resourceVersion: "7"}
spec: {addresses: [192.0.2.240/30]}
status: {assignedIPv4: 1}
---
{apiVersion: metallb.io/v1beta1, kind: L2Advertisement, metadata: {name: lan, namespace: metallb-system}}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec: {type: LoadBalancer}
status: {loadBalancer: {ingress: [{ip: 192.0.2.241}]}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: web, namespace: shop, labels: {kubernetes.io/service-name: web}}
addressType: IPv4
endpoints: [{addresses: [10.244.0.5], nodeName: birch}]
