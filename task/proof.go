package task

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/longhaul/longhaul/internal/pure/testoutput"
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
	// Rewritten names files that a command wrote and then left as they were, so
	// that the check may have seen other content.
	Rewritten []string `json:"rewritten,omitempty"`
	// Unseen names files of that content which were not on the disk, as in a
	// sparse checkout, protected ones first.
	Unseen []string `json:"unseen,omitempty"`
	// IgnoreRules is [Repo.IgnoreRules] during the run, in a step with protected files.
	IgnoreRules string `json:"ignore_rules,omitempty"`
	// Sandboxed is set if the commands ran in a sandbox.
	Sandboxed bool `json:"sandboxed,omitempty"`
	// Interrupted is set if some command could not be run. Such a run is not recorded.
	Interrupted bool `json:"interrupted,omitempty"`
}

// A CheckResult is the outcome of one command.
type CheckResult struct {
	Command  string `json:"command"`
	ExitCode int    `json:"exit_code"`
	TimedOut bool   `json:"timed_out,omitempty"`
	// NoTests is set if the output says that the command ran no test.
	NoTests bool `json:"no_tests,omitempty"`
	// Advisory is set if must_pass is false for this command, and true for another of the run.
	Advisory bool `json:"advisory,omitempty"`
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
func (r CheckResult) withCoverage(s *testoutput.Scanner) CheckResult {
	if reading, found := s.Reading(); found {
		r.Coverage, r.LowestOf = &reading.Percent, reading.LowestOf
	}
	return r
}

// testFailed tells a failing test from a command that never got to judge.
func (r CheckResult) testFailed() bool {
	const cannotExecute, notFound = 126, 127
	return !r.TimedOut && !r.NoTests && r.ExitCode > 0 && r.ExitCode != cannotExecute && r.ExitCode != notFound
}

// String says in one line how the command ended.
func (r CheckResult) String() string {
	command := "`" + text.Brief(r.Command, 100) + "`"
	switch {
	case r.TimedOut:
		return command + " timed out"
	case r.NoTests && r.Passed():
		return command + " passed, but ran no tests"
	case r.NoTests:
		return fmt.Sprintf("%s ran no tests and exited %d", command, r.ExitCode)
	case r.Passed():
		return command + " passed"
	}
	return fmt.Sprintf("%s exited %d", command, r.ExitCode)
}

// Passed reports whether every command succeeded on content that held still.
func (p Proof) Passed() bool { return !p.Interrupted && len(p.Disturbed) == 0 && p.Failure() == nil }

// Failure returns the first command that failed and is not advisory, or nil.
func (p Proof) Failure() *CheckResult { return firstFailure(p.Results) }

func firstFailure(results []CheckResult) *CheckResult {
	if i := slices.IndexFunc(results, func(r CheckResult) bool { return !r.Passed() && !r.Advisory }); i >= 0 {
		return &results[i]
	}
	return nil
}

// firstObjection returns the first result that keeps a run of required checks from proving anything, or nil.
// That is one which failed, or else one which ran no tests. Steps and landings both judge by it.
func firstObjection(results []CheckResult) *CheckResult {
	if failure := firstFailure(results); failure != nil {
		return failure
	}
	if i := slices.IndexFunc(results, func(r CheckResult) bool { return r.NoTests && !r.Advisory }); i >= 0 {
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
	for _, names := range []*[]string{&p.Disturbed, &p.Rewritten, &p.Unseen} {
		*names = (*names)[:min(len(*names), storedPaths)]
	}
	return &p
}

// lastOutput returns the end of both streams, since either may hold the reason for a failure.
func (r CheckResult) lastOutput() string {
	ends := []string{text.Tail(strings.TrimRight(r.Stdout, "\n"), storedOutput), text.Tail(strings.TrimRight(r.Stderr, "\n"), storedOutput)}
	return strings.Join(without(ends, text.Blank), "\n")
}

// recordProof notes a finished run of the current step's checks. earlier is the
// proof that was on record when the run began.
func (t Task) recordProof(p Proof, earlier *Proof, now time.Time) (Task, []Event) {
	var events []Event
	enforced := p.coverage()
	for i, r := range p.Results {
		if enforced != &p.Results[i] {
			r.Coverage = nil // a run has one figure: the one that is enforced
		}
		t.meta.Totals = t.meta.Totals.WithRun(t.key(), r.Passed(), r.Coverage)
		events = append(events, t.event(now, Event{
			Kind: EventVerify, Command: r.Command, ExitCode: &r.ExitCode, Passed: new(r.Passed()), Coverage: r.Coverage,
			Output: r.lastOutput(), Fingerprint: p.Fingerprint,
		}))
	}
	t = t.countRun(p)
	// A run that is out of date as it ends must not displace one that has overtaken it.
	overtaken := !reflect.DeepEqual(t.Work.Proof, earlier) && t.Work.Proof != nil
	if overtaken && (len(p.Disturbed) > 0 || p.Checks != t.checks().digest()) {
		return t, events
	}
	t.Work.Proof, t.meta.Approvals.RanSinceAsked = p.stored(), true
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
