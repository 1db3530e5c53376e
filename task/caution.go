package task

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task/check"
	"github.com/longhaul/longhaul/task/repo"
)

// cautions returns what a person needs to know to distrust the step's pass on
// the content that was seen, a sentence for each thing.
func (t Task) cautions(seen observation) (cautions []string) {
	if p := t.Work.Proof; p != nil && !seen.differsFrom(p.Fingerprint) {
		if runs := t.runsOn(p.Fingerprint); runs.Failed > 0 {
			cautions = append(cautions, fmt.Sprintf("the checks passed in %d of %s on this same content", runs.Total-runs.Failed, text.Count(runs.Total, "run")))
		}
		cautions = append(cautions, p.Cautions()...)
	}
	if s := t.Work.Submission; s != nil && s.NoChangeReason != "" {
		cautions = append(cautions, "the agent changed nothing, and says: "+s.NoChangeReason)
	}
	return cautions
}

// A runCount is how the checks have gone on one content.
type runCount struct {
	Fingerprint string `json:"fingerprint"`
	Total       int    `json:"total"`
	Failed      int    `json:"failed,omitempty"`
}

// remembered bounds each of the lists that cautions are drawn from.
const remembered = 20

func latest[T any](list []T) []T { return list[max(0, len(list)-remembered):] }

func (t Task) runsOn(fingerprint string) runCount {
	for _, runs := range t.meta.Approvals.Runs {
		if runs.Fingerprint == fingerprint {
			return runs
		}
	}
	return runCount{Fingerprint: fingerprint}
}

func (t Task) countRun(p check.Proof) Task {
	runs := t.runsOn(p.Fingerprint)
	others := without(t.meta.Approvals.Runs, func(r runCount) bool { return r == runs })
	runs.Total++
	if p.Failure() != nil {
		runs.Failed++
	}
	t.meta.Approvals.Runs = latest(with(others, runs))
	return t
}

// A refusedRequest lets a person be told that they are asked the very same again.
type refusedRequest struct {
	Subject string  `json:"subject"`
	Verdict Verdict `json:"decision"`
	Actor
}

// subject is a digest of all that a request is about.
func (r Request) subject() string {
	files := convert(r.Changes, func(c repo.Change) repo.File { return c.File })
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%s %s %q %q", r.Kind, r.Fingerprint, files, r.Edits)))
}

func (t Task) rememberRefusal(r Request, d Decision) Task {
	t.meta.Approvals.Refusals = latest(with(t.meta.Approvals.Refusals, refusedRequest{r.subject(), d.Verdict, d.Actor}))
	return t
}

// withRefusalCaution says so on a request that has been turned down before.
func (t Task) withRefusalCaution(r Request) Request {
	for _, refused := range slices.Backward(t.meta.Approvals.Refusals) {
		if refused.Subject == r.subject() {
			caution := fmt.Sprintf("nothing has changed since %s answered %s", refused.Who(), refused.Verdict)
			r.Cautions = with([]string{caution}, without(r.Cautions, func(c string) bool { return c == caution })...)
			break
		}
	}
	return r
}
