# The chart values that differ in replace-metallb.yaml.
controller:
  # MetalLB's controller has no leader election, so it must be gone before ours starts. Recreate would say the same,
  # but a server-side apply cannot change a Deployment to it.
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  # k3s-ansible waits for every pod and every ReplicaSet of the controller, so no old one may linger.
  revisionHistoryLimit: 0
  terminationGracePeriodSeconds: 0
