package gobgp

import (
	"context"
	"errors"

	api "github.com/osrg/gobgp/v3/api"
)

const globalTable = "global"

var (
	// ownRoutes keeps received routes out of the table, where one could beat our own route to the same prefix and
	// have it withdrawn. GoBGP runs our own routes through the import policy too.
	ownRoutes = acceptIf("own-routes", &api.Conditions{RouteType: api.Conditions_ROUTE_TYPE_LOCAL})
	// externalOnly lets a route out only if it has an AS path, which it gets only on eBGP. GoBGP cannot refuse our own
	// ASN while accepting every other, and would send such a router the whole table before we could disconnect.
	externalOnly = acceptIf("external-only", &api.Conditions{
		AsPathLength: &api.AsPathLength{Type: api.AsPathLength_GE, Length: 1},
	})
)

func acceptIf(name string, conditions *api.Conditions) *api.Policy {
	return &api.Policy{Name: name, Statements: []*api.Statement{
		{Name: name, Conditions: conditions, Actions: &api.Actions{RouteAction: api.RouteAction_ACCEPT}},
	}}
}

func (s *Session) setPolicies(mustBeExternal bool) error {
	export := &api.PolicyAssignment{
		Name: globalTable, Direction: api.PolicyDirection_EXPORT, DefaultAction: api.RouteAction_ACCEPT,
	}
	if mustBeExternal {
		export.Policies, export.DefaultAction = []*api.Policy{externalOnly}, api.RouteAction_REJECT
	}
	imports := &api.PolicyAssignment{
		Name: globalTable, Direction: api.PolicyDirection_IMPORT, DefaultAction: api.RouteAction_REJECT,
		Policies: []*api.Policy{ownRoutes},
	}
	ctx := context.Background()
	return errors.Join(
		s.server.SetPolicies(ctx, &api.SetPoliciesRequest{Policies: []*api.Policy{ownRoutes, externalOnly}}),
		s.server.SetPolicyAssignment(ctx, &api.SetPolicyAssignmentRequest{Assignment: imports}),
		s.server.SetPolicyAssignment(ctx, &api.SetPolicyAssignmentRequest{Assignment: export}),
	)
}
