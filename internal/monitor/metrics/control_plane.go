package metrics

var controlPlane = Group{Title: "Member of the control plane"}

// The metrics of a member of the control plane. It has BuildInfo and Outage too.
var (
	ControlPlaneHolding = controlPlane.add("fairlead_control_plane_holding", Gauge,
		"1 in the member that holds the address.", "address")
	ControlPlaneMember = controlPlane.add("fairlead_control_plane_member_running", Gauge,
		"For each member that this one knows, 1 while its process is heard.", "address", "member")
	ControlPlaneServer = controlPlane.add("fairlead_control_plane_server", Gauge,
		"Always 1. The health of each member's API server is Ready, Alive, Unready, Down or Unknown.",
		"address", "member", "health")
	ControlPlaneProblem = controlPlane.add("fairlead_control_plane_problem", Gauge,
		"1 for each reason among this member's problems.", "address", "reason")
)
