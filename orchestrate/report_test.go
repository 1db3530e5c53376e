package orchestrate_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/methodology"
	"github.com/longhaul/longhaul/orchestrate"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

func TestWorkLandsOnlyIfItPassesWithTheTasksLatest(t *testing.T) {
	f := start(t, step("a", methodology.None))
	f.plan("x")
	x := f.dispatch("x")
	x.Write("x", "work")
	f.repo.Write("meanwhile", "in the task")

	var checked map[string]string
	f.runner.On("test", tasktest.Reply{ExitCode: 1, Stdout: "they clash", Do: func() { checked = x.Files() }}, tasktest.Reply{})
	_, err := f.report(task.SubtaskDone)
	require.ErrorIs(t, err, task.ErrBlocked)
	require.ErrorContains(t, err, "they clash")
	both := map[string]string{"x": "work", "meanwhile": "in the task"}
	assert.Equal(t, both, checked)
	assert.NotContains(t, f.repo.Files(), "x")

	res, err := f.report(task.SubtaskDone)
	require.NoError(t, err)
	assert.Equal(t, task.SubtaskDone, res.Subtask.Status)
	assert.Equal(t, both, f.repo.Committed())
	assert.Empty(t, x.Files(), "the worktree is gone")
	assert.Equal(t, "x", f.runner.Calls()[0].SubtaskID)
}

func TestAMergeStartsOverWhenContentChangesUnderItsChecks(t *testing.T) {
	f := start(t, step("a", methodology.None))
	f.plan("x")
	x := f.dispatch("x")
	x.Write("x", "unformatted")

	edits := 0
	f.runner.On("test", tasktest.Reply{Do: func() { edits++; f.repo.Write("restless", fmt.Sprint(edits)) }})
	_, err := f.report(task.SubtaskDone)
	require.ErrorContains(t, err, "let them settle")
	assert.NotContains(t, f.repo.Files(), "x")

	f.runner.On("test", tasktest.Reply{Do: func() { x.Write("x", "formatted"); x.Write("report", "of a run") }})
	res, err := f.report(task.SubtaskDone)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"x": "formatted", "restless": fmt.Sprint(edits)}, f.repo.Files())
	assert.Contains(t, res.Warnings, "what the subtask's commands created did not land: report")
}

func TestAConflictStaysInTheWorktree(t *testing.T) {
	f := start(t, step("a", methodology.None))
	f.plan("x")
	f.dispatch("x").Write("shared", "ours\n")
	f.repo.Write("shared", "theirs\n")
	for _, want := range []string{"conflicts with it in shared", "still has conflict markers"} {
		res, err := f.report(task.SubtaskDone)
		require.ErrorIs(t, err, task.ErrConflict)
		require.ErrorContains(t, err, want)
		assert.Equal(t, []string{"shared"}, res.Conflicts)
		assert.Equal(t, "theirs\n", f.repo.Files()["shared"])
	}
}

func TestAFailedSetupHandsTheSubtaskBack(t *testing.T) {
	s := step("a", methodology.None)
	s.Verification.Setup = []string{"install"}
	f := start(t, s)
	f.plan("x")
	f.runner.On("install", tasktest.Reply{ExitCode: 1}, tasktest.Reply{})
	_, err := f.Dispatch(t.Context(), orchestrate.DispatchRequest{Worktree: true})
	require.ErrorContains(t, err, "could not be set up")
	res, err := f.tasks.Get(t.Context(), "t")
	require.NoError(t, err)
	assert.Equal(t, task.SubtaskPending, res.Task.Work.Plan.All()[0].Status)

	f.dispatch("x")
	f.dispatch("x")
	assert.Len(t, f.runner.Calls(), 2, "a worktree that is set up stays so")
}

func TestDispatchWarnsOfARiskyFileThatItCommits(t *testing.T) {
	f := start(t, step("a", methodology.None))
	f.plan("x")
	f.repo.Write(".env", "TOKEN=1")
	d, err := f.Dispatch(t.Context(), orchestrate.DispatchRequest{Worktree: true})
	require.NoError(t, err)
	assert.Contains(t, strings.Join(d.Warnings, "\n"), ".env")
}

func TestUnmergedWorkOutlivesItsWorktree(t *testing.T) {
	f := start(t, step("a", methodology.None))
	f.plan("x", "y")
	f.dispatch("x").Write("x", "work")
	y := f.dispatch("y")
	y.Write("y", "work")
	res, err := f.report(task.SubtaskSkipped)
	require.NoError(t, err)
	assert.Equal(t, "worktree/t/a/x", res.KeptBranch)

	_, err = f.tasks.Cancel(t.Context(), task.CancelRequest{Actor: person})
	require.NoError(t, err)
	_, err = f.TidyAfter(t.Context(), task.Event{TaskID: "t", Kind: task.EventVerify})
	require.NoError(t, err)
	assert.NotEmpty(t, y.Files())
	warnings, err := f.TidyAfter(t.Context(), task.Event{TaskID: "t", Kind: task.EventCancel})
	require.NoError(t, err)
	assert.Equal(t, []string{"the unmerged work of subtask y is kept on branch worktree/t/a/y"}, warnings)
	assert.Empty(t, y.Files())
}

