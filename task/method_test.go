package task_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/methodology"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/metrics"
	"github.com/longhaul/longhaul/task/tasktest"
)

func tdd(config methodology.Config) task.Step {
	step := checked("a")
	step.Methodology = methodology.Method{Type: methodology.TDD, Config: config}
	return step
}

func TestTDDFollowsRunsAndEdits(t *testing.T) {
	f := start(t, tdd(methodology.Config{}))
	pass, fail := func() { f.verify(tasktest.Reply{}) }, func() { f.verify(tasktest.Reply{ExitCode: 1}) }
	edit := func() { f.repo.Write("f", f.status().Fingerprint) }
	for i, move := range []struct {
		do   func()
		want methodology.TDDPhase
	}{
		{edit, methodology.Red}, {fail, methodology.Red}, {edit, methodology.Red}, {pass, methodology.Green}, {pass, methodology.Green},
		{edit, methodology.Refactor}, {pass, methodology.Refactor}, {fail, methodology.Red}, {pass, methodology.Green},
	} {
		move.do()
		require.Equal(t, move.want, f.status().TDDPhase(), "move %d", i)
	}
}

func TestOnlyARealFailureOnOtherContentIsRed(t *testing.T) {
	for name, test := range map[string]struct {
		first  tasktest.Reply
		edited bool
		red    bool
	}{
		"a failing test":    {tasktest.Reply{ExitCode: 1}, true, true},
		"a flake":           {tasktest.Reply{ExitCode: 1}, false, false},
		"a pass":            {tasktest.Reply{}, true, false},
		"a timeout":         {tasktest.Reply{TimedOut: true}, true, false},
		"not executable":    {tasktest.Reply{ExitCode: 126}, true, false},
		"command not found": {tasktest.Reply{ExitCode: 127}, true, false},
	} {
		f := start(t, tdd(methodology.Config{TestFirst: true}))
		f.verify(test.first)
		if test.edited {
			f.repo.Write("code", "x")
		}
		f.verify(tasktest.Reply{})
		if test.red {
			assert.Empty(t, f.blockers(), name)
		} else {
			assert.Equal(t, []task.BlockerKind{task.BlockTestFirst}, f.blockers(), name)
		}
	}
}

func TestCoverageMustBeReportedForThisContent(t *testing.T) {
	step := tdd(methodology.Config{CoverageThreshold: 81.5})
	step.Verification.MustPass = new(false)
	f := start(t, step)
	blocked := []task.BlockerKind{task.BlockCoverage}
	assert.Equal(t, blocked, f.blockers())
	for _, output := range []string{"ok", "TOTAL 200 37 81.49%"} {
		f.verify(tasktest.Reply{Stdout: output})
		assert.Equal(t, blocked, f.blockers(), output)
	}
	f.verify(tasktest.Reply{Stderr: "TOTAL 200 37 81.50%"})
	assert.Empty(t, f.blockers())
	f.repo.Write("untested", "x")
	assert.Equal(t, blocked, f.blockers())
}

func TestOneRunHasOneCoverageFigure(t *testing.T) {
	const packages, one, total = "ok a 1s coverage: 50%\nok b 1s coverage: 60%", "ok c 1s coverage: 100%", "total: (statements) 70%"
	for want, outputs := range map[float64][]string{50: {packages, one}, 70: {packages, total, one}, 40: {"TOTAL 40%", total}} {
		f := start(t, task.Step{ID: "a", Name: "a", Verification: task.Verification{Commands: outputs}})
		for _, output := range outputs {
			f.runner.On(output, tasktest.Reply{Stdout: output})
		}
		assert.Equal(t, []float64{want}, f.verify(tasktest.Reply{}).Task.Metrics(metrics.Step).Coverage.History)
	}
}

func TestOnlyANewHypothesisRulesOutTheLast(t *testing.T) {
	f := start(t, plain("a"))
	for _, req := range []task.DebugRequest{{Hypothesis: "floats"}, {Hypothesis: "Floats.", Fix: "cents"}, {Hypothesis: "Floats."}} {
		_, err := f.Debug(f.ctx, req)
		require.NoError(t, err)
	}
	assert.Equal(t, methodology.DebugState{Hypothesis: "Floats.", Fix: "cents"}, f.status().Task.Work.Method.Debug)

	for _, req := range []task.DebugRequest{{Hypothesis: "rounding"}, {Hypothesis: "locale", Fix: "parse commas"}} {
		_, err := f.Debug(f.ctx, req)
		require.NoError(t, err)
	}
	assert.Equal(t, []string{"Floats.", "rounding"}, f.status().Task.Work.Method.Debug.Rejected)
}

func TestMetricsScopes(t *testing.T) {
	f := start(t, checked("a"), checked("b"))
	_, err := f.Amend(f.ctx, task.AmendRequest{
		Phases: append(onePhase(checked("a"), checked("b")), task.Phase{ID: "q", Name: "Q", Steps: []task.Step{checked("c")}}),
	})
	require.NoError(t, err)
	runs := func(scope metrics.Scope) int { return f.status().Task.Metrics(scope).Verification.Runs }
	for i := range 3 {
		f.plan()
		for _, id := range []string{"st-1", "st-2", "st-3"} {
			f.mark(id, task.SubtaskDone)
		}
		f.verify(tasktest.Reply{})
		assert.Equal(t, [3]int{1, []int{1, 2, 1}[i], i + 1}, [3]int{runs(metrics.Step), runs(metrics.Phase), runs(metrics.Task)})
		f.advance()
	}
	assert.Equal(t, &metrics.Throughput{Total: 9, Done: 9}, f.status().Task.Metrics(metrics.Task).Throughput)
}
