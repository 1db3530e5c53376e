package orchestrate_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/orchestrate"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

func (m *machine) worktree(id string) *tasktest.Repo {
	return m.workspace.Workdir("/pool/.worktrees/" + id)
}

func (m *machine) run(id string, do func(context.Context, job) error) orchestrate.Stop {
	res, err := m.driver(orchestrate.DriverOptions{}, do).Run(m.t.Context(), id)
	require.NoError(m.t, err)
	return res.Stop
}

func (m *machine) approve(id string) error {
	req := task.DecideRequest{TaskID: id, GateID: m.get(id).Requests[0].ID, Verdict: task.Approve, Actor: person}
	_, err := m.tasks.Decide(m.t.Context(), req)
	return err
}

// shown returns the files in the diff of the request that waits, and checks that the request lists the same.
func (m *machine) shown(id string) (paths []string) {
	asked := m.get(id).Requests[0]
	diff, err := m.tasks.Reader().Diff(m.t.Context(), task.DiffRequest{TaskID: id, RequestID: asked.ID})
	require.NoError(m.t, err)
	assert.Equal(m.t, asked.Changes, diff.Changes)
	for _, change := range diff.Changes {
		paths = append(paths, change.Path)
	}
	return paths
}

func (m *machine) landed() map[string]string {
	tip, err := m.server.Tip(m.t.Context(), "main")
	require.NoError(m.t, err)
	return m.server.Content(tip)
}

func withSecondStep(req task.CreateRequest) task.CreateRequest {
	req.Phases[0].Steps = append(req.Phases[0].Steps, task.Step{ID: "s2", Name: "More"})
	return req
}

// stepByStep does the work, and leaves a file with the name of each step that it works on.
func stepByStep(ctx context.Context, j job) error {
	j.files.Write(strings.TrimPrefix(j.Env[1], "LONGHAUL_STEP="), "done")
	return diligent(ctx, j)
}

func lockedOut(context.Context, job) error { return errors.New("the door is locked") }

func TestAStaleRequestIsAskedAgainWithNoAgent(t *testing.T) {
	for _, kind := range []task.NeedKind{task.NeedGate, task.NeedDoubt} {
		for _, by := range []string{"worker", "run"} {
			t.Run(fmt.Sprint(kind, " by ", by), func(t *testing.T) {
				inTeam(t, func(t *testing.T, tm *team) {
					m, req := tm.machine(""), request("a")
					req.Verification.Commands = []string{"suite"} // Only a reviewer could confirm it, and this one gives no verdict.
					if kind == task.NeedGate {
						req = gated(req)
					}
					m.create(req)
					goOn := func() {
						if by == "run" {
							require.Equal(t, orchestrate.AwaitsDecision, m.run("a", diligent))
						} else {
							require.Equal(t, map[string]task.NeedKind{"a": kind}, m.untilIdle(orchestrate.DriverOptions{}, diligent))
						}
					}
					goOn()
					calls, _ := m.get("a").Calls()

					m.worktree("a").Write("typo", "fixed")
					require.ErrorIs(t, m.approve("a"), task.ErrBlocked)
					assert.Equal(t, []string{"a"}, m.shown("a"))
					goOn()
					assert.Equal(t, []string{"a", "typo"}, m.shown("a"))

					tm.server.Write("theirs", "new")
					tm.server.Commit("Second\n")
					_, err := m.tasks.Sync(t.Context(), "a")
					require.NoError(t, err)
					assert.Equal(t, []string{"a", "typo"}, m.shown("a"), "the base's new file is not shown as deleted")
					goOn()
					assert.Equal(t, []string{"a", "typo"}, m.shown("a"))
					require.NoError(t, m.approve("a"))
					after, _ := m.get("a").Calls()
					assert.Equal(t, calls, after)
					assert.Equal(t, task.Completed, m.get("a").Status)
				})
			})
		}
	}
}

