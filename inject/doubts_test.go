package inject_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/inject"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

func TestADoubtIsExplainedOnce(t *testing.T) {
	var workspace tasktest.Workspace
	tasks := create(t, memstore.New(), &workspace, plain)
	f := fixture{newInjector(t, tasks, nil), t, tasks}
	workspace.Repo("t").Write(".env", "TOKEN=1")
	_, err := tasks.Advance(t.Context(), task.AdvanceRequest{})
	require.ErrorIs(t, err, task.ErrBlocked)

	block := f.block(inject.Turn{Session: "s"})
	assert.Regexp(t, `- Doubt risky_file: .*\.env.* \| To clear it: \w+`, block)
	assert.NotContains(t, block, "- Blocked:")
	assert.Regexp(t, `^\[SagTask\].*\n- Gate: awaiting approval doubt:1.*$`, f.block(inject.Turn{Session: "s"}))
}

func TestAModelThatHasClearedADoubtIsToldToAdvance(t *testing.T) {
	var workspace tasktest.Workspace
	var runner tasktest.Runner
	runner.On("test")
	tasks, err := task.NewService(memstore.New(), &workspace, &runner, nil)
	require.NoError(t, err)
	step := task.Step{ID: "a", Name: "A", Verification: task.Verification{Commands: []string{"test"}}}
	_, err = tasks.Create(t.Context(), task.CreateRequest{ID: "t", Name: "T", Phases: []task.Phase{{ID: "p", Name: "P", Steps: []task.Step{step}}}})
	require.NoError(t, err)
	f := fixture{newInjector(t, tasks, nil), t, tasks}
	verify := func() {
		_, err := tasks.Verify(t.Context(), task.VerifyRequest{})
		require.NoError(t, err)
	}
	workspace.Repo("t").Write(".env", "TOKEN=1")
	verify()
	_, err = tasks.Advance(t.Context(), task.AdvanceRequest{})
	require.ErrorIs(t, err, task.ErrBlocked)
	assert.Contains(t, f.block(inject.Turn{}), "- Next: clear the doubt")

	workspace.Repo("t").Remove(".env")
	verify()
	assert.Contains(t, f.block(inject.Turn{}), "- Next: sag_task_advance")
	assert.NotContains(t, f.block(inject.Turn{}), "risky_file")
}

func TestAQuestionAndThenItsAnswerAreInTheNextBlock(t *testing.T) {
	tasks := create(t, memstore.New(), &tasktest.Workspace{}, plain)
	f := fixture{newInjector(t, tasks, nil), t, tasks}
	turn := inject.Turn{Session: "s"}
	f.block(turn)
	_, err := tasks.Ask(t.Context(), task.AskRequest{Question: "Which currency?"})
	require.NoError(t, err)
	block := f.block(turn)
	assert.Contains(t, block, "- Question: awaiting the user's answer to question:1: Which currency?")
	assert.Contains(t, block, "do not guess")

	_, err = tasks.Answer(t.Context(), task.AnswerRequest{Text: "Euros", Actor: task.Actor{By: "tester", Via: "test"}})
	require.NoError(t, err)
	assert.Contains(t, f.block(turn), `from the user: Answer to "Which currency?": Euros`)
	assert.NotContains(t, f.block(turn), "\n")
}
