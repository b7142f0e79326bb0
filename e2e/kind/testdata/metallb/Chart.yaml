apiVersion: v2
name: metallb
description: Objects of the shape of a MetalLB installation, whose pods do nothing
version: 0.0.1
