# Fairlead with tokens that a test controls: each role reads its own from a Secret, which at first holds a bad one.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../../../manifests
generatorOptions:
  disableNameSuffixHash: true
secretGenerator:
  - name: tokens
    namespace: metallb-system
    literals: [controller=expired, speaker=expired]
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: controller, namespace: metallb-system}
      spec:
        template:
          spec:
            containers:
              - name: controller
                volumeMounts: [{name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}]
            volumes:
              - name: token
                projected:
                  sources:
                    - secret: {name: tokens, items: [{key: controller, path: token}]}
                    - configMap: {name: kube-root-ca.crt}
  - patch: |
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: speaker, namespace: metallb-system}
      spec:
        template:
          spec:
            containers:
              - name: speaker
                volumeMounts: [{name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}]
            volumes:
              - name: token
                projected:
                  sources:
                    - secret: {name: tokens, items: [{key: speaker, path: token}]}
                    - configMap: {name: kube-root-ca.crt}
