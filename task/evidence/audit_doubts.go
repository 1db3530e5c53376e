package evidence

import (
	"slices"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task/internal/statement"
)

// decisionApprove is the [Decision.Verdict] of an approval.
const decisionApprove = "Approve"

func (d Decision) approvesDoubts() bool {
	return d.Verdict == decisionApprove && statement.IsAboutDoubts(d.Request)
}

// DecidedBy returns the person who let the step close on this content, by approving its gate or the doubts that held
// it, or by waiving it. It returns "" if no person did.
func (r Record) DecidedBy() string {
	if r.By != "" || len(r.Held) == 0 {
		return r.By
	}
	for _, d := range slices.Backward(r.Decisions) {
		if d.approvesDoubts() {
			return d.By
		}
	}
	return ""
}

// checkHeld reports a fault for each doubt that held a step of e and that no person approved. A landing only repeats
// the doubts of its task, whose approval is in the record of the step.
func (e *entry) checkHeld() {
	for i := range e.records {
		r := &e.records[i]
		signed := slices.ContainsFunc(e.attestations, func(a attestation) bool {
			return a.record == r && (a.Ends != "" || a.ApprovesDoubts())
		})
		var lacks string
		switch {
		case r.Kind == Landing:
			continue
		case r.DecidedBy() == "":
			lacks = "nobody approved"
		case e.needsSigner && !signed:
			lacks = "no signer approved"
		default:
			continue
		}
		for _, d := range r.Held {
			e.faultf("%s the doubt %s: %s", lacks, text.Line(string(d.Kind)), text.Brief(d.Message, 300))
		}
	}
}
