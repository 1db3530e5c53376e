package task

import (
	"fmt"
	"slices"
	"time"

	"github.com/longhaul/longhaul/internal/pure/coverage"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/methodology"
)

// A Proof is one run of a step's checks. A pass counts only while the step, its
// commands and the content of the work tree are the ones that it names.
type Proof struct {
	StepID string `json:"step"`
	// Checks is a digest of the commands and their directory.
	Checks string `json:"checks"`
	// Fingerprint is the git tree id of the content that was checked.
	Fingerprint string    `json:"fingerprint"`
	StartedAt   time.Time `json:"started_at"`
	// Results has one entry for each command.
	Results []CheckResult `json:"results"`
	// Disturbed names files that changed while the commands ran, other than
	// by-products. With any, the run proves nothing.
	Disturbed []string `json:"disturbed,omitempty"`
}

// A CheckResult is the outcome of one command.
type CheckResult struct {
	Command  string `json:"command"`
	ExitCode int    `json:"exit_code"`
	TimedOut bool   `json:"timed_out,omitempty"`
	// Stdout and Stderr keep the start and the end. A stored proof keeps only
	// the last lines of a command that failed.
	Stdout string `json:"stdout"`
	Stderr string `json:"stderr"`
	// Coverage is the percentage in the command's output, if there was one.
	Coverage *float64 `json:"coverage_pct,omitempty"`
	// LowestOf is how many Go packages Coverage is the lowest of, if the
	// output had no total.
	LowestOf int `json:"coverage_lowest_of,omitempty"`
}

// Passed reports whether the command succeeded.
func (r CheckResult) Passed() bool { return r.ExitCode == 0 && !r.TimedOut }

// withCoverage takes the figure that a scanner found, if it found one.
func (r CheckResult) withCoverage(s *coverage.Scanner) CheckResult {
	if reading, found := s.Reading(); found {
		r.Coverage, r.LowestOf = &reading.Percent, reading.LowestOf
	}
	return r
}

// testFailed tells a failing test from a command that never got to judge.
func (r CheckResult) testFailed() bool {
	const cannotExecute, notFound = 126, 127
	return !r.TimedOut && r.ExitCode > 0 && r.ExitCode != cannotExecute && r.ExitCode != notFound
}

// String says in one line how the command ended.
func (r CheckResult) String() string {
	command := "`" + text.Brief(r.Command, 100) + "`"
	switch {
	case r.TimedOut:
		return command + " timed out"
	case r.Passed():
		return command + " passed"
	}
	return fmt.Sprintf("%s exited %d", command, r.ExitCode)
}

// Passed reports whether every command succeeded on content that held still.
func (p Proof) Passed() bool { return len(p.Disturbed) == 0 && p.Failure() == nil }

// Failure returns the first command that failed, or nil.
func (p Proof) Failure() *CheckResult { return firstFailure(p.Results) }

func firstFailure(results []CheckResult) *CheckResult {
	if i := slices.IndexFunc(results, func(r CheckResult) bool { return !r.Passed() }); i >= 0 {
		return &results[i]
	}
	return nil
}

// coverage returns the result whose figure is enforced: the lowest total, or
// without one the lowest figure for a package.
func (p Proof) coverage() *CheckResult {
	var best *CheckResult
	for i, r := range p.Results {
		if r.Coverage == nil {
			continue
		}
		switch total := r.LowestOf == 0; {
		case best == nil, total && best.LowestOf > 0:
			best = &p.Results[i]
		case total == (best.LowestOf == 0) && *r.Coverage < *best.Coverage:
			best = &p.Results[i]
		}
	}
	return best
}

// Limits on what a stored proof keeps.
const (
	storedOutput = 1000
	storedPaths  = 20
)

func (p Proof) stored() *Proof {
	p.Results = slices.Clone(p.Results)
	for i := range p.Results {
		r := &p.Results[i]
		if r.Passed() {
			r.Stdout, r.Stderr = "", ""
		}
		r.Stdout, r.Stderr = text.Tail(r.Stdout, storedOutput), text.Tail(r.Stderr, storedOutput)
	}
	p.Disturbed = p.Disturbed[:min(len(p.Disturbed), storedPaths)]
	return &p
}

// recordProof notes a finished run of the current step's checks.
func (t Task) recordProof(p Proof, now time.Time) (Task, []Event) {
	var events []Event
	enforced := p.coverage()
	for i, r := range p.Results {
		if enforced != &p.Results[i] {
			r.Coverage = nil // a run has one figure: the one that is enforced
		}
		t.meta.Totals = t.meta.Totals.WithRun(t.key(), r.Passed(), r.Coverage)
		events = append(events, t.event(now, Event{
			Kind: EventVerify, Command: r.Command, ExitCode: &r.ExitCode, Passed: new(r.Passed()), Coverage: r.Coverage,
		}))
	}
	if t.Work.Proof != nil && t.Work.Proof.outranks(p) {
		return t, events
	}
	t.Work.Proof = p.stored()
	if method := t.Step().Methodology; method.Type == methodology.TDD {
		tdd := &t.Work.Method.TDD
		switch {
		case slices.ContainsFunc(p.Results, CheckResult.testFailed):
			*tdd = tdd.Failed(p.Fingerprint)
		case p.Failure() != nil:
			*tdd = tdd.Broke()
		case p.Passed():
			*tdd = tdd.Passed(p.Fingerprint, method.Config)
		}
	}
	return t, events
}

// outranks reports whether p must survive a slow run that began before it. It
// need not if that run checked the very same thing, and may have caught a flake.
func (p Proof) outranks(slow Proof) bool {
	sameThing := slow.Fingerprint == p.Fingerprint && slow.Checks == p.Checks && len(slow.Disturbed) == 0
	return p.StartedAt.After(slow.StartedAt) && !sameThing
}