func TestIgnoredWorkOfASubtaskIsKeptAndNamed(t *testing.T) {
	f := start(t, step("a", methodology.None))
	f.repo.Write(".gitignore", "*.local\n")
	f.plan("x", "y")
	x := f.dispatch("x")
	x.Write("x", "work")
	x.Write("x.local", "the only copy")
	f.dispatch("y").Write("y.local", "another")
	res, err := f.report(task.SubtaskDone)
	require.NoError(t, err)
	assert.Equal(t, []string{"subtask x left files that git ignores, so they did not land: x.local; " +
		"they are now in /pool/.longhaul/trash/1, so copy any that the task needs"}, res.Warnings)
	assert.Equal(t, map[string]string{"x.local": "the only copy"}, f.workspace.Workdir("/pool/.longhaul/trash/1").Files())

	_, err = f.tasks.Cancel(t.Context(), task.CancelRequest{Actor: person})
	require.NoError(t, err)
	for _, dryRun := range []bool{true, false} {
		results, err := f.Prune(t.Context(), dryRun)
		require.NoError(t, err)
		require.Len(t, results, 1)
		require.Len(t, results[0].Trashed, 1)
		assert.Equal(t, []string{"y.local"}, results[0].Trashed[0].Paths)
		assert.Empty(t, results[0].Kept)
	}
}

func TestAFileThatIsRewrittenOnEveryRunDoesNotStopAMerge(t *testing.T) {
	f := start(t, step("a", methodology.None))
	f.plan("x")
	x := f.dispatch("x")
	x.Write("stamp", "0")
	runs := 0
	f.runner.On("test", tasktest.Reply{Do: func() { runs++; x.Write("stamp", fmt.Sprint(runs)) }})
	res, err := f.report(task.SubtaskDone)
	require.NoError(t, err)
	assert.Contains(t, res.Warnings[0], "stamp changed while the subtask's commands ran")
	assert.Equal(t, "2", f.repo.Committed()["stamp"])
}

func TestAStrictTaskWantsAReasonForASubtaskWithNoChange(t *testing.T) {
	f := start(t, step("a", methodology.None))
	f.workspace.Repo("strict").Write(task.PolicyFile, `{"verification": {"setup": ["install"]}}`)
	f.runner.On("install")
	_, err := f.tasks.Create(t.Context(), task.CreateRequest{
		ID: "strict", Name: "S", Phases: []task.Phase{{ID: "p", Name: "P", Steps: []task.Step{step("a", methodology.None)}}},
	})
	require.NoError(t, err)
	f.plan("x")
	f.dispatch("x")
	assert.Equal(t, "install", f.runner.Calls()[0].Script)
	_, err = f.report(task.SubtaskDone)
	require.ErrorContains(t, err, "say why")
	_, err = f.Report(t.Context(), task.UpdateSubtaskRequest{SubtaskID: "x", Status: task.SubtaskDone, Report: "It was there already"})
	require.NoError(t, err)
}

func TestALaterAttemptIsToldOfTheWorkThatIsThere(t *testing.T) {
	f := start(t, step("a", methodology.None))
	f.plan("x")
	worktree := f.dispatch("x")
	worktree.Write("half.go", "the first half")
	worktree.Commit("Half\n")
	d, err := f.Dispatch(t.Context(), orchestrate.DispatchRequest{ClaimRequest: task.ClaimRequest{SubtaskID: "x"}, Worktree: true})
	require.NoError(t, err)
	assert.Regexp(t, `(?s)Work that is there already.*half\.go`, d.Brief)
}

func TestSetupThatIsAddedLaterRunsInAWorktreeOnce(t *testing.T) {
	for _, dispatchedAgain := range []bool{true, false} {
		a := step("a", methodology.None)
		f := start(t, a)
		f.runner.On("install")
		f.plan("x")
		worktree := f.dispatch("x")
		a.Verification.Setup = []string{"install"}
		res, err := f.tasks.Amend(t.Context(), task.AmendRequest{Phases: []task.Phase{{ID: "p", Name: "P", Steps: []task.Step{a}}}})
		require.NoError(t, err)
		if res.Waiting != nil {
			_, err = f.tasks.Decide(t.Context(), task.DecideRequest{GateID: res.Waiting.ID, Verdict: task.Approve, Actor: person})
			require.NoError(t, err)
		}
		if dispatchedAgain {
			f.dispatch("x")
		}
		worktree.Write("work", "of x")
		_, err = f.report(task.SubtaskDone)
		require.NoError(t, err)
		calls := f.runner.Calls()
		require.Len(t, calls, 2)
		assert.Equal(t, "install in "+worktree.Dir(), calls[0].Script+" in "+calls[0].Root)
	}
}
