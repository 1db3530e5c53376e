package plugin

import (
	"slices"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/doubt"
)

// doubtKeys holds the keys by which a result tells a model what is doubtful about its work, and what would clear that.
type doubtKeys struct {
	Doubts     []doubt.Doubt    `json:"doubts,omitempty"`
	Assessment doubt.Assessment `json:"assessment,omitzero"`
}

// newDoubtKeys shortens the doubts to spare the model's context. It leaves out the account, which the model wrote.
func newDoubtKeys(doubts []doubt.Doubt, a doubt.Assessment) doubtKeys {
	const maxOutput = 2000
	a.Account, a.Findings = "", text.Head(doubt.Grounds{Held: doubts, Assessment: a}.Findings(), maxOutput)
	return doubtKeys{Assessment: a, Doubts: each(doubts, func(d doubt.Doubt) doubt.Doubt {
		d.Files, d.Output = firstFew(d.Files), d.Excerpt(maxOutput)
		return d
	})}
}

// waitsForPerson reports whether only a person can move the step on. A doubt about files that have changed since it was
// asked cannot be approved, so the next move is the model's.
func waitsForPerson(st task.StatusResult) bool {
	return slices.ContainsFunc(st.Task.Needs(), func(n task.Need) bool { return n.Kind != task.NeedDoubt || !st.Stale(*n.Request) })
}
