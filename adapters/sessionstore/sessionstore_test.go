package sessionstore_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/sessionstore"
	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/bridge/bridgetest"
)

func TestConformance(t *testing.T) {
	bridgetest.TestSessions(t, func(t *testing.T) bridge.Sessions {
		store, err := sessionstore.New(filepath.Join(t.TempDir(), "new"))
		require.NoError(t, err)
		return store
	})
}