func TestTheLastGateShowsTheWholeTask(t *testing.T) {
	inTeam(t, func(t *testing.T, tm *team) {
		m, req := tm.machine(""), withSecondStep(request("a"))
		req.Phases[0].Steps[1].Gate = &task.Gate{ID: "g", Question: "Ship it?"}
		m.create(req)
		m.untilIdle(orchestrate.DriverOptions{}, stepByStep)
		assert.Equal(t, []string{"a", "s", "s2"}, m.shown("a"))
	})
}

func TestAWorkerTakesAQueuedTaskWhoseFirstStepWasWaived(t *testing.T) {
	inTeam(t, func(t *testing.T, tm *team) {
		m, begun := tm.machine(""), withSecondStep(request("begun"))
		begun.Phases[0].Steps[0].Verification = begun.Verification
		m.create(withSecondStep(request("queued")), begun)
		m.worktree("queued").Write("by hand", "kept")
		_, err := m.tasks.Verify(t.Context(), task.VerifyRequest{TaskID: "begun"})
		require.NoError(t, err)
		for _, id := range []string{"queued", "begun"} {
			_, err := m.tasks.Waive(t.Context(), task.WaiveRequest{TaskID: id, Reason: "done by hand", Actor: person})
			require.NoError(t, err)
		}
		assert.Empty(t, m.untilIdle(orchestrate.DriverOptions{}, stepByStep), "a task that a model works on raises no alarm")
		assert.Equal(t, map[string]string{"by hand": "kept", "queued": "ok", "s2": "done"}, m.landed())
	})
}

func TestAWorkerTakesWhatRunBeganOnceAPersonLetsItGoOn(t *testing.T) {
	asks := says(`{"question": "Which door?"}`)
	for name, c := range map[string]struct {
		agent func(context.Context, job) error
		act   func(context.Context, *machine) (any, error)
	}{
		"try again": {lockedOut, func(ctx context.Context, m *machine) (any, error) { return m.tasks.Retry(ctx, "a") }},
		"resume":    {lockedOut, func(ctx context.Context, m *machine) (any, error) { return m.tasks.Resume(ctx, "a") }},
		"decide":    {diligent, func(_ context.Context, m *machine) (any, error) { return nil, m.approve("a") }},
		"answer": {asks, func(ctx context.Context, m *machine) (any, error) {
			return m.tasks.Answer(ctx, task.AnswerRequest{TaskID: "a", Text: "The back door", Actor: person})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			inTeam(t, func(t *testing.T, tm *team) {
				m, req := tm.machine(""), withSecondStep(request("a"))
				if name == "decide" {
					req = gated(req)
				}
				m.create(req)
				m.run("a", func(ctx context.Context, j job) error {
					j.files.Write("begun", "kept")
					return c.agent(ctx, j)
				})
				require.Len(t, m.untilIdle(orchestrate.DriverOptions{}, stepByStep), 1)
				_, err := c.act(t.Context(), m)
				require.NoError(t, err)
				assert.Empty(t, m.untilIdle(orchestrate.DriverOptions{}, stepByStep))
				assert.Subset(t, m.landed(), map[string]string{"a": "ok", "begun": "kept"})
			})
		})
	}
}

