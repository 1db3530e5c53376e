package task

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task/evidence"
	"github.com/longhaul/longhaul/task/repo"
	"github.com/longhaul/longhaul/task/spec"
)

const trailerPrefix = "Longhaul-"

// defaultSubject is for the current step's commit. gateID is set if a person has approved it.
func (t Task) defaultSubject(gateID string) string {
	step := t.Step()
	subject := fmt.Sprintf("WIP: [%s] %s", step.ID, step.Name)
	switch {
	case t.Policy != nil && !text.Blank(t.Policy.CommitSubject):
		subject = strings.NewReplacer("{task}", t.ID, "{step}", step.ID, "{name}", step.Name).Replace(t.Policy.CommitSubject)
	case gateID != "":
		subject = fmt.Sprintf("[Gate %s] Approved: %s", gateID, step.Name)
	case t.Policy != nil || !t.placement().managed(): // its commits are meant for a branch that others read
		subject = fmt.Sprintf("[%s] %s", step.ID, step.Name)
	}
	return text.Brief(subject, 200)
}

// plainMessage makes a commit message of a caller's text. It quotes each line
// that could pass for one of our trailers, or would make git stop looking for them.
func plainMessage(message string) string {
	lines := strings.Split(strings.TrimSpace(text.Printable(message)), "\n")
	for i, line := range lines {
		key, _, isTrailer := strings.Cut(strings.ToLower(strings.TrimSpace(line)), ":")
		ours := isTrailer && strings.HasPrefix(key, strings.ToLower(trailerPrefix)) && !strings.Contains(strings.TrimSpace(key), " ")
		if ours || strings.HasPrefix(line, "---") || strings.Contains(line, "-- >8 --") {
			lines[i] = "> " + line
		}
	}
	return strings.Join(lines, "\n") + "\n"
}

func withTrailers(message string, trailers []string) string {
	return plainMessage(message) + "\n" + strings.Join(trailers, "\n") + "\n"
}

// record returns as much of a commit's record as the closure holds, which is what every release has written.
func (c Closure) record(taskID string) evidence.Record {
	r := evidence.Record{
		Task: taskID, Step: c.PhaseID + "/" + c.StepID, Visit: c.Visit, Fingerprint: c.Fingerprint,
		Outcome: string(c.Outcome), ShortDigest: c.Checks, Doubts: c.Doubts, Waiver: c.Reason, Partial: true,
	}
	if c.Actor != (Actor{}) {
		r.By = c.Who()
	}
	return r
}

// stepRecord returns the whole record of the current step, which c closes in the commit d.
func (t Task) stepRecord(c Closure, d repo.Draft, closing evidence.Signature) evidence.Record {
	r := c.record(t.ID)
	r.Partial, r.Checks, r.Protect = false, recordOfChecks(t.checks()), t.protectedGlobs(t.Step())
	r.Sandboxed = c.Outcome == Proven && t.Work.Proof.Sandboxed
	r.FailedRuns = t.runsOn(c.Fingerprint).Failed
	r.Allowed = recordOfFiles(t.meta.Approvals.Allowed)
	if t.atLastStep() {
		r.Kind = evidence.LastStep
	}
	if cmp.Or(d.Since, d.Parent) != c.Base {
		r.Base = c.Base
	}
	// An amendment may have replaced the step during which it was decided.
	for _, decision := range t.Decisions {
		closed := func(other Closure) bool { return other.StepID == decision.StepID && other.Visit == decision.Visit }
		if decision.StepID != "" && decision.Visit == c.Visit && !slices.ContainsFunc(t.Closures, closed) {
			r.Decisions = append(r.Decisions, evidence.Decision{Request: decision.GateID, Verdict: string(decision.Verdict), By: decision.Who()})
			if decision.Signature != "" && strings.HasPrefix(decision.GateID, string(RequestAmend)+":") {
				r.Signatures = append(r.Signatures, decision.signature())
			}
		}
	}
	if allowance := t.allowance(); allowance != nil {
		r.Signatures = append(r.Signatures, allowance.signature())
	}
	if closing.Value != "" {
		r.Signatures = append(r.Signatures, closing)
	}
	return r
}

func recordOfChecks(s spec.CheckSet) (checks []evidence.Check) {
	for _, v := range s {
		if len(v.Commands)+len(v.Setup) > 0 {
			checks = append(checks, evidence.CheckOf(v))
		}
	}
	return checks
}

// missingTrailer returns one of the trailers that message lacks, or "".
func missingTrailer(message string, trailers []string) string {
	present := setOf(strings.Split(message, "\n"))
	for _, line := range trailers {
		if !present[line] {
			return line
		}
	}
	return ""
}
