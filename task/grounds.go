package task

import (
	"cmp"
	"slices"

	"github.com/longhaul/longhaul/task/doubt"
)

// Grounds returns what to show a person who decides on a request.
func (r StatusResult) Grounds(request Request) doubt.Grounds {
	g := request.grounds()
	if request.Kind == RequestAmend {
		return g
	}
	g.Request = r.Task.Request()
	// The assessment is of the present content, so it says nothing about a request for other content.
	if !r.Stale(request) && request.Kind != RequestProtect {
		g.Assessment = r.Assessment
	}
	g.Assessment.Account = cmp.Or(g.Assessment.Account, request.Account)
	return g
}

// grounds splits the request's reasons to look twice into the doubts that hold the step and the rest. A request that an
// earlier release stored has only Cautions.
func (r Request) grounds() doubt.Grounds {
	held := doubt.Holding(r.Doubts)
	return doubt.Grounds{Held: held, Cautions: without(r.Cautions, func(caution string) bool {
		return slices.ContainsFunc(held, func(d doubt.Doubt) bool { return d.Message == caution })
	})}
}
