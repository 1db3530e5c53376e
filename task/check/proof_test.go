package check_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/task/check"
	"github.com/longhaul/longhaul/task/doubt"
)

func TestAResultTellsAFailingTestFromOtherEndings(t *testing.T) {
	for _, c := range []struct {
		result             check.Result
		says               string
		passed, testFailed bool
	}{
		{check.Result{}, "passed", true, false},
		{check.Result{ExitCode: 1}, "exited 1", false, true},
		{check.Result{ExitCode: 127}, "exited 127", false, false},
		{check.Result{TimedOut: true}, "timed out", false, false},
		{check.Result{NoTests: true}, "passed, but ran no tests", true, false},
		{check.Result{NoTests: true, ExitCode: 5}, "ran no tests and exited 5", false, false},
	} {
		c.result.Command = "test"
		assert.Equal(t, "`test` "+c.says, c.result.String())
		assert.Equal(t, c.passed, c.result.Passed(), c.says)
		assert.Equal(t, c.testFailed, c.result.TestFailed(), c.says)
	}
}

func TestOnlyAWholeRunOnUnchangedFilesPasses(t *testing.T) {
	results := []check.Result{{}, {ExitCode: 1, Advisory: true}}
	assert.True(t, check.Proof{Results: results}.Passed())
	assert.False(t, check.Proof{Results: results, Interrupted: true}.Passed())
	assert.False(t, check.Proof{Results: results, Disturbed: []string{"a.go"}}.Passed())
	assert.False(t, check.Proof{Results: []check.Result{{}, {ExitCode: 1}}}.Passed())
}

func TestAFailureIsObjectedToBeforeARunWithNoTests(t *testing.T) {
	results := []check.Result{{NoTests: true, Advisory: true}, {NoTests: true}, {ExitCode: 1}}
	assert.Same(t, &results[2], check.FirstObjection(results))
	assert.Same(t, &results[1], check.FirstObjection(results[:2]))
	assert.Nil(t, check.FirstObjection(results[:1]))
}

func TestTheLowestTotalIsTheCoverageThatCounts(t *testing.T) {
	results := []check.Result{
		{}, {Coverage: new(30.0), LowestOf: 2}, {Coverage: new(10.0), LowestOf: 3},
		{Coverage: new(90.0)}, {Coverage: new(80.0)}, {Coverage: new(5.0), LowestOf: 2},
	}
	assert.Same(t, &results[4], check.Proof{Results: results}.Coverage())
	assert.Same(t, &results[2], check.Proof{Results: results[:3]}.Coverage(), "without a total, the lowest package counts")
	assert.Nil(t, check.Proof{Results: results[:1]}.Coverage())
}

func TestOutputWithNoFigureKeepsTheCoverage(t *testing.T) {
	const report = "total:\t(statements)\t81.5%\n"
	assert.Equal(t, new(81.5), check.Result{}.WithCoverage(report).WithCoverage("").Coverage)
}

func TestAPassHasADoubtForEachWeakness(t *testing.T) {
	p := check.Proof{
		Results:   []check.Result{{Command: "fine"}, {Command: "test", NoTests: true}, {Command: "lint", ExitCode: 1, Advisory: true}},
		Rewritten: []string{"a.go"},
		Unseen:    []string{"b.go"},
	}
	require.True(t, p.Passed())
	assert.Equal(t, []doubt.Doubt{
		{Kind: doubt.WeakCheck, Message: "`test` passed, but ran no tests"},
		{Kind: doubt.WeakCheck, Message: "`lint` exited 1"},
		{Kind: doubt.OtherFiles, Message: "a check rewrote a.go and left the content as it was, so it may have judged other content"},
		{Kind: doubt.OtherFiles, Message: "the checks did not see files that a sparse checkout leaves out, such as b.go"},
	}, p.Doubts())
}
