package lab

// ProxyMode gives kube-proxy another mode than that of the stack, whose option must come first.
func ProxyMode(mode string) Option { return func(o *options) { o.stack.proxyMode = mode } }
