package view

import "fmt"

// Class says which Services an install serves, by their loadBalancerClass. The zero value serves those with none.
type Class struct {
	Name string
	// Default adds the Services with no class to those with the Name.
	Default bool
}

// Serves reports whether a Service with a loadBalancerClass, or with "" for none, is the install's.
func (c Class) Serves(class string) bool { return class == c.Name || class == "" && c.Default }

// Overlaps reports whether some Service would be both installs'.
func (c Class) Overlaps(other Class) bool {
	return c.Serves(other.Name) || c.Serves("") && other.Serves("")
}

// Equal reports whether two installs serve the same Services.
func (c Class) Equal(other Class) bool {
	return c.Name == other.Name && c.Serves("") == other.Serves("")
}

// String completes "Services with".
func (c Class) String() string {
	switch {
	case c.Name == "":
		return "no class"
	case c.Default:
		return fmt.Sprintf("class %q or none", c.Name)
	}
	return fmt.Sprintf("class %q", c.Name)
}
