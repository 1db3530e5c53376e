package brief_test

import (
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/orchestrate/internal/brief"
	"github.com/longhaul/longhaul/rules"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/check"
	"github.com/longhaul/longhaul/task/tasktest"
)

// claimed returns the status of a task with two subtasks, and the claim of the first.
func claimed(t *testing.T) (task.StatusResult, task.SubtaskResult) {
	tasks, err := task.NewService(memstore.New(), &tasktest.Workspace{}, &tasktest.Runner{}, nil)
	require.NoError(t, err)
	step := task.Step{ID: "s", Name: "Parse", Verification: task.Verification{Commands: []string{"make test"}}}
	phases := []task.Phase{{ID: "p", Name: "P", Steps: []task.Step{step}}}
	_, err = tasks.Create(t.Context(), task.CreateRequest{ID: "t", Name: "T", Phases: phases})
	require.NoError(t, err)
	_, err = tasks.Plan(t.Context(), task.PlanRequest{Subtasks: []task.Subtask{{ID: "a", Title: "Lexer"}, {ID: "b", Title: "Printer"}}})
	require.NoError(t, err)
	claim, err := tasks.Claim(t.Context(), task.ClaimRequest{SubtaskID: "a"})
	require.NoError(t, err)
	st, err := tasks.Status(t.Context(), "t")
	require.NoError(t, err)
	return st, claim
}

func TestASubtaskBriefDropsItsLeastImportantPartsFirst(t *testing.T) {
	_, claim := claimed(t)
	in := brief.SubtaskInput{SubtaskResult: claim, Worktree: "/trees/a", ReportTool: "report_tool"}
	in.Rules = []rules.Rule{{Content: "Use tabs.", Enabled: true}, {Content: "Use spaces."}}
	whole := brief.Subtask(in)
	for _, want := range []string{"Work only in /trees/a", "Lexer", "Printer", "report_tool", "Use tabs."} {
		require.Contains(t, whole, want)
	}
	require.NotContains(t, whole, "Use spaces.")

	in.Limit = utf8.RuneCountInString(whole) - 1
	require.NotContains(t, brief.Subtask(in), "Printer")
	require.Contains(t, brief.Subtask(in), "Use tabs.")
	for ; in.Limit > 0; in.Limit-- {
		require.LessOrEqual(t, utf8.RuneCountInString(brief.Subtask(in)), in.Limit)
	}
}

func TestAStepBriefGivesTheJobAndTheLastFailure(t *testing.T) {
	st, _ := claimed(t)
	for job, want := range map[brief.Job]string{
		brief.Work: "commit_message", brief.ProposeOptions: `{"options":`, brief.WriteFailingTest: "only a failing test",
		brief.ResolveConflicts: "keeping the intent of both sides",
	} {
		require.Contains(t, brief.Step(st, nil, job, "", false), want)
	}
	first, again := brief.Step(st, nil, brief.Work, "no such file", false), brief.Step(st, nil, brief.Work, "no such file", true)
	require.Contains(t, first, "no such file")
	require.NotContains(t, first, "same failure")
	require.Contains(t, again, "same failure")
	require.Equal(t, brief.Reply{Words: again}, read(again), "an agent that echoes its brief has not replied")
}

func TestBlockersLeaveOutWhatAnAgentCannotFix(t *testing.T) {
	var st task.StatusResult
	st.Blockers = []task.Blocker{{Kind: task.BlockGate, Message: "ask"}, {Kind: task.BlockConflict, Message: "a.go conflicts"}}
	require.Equal(t, "a.go conflicts", brief.Conflicts(st))
	require.Equal(t, "a.go conflicts\nboom", brief.Blockers(st, []check.Result{{Stdout: "fine"}, {ExitCode: 1, Stderr: "boom"}}))
}
