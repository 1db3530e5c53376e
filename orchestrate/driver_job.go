package orchestrate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/prompt"
	"github.com/longhaul/longhaul/methodology"
	"github.com/longhaul/longhaul/task"
)

// A job is what a step needs next.
type job int

const (
	jobAdvance  job = iota // verify, and close the step if nothing blocks
	jobWait                // for a person to decide
	jobChoose              // for a person to choose
	jobSubtasks            // hand out the plan
	jobResolve             // the conflicts of a sync
	jobOptions
	jobFailingTest
	jobWork
	jobReview
)

// String returns the job as progress shows it.
func (j job) String() string {
	return map[job]string{jobResolve: "resolving conflicts", jobOptions: "working out options", jobFailingTest: "writing a failing test", jobWork: "working", jobReview: "reviewing"}[j]
}

func blocks(st task.StatusResult, kinds ...task.BlockerKind) bool {
	return slices.ContainsFunc(st.Blockers, func(b task.Blocker) bool { return slices.Contains(kinds, b.Kind) })
}

func isProtection(b task.Blocker) bool { return b.Request == task.RequestProtect }

// nextJob depends only on what is stored, so a driver can start at any point.
func nextJob(st task.StatusResult) job {
	t, step := st.Task, st.Task.Step()
	work, kind := t.Work, step.Methodology.Kind()
	sentBack := work.Feedback != nil || work.Review != nil && !work.Review.Passed
	// A gate that was asked or approved, and a finished plan, also show that the work was done.
	worked := work.Submission != nil || !sentBack && (work.Plan != nil || kind == methodology.Review || step.Gate != nil && !blocks(st, task.BlockGate))
	switch {
	case slices.ContainsFunc(t.Requests, func(r task.Request) bool { return r.Kind == task.RequestAmend }):
		return jobWait
	case blocks(st, task.BlockConflict):
		return jobResolve
	case len(t.Requests) > 0:
		return jobAdvance // which asks again if the content has changed
	case kind == methodology.Brainstorm && work.Method.Brainstorm.Choice == nil && len(work.Method.Brainstorm.Options) > 0:
		return jobChoose
	case kind == methodology.Brainstorm && work.Method.Brainstorm.Choice == nil:
		return jobOptions
	case blocks(st, task.BlockTestFirst) && len(work.Method.TDD.FailedOn) == 0:
		return jobFailingTest
	case blocks(st, task.BlockSubtasks):
		return jobSubtasks
	case !worked:
		return jobWork
	case blocks(st, task.BlockUnverified, task.BlockStale), slices.ContainsFunc(st.Blockers, isProtection):
		return jobAdvance
	case blocks(st, task.BlockFailed, task.BlockNoTests, task.BlockCoverage, task.BlockTestFirst, task.BlockMethod):
		return jobWork
	case blocks(st, task.BlockReview):
		return jobReview
	}
	return jobAdvance
}

func (j job) instruction(t task.Task) string {
	switch {
	case j == jobResolve:
		return "The branch " + t.BaseBranch + " has been merged into the work, with conflicts. Resolve those, keeping the intent of both sides, and do nothing else: the step below comes afterwards."
	case j == jobOptions:
		return fmt.Sprintf("Work out at least %d designs for the step below that differ in approach. Change no file: a person will choose one.", t.Step().Methodology.MinOptions())
	case j == jobFailingTest:
		return "Write only a failing test for the step below. Do not write the implementation yet: the checks must be seen to fail first."
	case t.Step().Methodology.Type == methodology.Debug:
		return "Reproduce the fault in the step below, find its cause, and fix that."
	}
	return "Do the step below. Its checks are run for you afterwards, and only they decide whether it is done."
}

func (j job) replyFormat(t task.Task) string {
	var example string
	switch {
	case j == jobOptions:
		example = `{"options": [{"title": "...", "description": "..."}]}`
	case j == jobReview:
		example = `{"verdict": "pass or changes", "findings": "..."}`
	case j == jobWork && t.Step().Methodology.Type == methodology.Debug:
		example = `{"hypothesis": "the cause", "fix": "what you changed"}`
	case j == jobWork:
		return `Say in a few lines what you did. You may end with JSON that has the key commit_message, for the step's commit. ` + whyUnchanged
	default:
		return "Say in a few lines what you did."
	}
	return "End your reply with JSON in this form:\n" + prompt.Code("json", example)
}

// whyUnchanged names the key without an example, which an agent that echoes its brief would seem to have filled in.
const whyUnchanged = "If no file needs to change, end with JSON that gives the reason under the key no_change_reason."

// A reply is the structured part of an agent's answer.
type reply struct {
	Options        []methodology.Option `json:"options"`
	Verdict        string               `json:"verdict"`
	Findings       json.RawMessage      `json:"findings"`
	Hypothesis     string               `json:"hypothesis"`
	Fix            string               `json:"fix"`
	FixDescription string               `json:"fix_description"`
	CommitMessage  string               `json:"commit_message"`
	NoChangeReason string               `json:"no_change_reason"`
}

// parseReply returns the last JSON object in an answer that has any of a reply's keys.
func parseReply(answer string) (last reply) {
	for start := strings.IndexByte(answer, '{'); start >= 0; start = strings.IndexByte(answer, '{') {
		var r reply
		dec := json.NewDecoder(strings.NewReader(answer[start:]))
		length := 1
		if dec.Decode(&r) == nil {
			length = int(dec.InputOffset())
			r.Fix = cmp.Or(r.Fix, r.FixDescription)
			if len(r.Options) > 0 || r.Verdict+r.Hypothesis+r.Fix+r.CommitMessage+r.NoChangeReason != "" {
				last = r
			}
		}
		answer = answer[start+length:]
	}
	return last
}

// findings accepts text, and passes a list on as it is.
func (r reply) findings() (findings string) {
	if json.Unmarshal(r.Findings, &findings) != nil {
		return string(r.Findings)
	}
	return findings
}
