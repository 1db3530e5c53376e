package task_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/methodology"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

// A relisting store changes the summaries that it lists.
type relisting struct {
	task.Store
	change func(task.Summary) task.Summary
}

func (s relisting) List(ctx context.Context) ([]task.Summary, error) {
	summaries, err := s.Store.List(ctx)
	for i := range summaries {
		summaries[i] = s.change(summaries[i])
	}
	return summaries, err
}

func TestAListingIsTheSameHoweverAStoreMakesItsSummaries(t *testing.T) {
	f := start(t, plain("a"), gated("b"))
	f.advance()
	create := func(req task.CreateRequest, step task.Step) {
		req.Name, req.Phases = req.ID, onePhase(step)
		_, err := f.Create(f.ctx, req)
		require.NoError(t, err)
	}
	must := func(_ task.Result, err error) { require.NoError(t, err) }
	_, err := f.Advance(f.ctx, task.AdvanceRequest{})
	require.ErrorIs(t, err, task.ErrBlocked)

	create(task.CreateRequest{ID: "choosing"}, task.Step{ID: "s", Name: "S", Methodology: methodology.Method{Type: methodology.Brainstorm}})
	_, err = f.Brainstorm(f.ctx, task.BrainstormRequest{Options: []methodology.Option{{Title: "A"}, {Title: "B"}, {Title: "C"}}})
	require.NoError(t, err)
	create(task.CreateRequest{ID: "stopped"}, plain("s"))
	_, err = f.Runs().BeginCall(f.ctx, "stopped", "", "work")
	require.NoError(t, err)
	_, err = f.Runs().Stop(f.ctx, "stopped", task.NeedLand, "No run stops for this")
	require.ErrorIs(t, err, task.ErrInvalid)
	_, err = f.Runs().Stop(f.ctx, "stopped", task.NeedBudget, "Spent")
	require.NoError(t, err)
	create(task.CreateRequest{ID: "dropped"}, plain("s"))
	create(task.CreateRequest{ID: "done"}, plain("s"))
	create(task.CreateRequest{ID: "orphan", After: []string{"dropped"}}, plain("s"))
	create(task.CreateRequest{ID: "waiting", After: []string{"done", "t"}}, plain("s"))
	must(f.Cancel(f.ctx, task.CancelRequest{TaskID: "dropped", Actor: person}))
	_, err = f.Advance(f.ctx, task.AdvanceRequest{TaskID: "done"})
	require.NoError(t, err)

	want, err := f.Reader().List(f.ctx)
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{"t gate", "choosing choice", "stopped budget", "orphan stuck"}, f.inbox())
	stopped, gate, waiting := want[4], want[5], want[6]
	assert.Equal(t, []int{1, 1, 2}, []int{stopped.Agents, gate.StepsClosed, gate.Steps})
	assert.Equal(t, f.mustGet("t").Requests[0].ID, gate.Needs[0].RequestID)
	assert.Equal(t, []string{"t"}, waiting.Waiting)

	for name, change := range map[string]func(task.Summary) task.Summary{
		"it keeps no outlook": func(s task.Summary) task.Summary { s.Outlook = ""; return s },
		"it reads the document": func(s task.Summary) task.Summary {
			record, err := f.store.Load(f.ctx, s.ID)
			require.NoError(t, err)
			read, err := task.Summarize(s.ID, record.Doc)
			require.NoError(t, err)
			require.Equal(t, s.Outlook, read.Outlook)
			return read
		},
	} {
		other, err := task.NewService(relisting{f.store, change}, &tasktest.Workspace{}, &tasktest.Runner{}, nil)
		require.NoError(t, err)
		got, err := other.Reader().List(f.ctx)
		require.NoError(t, err)
		for i := range got {
			got[i].Summary = want[i].Summary
		}
		assert.Equal(t, want, got, name)
	}
}

func TestATaskThatHasLostItsPlaceIsStuck(t *testing.T) {
	f := start(t, plain("a"))
	f.editDocument(`"current_step_id": "a"`, `"current_step_id": "gone"`)
	needs := f.mustGet("t").Needs()
	require.Len(t, needs, 1)
	assert.Equal(t, task.NeedStuck, needs[0].Kind)
	assert.Contains(t, needs[0].Message, `"gone"`)
}

func (f *fixture) mustGet(id string) task.Task {
	res, err := f.Get(f.ctx, id)
	require.NoError(f.t, err)
	return res.Task
}

func TestEventsCanBeReadBackwards(t *testing.T) {
	f := start(t, checked("a"))
	f.verify(tasktest.Reply{ExitCode: 2, Stdout: "ran\n", Stderr: "broke\n"})
	f.verify(tasktest.Reply{Stdout: "ok\n"})
	closed := f.advance().Closed

	var lines []string
	for before := int64(0); before != 1; {
		page, err := f.Reader().EventsBefore(f.ctx, "t", before, 2)
		require.NoError(t, err)
		for _, e := range slices.Backward(page) {
			lines, before = append(lines, fmt.Sprintf("%d %s %q", e.Seq, e.Describe(), e.Output)), e.Seq
		}
	}
	command := checked("a").Verification.Commands[0]
	assert.Equal(t, []string{
		`5 Completed ""`, `4 Step a closed as proven in ` + closed.Commit[:7] + ` ""`,
		`3 Check passed: ` + command + ` "ok"`, `2 Check failed with status 2: ` + command + ` "ran\nbroke"`, `1 Created ""`,
	}, lines)
	_, err := f.Reader().EventsBefore(f.ctx, "t", 0, 0)
	require.ErrorIs(t, err, task.ErrInvalid)
}
