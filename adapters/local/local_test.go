package local_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/local"
	"github.com/longhaul/longhaul/adapters/plugin"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestOpenDoesNotDropAHostsOwnService(t *testing.T) {
	other, err := local.Open(t.TempDir(), nil)
	require.NoError(t, err)
	_, err = local.Open(t.TempDir(), &local.Options{Plugin: plugin.Options{Tasks: other.Tasks}})
	require.ErrorIs(t, err, task.ErrInvalid)
}
