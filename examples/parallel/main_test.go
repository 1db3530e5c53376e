package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/internal/testrig/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestDemoHasOneConflictAndOneGate(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out), &out)
	for beat, times := range map[string]int{"has not landed": 1, " merged\n": 3, "ship waits for a person": 1, "The task is completed": 1, opsGo("add", "mul"): 1} {
		assert.Equal(t, times, strings.Count(out.String(), beat), "%q in:\n%s", beat, &out)
	}
}
