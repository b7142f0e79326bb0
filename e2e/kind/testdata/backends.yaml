apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: web
  namespace: default
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      # On the workers only, so that the control plane is a node without an endpoint.
      terminationGracePeriodSeconds: 0
      containers:
        - name: web
          image: localhost/probe:test
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
