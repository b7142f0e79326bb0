package v1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The labels of a ConfigurationState.
const (
	// ComponentTypeLabel says whose a ConfigurationState is: controller or speaker.
	ComponentTypeLabel = "metallb.io/component-type"
	// NodeNameLabel names the node of a speaker's ConfigurationState.
	NodeNameLabel = "metallb.io/node-name"
)

// The results in a ConfigurationState.
const (
	ResultValid   = "Valid"
	ResultInvalid = "Invalid"
)

// ConfigurationState says what the controller, or the speaker of one node, makes of the configuration. Fairlead writes
// it; there is nothing to configure here.
//
// +kubebuilder:object:root=true
// +kubebuilder:printcolumn:name="Result",type=string,JSONPath=`.status.result`
// +kubebuilder:printcolumn:name="ErrorSummary",type=string,JSONPath=`.status.errorSummary`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ConfigurationState struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Status is the role's report.
	// +optional
	Status ConfigurationResult `json:"status"`
}

// ConfigurationResult is a role's report on the configuration.
type ConfigurationResult struct {
	// Result is Invalid if an error keeps some object from being in force as written, and otherwise Valid. The other
	// objects are in force either way.
	// +optional
	Result string `json:"result,omitempty"`
	// ErrorSummary has one line for each error.
	// +optional
	ErrorSummary string `json:"errorSummary"` // written even when empty, to replace what MetalLB left
	// Conditions holds poolReconcilerValid for the controller, and configReconcilerValid for a speaker.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ConfigurationStateList is a list of ConfigurationStates.
//
// +kubebuilder:object:root=true
type ConfigurationStateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ConfigurationState `json:"items"`
}
