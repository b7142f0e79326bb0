apiVersion: metallb.io/v1beta1
kind: IPAddressPool
metadata:
  name: public
  namespace: metallb-system
spec:
  addresses:
  - 198.51.100.0/24
  autoAssign: false
  avoidBuggyIPs: true
---
apiVersion: metallb.io/v1beta1
kind: BGPAdvertisement
metadata:
  name: public
  namespace: metallb-system
spec:
  communities:
  - stay
  - "64601:7"
  ipAddressPools:
  - public
  localPref: 100
---
apiVersion: metallb.io/v1beta1
kind: BGPAdvertisement
metadata:
  name: public-2
  namespace: metallb-system
spec:
  aggregationLength: 24
  aggregationLengthV6: 64
  ipAddressPools:
  - public
---
apiVersion: metallb.io/v1beta1
kind: IPAddressPool
metadata:
  name: office-lan
  namespace: metallb-system
spec:
  addresses:
  - 10.77.0.200-10.77.0.209
  - fd77::100/124
---
apiVersion: metallb.io/v1beta1
kind: L2Advertisement
metadata:
  name: office-lan
  namespace: metallb-system
spec:
  ipAddressPools:
  - office-lan
---
apiVersion: metallb.io/v1beta1
kind: BFDProfile
metadata:
  name: quick
  namespace: metallb-system
spec:
  detectMultiplier: 4
  echoInterval: 60
  echoMode: false
  minimumTtl: 250
  passiveMode: true
  receiveInterval: 100
  transmitInterval: 200
---
apiVersion: metallb.io/v1beta2
kind: BGPPeer
metadata:
  name: peer-10-77-0-1
  namespace: metallb-system
spec:
  bfdProfile: quick
  ebgpMultiHop: true
  holdTime: 120s
  keepaliveTime: 40s
  myASN: 4200000001
  nodeSelectors:
  - matchExpressions:
    - key: zone
      operator: NotIn
      values:
      - a
      - "2"
    matchLabels:
      edge: "yes"
      rack: "1"
  password: "0123"
  peerASN: 64600
  peerAddress: 10.77.0.1
  peerPort: 1179
  routerID: 10.77.0.11
  sourceAddress: 10.77.0.11
---
apiVersion: metallb.io/v1beta2
kind: BGPPeer
metadata:
  name: peer-10-77-0-1-2
  namespace: metallb-system
spec:
  myASN: 64601
  peerASN: 64600
  peerAddress: 10.77.0.1
---
apiVersion: metallb.io/v1beta2
kind: BGPPeer
metadata:
  name: peer-fd77-1
  namespace: metallb-system
spec:
  myASN: 64601
  peerASN: 64600
  peerAddress: fd77::1
---
apiVersion: metallb.io/v1beta1
kind: Community
metadata:
  name: communities
  namespace: metallb-system
spec:
  communities:
  - name: stay
    value: 65535:65281
---
apiVersion: metallb.io/v1beta1
kind: IPAddressPool
metadata:
  annotations:
    note: kept
  labels:
    team: shop
  name: middle
  namespace: metallb-system
spec:
  addresses:
  - 203.0.113.0/28
  autoAssign: false
  avoidBuggyIPs: true
---
apiVersion: metallb.io/v1beta1
kind: BGPAdvertisement
metadata:
  name: middle
  namespace: metallb-system
spec:
  aggregationLength: 28
  aggregationLengthV6: 128
  communities:
  - "64601:8"
  ipAddressPools:
  - middle
  localPref: 5
