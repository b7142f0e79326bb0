package install

// RBAC returns the ServiceAccounts, the roles and their bindings, with no final newline. A role comes before its
// binding.
func (in *Install) RBAC() ([]byte, error) { return in.render("chart/templates/rbac.yaml") }
