package task_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/methodology"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

func guarded() []task.Step {
	return []task.Step{{
		ID: "a", Name: "a", Gate: &task.Gate{ID: "g", Question: "Go ahead?"},
		Methodology:  methodology.Method{Type: methodology.TDD, Config: methodology.Config{CoverageThreshold: 80, TestFirst: true}},
		Verification: task.Verification{Commands: []string{"test", "lint"}, TimeoutSeconds: 60, Protect: []string{"Makefile"}},
	}, checked("b"), plain("c")}
}

func TestOnlyAmendmentsThatAskNoLessApplyAtOnce(t *testing.T) {
	type steps = []task.Step
	edit := func(change func(s steps)) func(steps) steps { return func(s steps) steps { change(s); return s } }
	for atOnce, amendments := range map[bool]map[string]func(steps) steps{
		true: {
			"add a step":     func(s steps) steps { return steps{s[0], plain("new"), s[1], s[2]} },
			"append a check": edit(func(s steps) { s[0].Verification.Commands = []string{"test", "lint", "more"} }),
			"insert a check": edit(func(s steps) { s[1].Verification.Commands = []string{"vet", "test"} }),
			"give a step checks": edit(func(s steps) {
				s[2].Verification = task.Verification{Commands: []string{"x"}, Dir: "sub", TimeoutSeconds: 5}
			}),
			"add a gate":           edit(func(s steps) { s[1].Gate = &task.Gate{ID: "h", Question: "?"} }),
			"add a glob":           edit(func(s steps) { s[0].Verification.Protect = []string{"*_test.go", "Makefile"} }),
			"raise the threshold":  edit(func(s steps) { s[0].Methodology.Config.CoverageThreshold = 90 }),
			"raise the timeout":    edit(func(s steps) { s[0].Verification.TimeoutSeconds = 0 }),
			"reword name and goal": edit(func(s steps) { s[0].Name, s[0].Description = "new", "new" }),
		},
		false: {
			"remove the step":        func(s steps) steps { return s[1:] },
			"remove a later step":    func(s steps) steps { return s[:2] },
			"reorder":                func(s steps) steps { return steps{s[0], s[2], s[1]} },
			"put the step off":       func(s steps) steps { return append(steps{plain("new")}, s...) },
			"change an id":           edit(func(s steps) { s[1].ID = "renamed" }),
			"remove a check":         edit(func(s steps) { s[0].Verification.Commands = []string{"test"} }),
			"edit a check":           edit(func(s steps) { s[1].Verification.Commands = []string{"test || true"} }),
			"run before protected":   edit(func(s steps) { s[0].Verification.Commands = []string{"swap", "test", "lint"} }),
			"make checks optional":   edit(func(s steps) { s[1].Verification.MustPass = new(false) }),
			"change cwd":             edit(func(s steps) { s[1].Verification.Dir = "empty" }),
			"add setup":              edit(func(s steps) { s[1].Verification.Setup = []string{"x"} }),
			"lower the timeout":      edit(func(s steps) { s[0].Verification.TimeoutSeconds = 1 }),
			"remove a glob":          edit(func(s steps) { s[0].Verification.Protect = nil }),
			"remove the gate":        edit(func(s steps) { s[0].Gate = nil }),
			"reword the question":    edit(func(s steps) { s[0].Gate.Question = "Is it Tuesday?" }),
			"lower the threshold":    edit(func(s steps) { s[0].Methodology.Config.CoverageThreshold = 79.9 }),
			"drop test_first":        edit(func(s steps) { s[0].Methodology.Config.TestFirst = false }),
			"change the method":      edit(func(s steps) { s[0].Methodology.Type = methodology.None }),
			"hide it among the good": edit(func(s steps) { s[0].Name, s[0].Gate = "better", nil }),
		},
	} {
		for name, change := range amendments {
			t.Run(name, func(t *testing.T) {
				f := start(t, guarded()...)
				res := f.amend(change(guarded())...)
				assert.NotEmpty(t, res.Edits)
				require.Equal(t, atOnce, res.Waiting == nil, "%q", res.Edits)
				if !atOnce {
					assert.Empty(t, cmp.Diff(onePhase(guarded()...), f.status().Task.Phases))
					approved, err := f.approve(res.Waiting.ID)
					require.NoError(t, err)
					assert.Nil(t, approved.Closed)
				}
				amended := f.status().Task
				assert.Empty(t, cmp.Diff(onePhase(change(guarded())...), amended.Phases))
				assert.Equal(t, amended.Phases[0].Steps[0].ID, amended.StepID)
				assert.Empty(t, amended.Requests)
			})
		}
	}
}

func TestLongerTimeoutKeepsAProofAndANewCheckDoesNot(t *testing.T) {
	step := checked("a")
	f := start(t, step)
	f.verify(tasktest.Reply{})
	step.Verification.TimeoutSeconds = 3600
	f.amend(step)
	assert.Empty(t, f.blockers())
	step.Verification.Commands = []string{"test", "lint"}
	f.amend(step)
	assert.Equal(t, []task.BlockerKind{task.BlockStale}, f.blockers())
}

func TestWaitingAmendmentLastsOnlyWhileItFits(t *testing.T) {
	f := start(t, plain("a"), checked("b"), plain("c"))
	waiting := f.amend(plain("a"), plain("b"), plain("c")).Waiting
	assert.Equal(t, waiting, f.amend(plain("a"), plain("b"), plain("c")).Waiting, "asking again changes nothing")
	assert.Len(t, f.advance().Task.Requests, 1)

	f.verify(tasktest.Reply{})
	res := f.advance()
	assert.Empty(t, res.Task.Requests, "it would now change a finished step")
	assert.Contains(t, res.Warnings[0], waiting.ID)

	_, err := f.Amend(f.ctx, task.AmendRequest{Phases: onePhase(plain("a"), checked("b"))})
	require.ErrorIs(t, err, task.ErrInvalid, "no step would be left to work on")
}

func TestApprovalDoesNotSurviveAChangeOfItsGate(t *testing.T) {
	f := start(t, gated("a"), plain("b"))
	other := gated("a")
	other.Gate.Question = "Something else?"
	waiting := f.amend(other, plain("b")).Waiting
	_, err := f.Pause(f.ctx, task.PauseRequest{})
	require.NoError(t, err)
	for _, id := range []string{"g-a", waiting.ID} {
		_, err = f.approve(id)
		require.NoError(t, err)
	}
	assert.Equal(t, []task.BlockerKind{task.BlockGate}, f.blockers())
}
