package task

import (
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/methodology"
	"github.com/longhaul/longhaul/task/check"
)

// Limits on what a stored proof keeps.
const (
	storedOutput = 1000
	storedPaths  = 20
)

func storedProof(p check.Proof) *check.Proof {
	p.Results = slices.Clone(p.Results)
	for i := range p.Results {
		r := &p.Results[i]
		if r.Passed() {
			r.Stdout, r.Stderr = "", ""
		}
		r.Stdout, r.Stderr = text.Tail(r.Stdout, storedOutput), text.Tail(r.Stderr, storedOutput)
	}
	for _, names := range []*[]string{&p.Disturbed, &p.Rewritten, &p.Unseen} {
		*names = (*names)[:min(len(*names), storedPaths)]
	}
	return &p
}

// lastOutput returns the end of both streams, since either may hold the reason for a failure.
func lastOutput(r check.Result) string {
	ends := []string{text.Tail(strings.TrimRight(r.Stdout, "\n"), storedOutput), text.Tail(strings.TrimRight(r.Stderr, "\n"), storedOutput)}
	return strings.Join(without(ends, text.Blank), "\n")
}

// recordProof notes a finished run of the current step's checks. earlier is the
// proof that was on record when the run began.
func (t Task) recordProof(p check.Proof, earlier *check.Proof, now time.Time) (Task, []Event) {
	var events []Event
	enforced := p.Coverage()
	for i, r := range p.Results {
		if enforced != &p.Results[i] {
			r.Coverage = nil // a run has one figure: the one that is enforced
		}
		t.meta.Totals = t.meta.Totals.WithRun(t.key(), r.Passed(), r.Coverage)
		events = append(events, t.event(now, Event{
			Kind: EventVerify, Command: r.Command, ExitCode: &r.ExitCode, Passed: new(r.Passed()), Coverage: r.Coverage,
			Output: lastOutput(r), Fingerprint: p.Fingerprint,
		}))
	}
	t = t.countRun(p)
	// A run that is out of date as it ends must not displace one that has overtaken it.
	overtaken := !reflect.DeepEqual(t.Work.Proof, earlier) && t.Work.Proof != nil
	if overtaken && (len(p.Disturbed) > 0 || p.Checks != t.checks().Digest()) {
		return t, events
	}
	t.Work.Proof, t.meta.Approvals.RanSinceAsked = storedProof(p), true
	if method := t.Step().Methodology; method.Type == methodology.TDD {
		tdd := &t.Work.Method.TDD
		switch {
		case slices.ContainsFunc(p.Results, check.Result.TestFailed):
			*tdd = tdd.Failed(p.Fingerprint)
		case p.Failure() != nil:
			*tdd = tdd.Broke()
		case p.Passed():
			*tdd = tdd.Passed(p.Fingerprint, method.Config)
		}
	}
	return t, events
}
