package command_test

import (
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/command"
	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/bridge/bridgetest"
)

const script = `task=$(cat)
case $task in
where) echo "$PWD $PROBE" ;;
fail) echo "the model is down" >&2; exit 1 ;;
hang) echo partial; sleep 600 ;;
*) printf '%s\n' "$task" ;;
esac`

func TestConformance(t *testing.T) {
	bridgetest.TestAgent(t, func(t *testing.T) bridge.AgentCaller {
		agent, err := command.New([]string{"sh", "-c", script}, nil)
		require.NoError(t, err)
		return agent
	})
}

func TestAReasonOnStandardOutputIsShown(t *testing.T) {
	agent, err := command.New([]string{"sh", "-c", "echo Your trial has ended.; exit 1"}, nil)
	require.NoError(t, err)
	_, err = agent.Call(t.Context(), bridge.Call{Task: "Work.", Output: io.Discard})
	require.ErrorContains(t, err, "Your trial has ended.")
}
