package check_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/task/check"
)

type runnerFunc func(check.Command) (check.Exit, error)

func (f runnerFunc) Run(_ context.Context, c check.Command) (check.Exit, error) { return f(c) }

func TestCaptureKeepsBothEndsOfTheOutputAndMasksSecrets(t *testing.T) {
	const token = "q7Zr2kLw9XbT4mVn8sYd"
	runner := runnerFunc(func(c check.Command) (check.Exit, error) {
		fmt.Fprint(c.Stdout, "first\n", strings.Repeat("filler\n", 10_000), "last\n")
		fmt.Fprintln(c.Stderr, "the token is", token)
		return check.Exit{Code: 3}, errors.New("refused " + token)
	})
	var live strings.Builder
	result, warning, err := check.Capture(t.Context(), runner, check.Command{Script: "test", Stdout: &live}, []string{"API_TOKEN=" + token})

	require.ErrorContains(t, err, "refused")
	assert.Empty(t, warning)
	assert.Equal(t, "`test` exited 3", result.String())
	assert.Regexp(t, `(?s)^first\n.*last\n$`, result.Stdout)
	assert.Less(t, len(result.Stdout), 10_000)
	assert.Equal(t, 10_000, strings.Count(live.String(), "filler"), "the live output is not shortened")
	for _, output := range []string{result.Stderr, live.String()} {
		assert.Contains(t, output, "the token is")
	}
	assert.NotContains(t, result.Stderr+live.String()+err.Error(), token)
}

func TestCaptureReadsTheOutcomeFromOutputThatItDoesNotKeep(t *testing.T) {
	filler := strings.Repeat("filler\n", 2000)
	for exit, want := range map[check.Exit]bool{{Code: 101}: true, {}: false, {Code: -1, TimedOut: true}: false} {
		runner := runnerFunc(func(c check.Command) (check.Exit, error) {
			fmt.Fprint(c.Stdout, filler, "test adds ... \x1b[32mok\x1b[0m\n", filler)
			fmt.Fprint(c.Stderr, filler, "error: could not compile `m`\n", filler)
			return exit, nil
		})
		result, _, err := check.Capture(t.Context(), runner, check.Command{Script: "test"}, nil)
		require.NoError(t, err)
		assert.Equal(t, want, result.BuildFailed, exit)
		assert.Equal(t, []string{"adds"}, result.PassedTests)
	}
}