func TestATaskThatNobodyWillTakeSaysSo(t *testing.T) {
	inTeam(t, func(t *testing.T, tm *team) {
		m, inPlace, ctx := tm.machine(""), request("in-place"), t.Context()
		inPlace.Workdir, inPlace.BaseBranch = "/desk", ""
		m.workspace.Workdir("/desk").Commit("First\n")
		m.create(inPlace, request("interrupted"), request("killed"), request("picked-up"))
		require.Equal(t, orchestrate.GaveUp, m.run("in-place", lockedOut))
		for _, id := range []string{"interrupted", "picked-up"} {
			brief, cancel := context.WithTimeout(ctx, time.Second)
			_, err := m.driver(orchestrate.DriverOptions{}, diligent).Run(brief, id)
			cancel()
			require.Error(t, err)
		}
		_, retryErr := m.tasks.Retry(ctx, "in-place")
		_, callErr := m.tasks.Runs().BeginCall(ctx, "killed", "", "working")
		_, verifyErr := m.tasks.Verify(ctx, task.VerifyRequest{TaskID: "picked-up"})
		require.NoError(t, errors.Join(retryErr, callErr, verifyErr))
		assert.Equal(t, map[string]task.NeedKind{"in-place": task.NeedRun, "interrupted": task.NeedRun, "killed": task.NeedRun},
			m.untilIdle(orchestrate.DriverOptions{}, diligent))

		assert.Equal(t, orchestrate.Completed, m.run("in-place", diligent))
		for _, id := range []string{"interrupted", "killed"} {
			_, err := m.tasks.Resume(ctx, id)
			require.NoError(t, err)
		}
		assert.Empty(t, m.untilIdle(orchestrate.DriverOptions{}, diligent))
		assert.Equal(t, map[string]string{"interrupted": "ok", "killed": "ok"}, m.landed())
	})
}

func TestAnAnswerAndANoteWakeAWorkerOnAnotherMachine(t *testing.T) {
	inTeam(t, func(t *testing.T, tm *team) {
		a, b := tm.machine("a"), tm.machine("b")
		a.create(gated(request("t")))
		var brief string
		work := func(ctx context.Context, j job) error {
			brief = j.Task
			if !strings.Contains(brief, "The back door") {
				return says(`{"question": "Which door?"}`)(ctx, j)
			}
			return diligent(ctx, j)
		}
		require.Equal(t, map[string]task.NeedKind{"t": task.NeedQuestion}, a.untilIdle(orchestrate.DriverOptions{}, work))
		a.worktree("t").Write("key", "from a person")
		_, err := a.tasks.Answer(t.Context(), task.AnswerRequest{TaskID: "t", Text: "The back door", Actor: person})
		require.NoError(t, err)
		require.Equal(t, map[string]task.NeedKind{"t": task.NeedGate}, b.untilIdle(orchestrate.DriverOptions{}, work))
		assert.Equal(t, []string{"key", "t"}, b.shown("t"))

		_, err = a.tasks.Note(t.Context(), task.NoteRequest{TaskID: "t", Text: "Lock it behind you", Actor: person})
		require.NoError(t, err)
		b.untilIdle(orchestrate.DriverOptions{}, work)
		assert.Contains(t, brief, "Lock it behind you")
		assert.False(t, b.get("t").Unread())
		assert.Equal(t, "g", b.get("t").Requests[0].ID)
	})
}

func TestAMergeWithConflictsStaysOnItsMachine(t *testing.T) {
	inTeam(t, func(t *testing.T, tm *team) {
		a, b := tm.machine("a"), tm.machine("b")
		a.create(request("t"))
		moveBase := func(content string) {
			tm.server.Write("shared", content)
			tm.server.Commit("Theirs\n")
		}
		work := func(ctx context.Context, j job) error {
			switch {
			case j.files.Files()["t"] == "":
				moveBase("first")
			case !strings.Contains(j.Task, "Keep ours"):
				return says(`{"question": "Whose version?"}`)(ctx, j)
			case j.files.Files()["shared"] == "ours":
				return says(`{"no_change_reason": "It is resolved already."}`)(ctx, j)
			}
			j.files.Write("shared", "ours")
			return diligent(ctx, j)
		}
		require.Equal(t, map[string]task.NeedKind{"t": task.NeedQuestion}, a.untilIdle(orchestrate.DriverOptions{}, work))
		moveBase("second")
		_, err := b.tasks.Answer(t.Context(), task.AnswerRequest{TaskID: "t", Text: "Keep ours", Actor: person})
		require.NoError(t, err)
		b.untilIdle(orchestrate.DriverOptions{}, work)
		assert.Equal(t, "a", b.get("t").Holder)
		assert.Empty(t, a.untilIdle(orchestrate.DriverOptions{}, work))
		assert.Equal(t, map[string]string{"shared": "ours", "t": "ok"}, b.landed())
	})
}
