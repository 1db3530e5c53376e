package memstore_test

import (
	"testing"

	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

func TestConformance(t *testing.T) {
	tasktest.TestStore(t, func(*testing.T) task.Store { return memstore.New() })
}
