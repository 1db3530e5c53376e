package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/internal/testrig/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestQuickstartTellsItsStoryInOrder(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	rest := out.String()
	for _, beat := range []string{
		"scripted", "`go test ./...` exited 1", "refused (blocked)", "1 check passed", "waits for a person",
		"refused (forbidden)", "The task is completed", "Longhaul-Checks: proven", "Longhaul-Approved-By: scripted person",
	} {
		var found bool
		_, rest, found = strings.Cut(rest, beat)
		require.True(t, found, "%q is missing or out of order in:\n%s", beat, &out)
	}
}
