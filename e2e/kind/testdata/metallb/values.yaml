# With helm, objects are named and labelled as by MetalLB's chart; without, as by its manifest.
helm: true
# Nothing serves the webhooks, so they are added once the configuration is in.
webhooks: false
class: ""
