package longhaul_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"reflect"
	"testing"

	"github.com/longhaul/longhaul/adapters/plugin"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/filestore"
	"github.com/longhaul/longhaul/adapters/gitrepo"
	"github.com/longhaul/longhaul/adapters/local"
	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/adapters/pgstore"
	"github.com/longhaul/longhaul/adapters/shell"
	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/inject"
	"github.com/longhaul/longhaul/orchestrate"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
	"github.com/longhaul/longhaul/workflow"
)

// call calls a method with a context, and the zero value of every other argument.
func call(t *testing.T, method reflect.Value) (err error) {
	var args []reflect.Value
	for in := range method.Type().Ins() {
		switch in {
		case reflect.TypeFor[context.Context]():
			args = append(args, reflect.ValueOf(t.Context()))
		case reflect.TypeFor[string]():
			args = append(args, reflect.ValueOf("t"))
		case reflect.TypeFor[*workflow.Session]():
			args = append(args, reflect.New(in.Elem()))
		default:
			args = append(args, reflect.Zero(in))
		}
	}
	invoke := method.Call
	if method.Type().IsVariadic() {
		invoke = method.CallSlice
	}
	for _, result := range invoke(args) {
		if result.Kind() == reflect.Func && result.Type().CanSeq2() {
			for _, last := range result.Seq2() {
				result = last
			}
		}
		if e, ok := reflect.TypeAssert[error](result); ok {
			err = e
		}
	}
	return err
}

// A value that no constructor has made either works or gives an error.
func TestZeroValuesDoNotPanic(t *testing.T) {
	cwd := t.TempDir()
	t.Chdir(cwd)
	for _, zero := range []any{
		&task.Service{}, &task.Reader{}, &task.Coordinator{}, &orchestrate.Orchestrator{}, &orchestrate.Driver{}, &inject.Injector{},
		&bridge.Bridge{}, &workflow.Workflow{}, &plugin.Plugin{}, &local.Host{}, &memstore.Store{}, &shell.Runner{},
		&filestore.Store{}, &pgstore.Store{}, &gitrepo.Workspace{}, &gitrepo.Remote{},
	} {
		for method, value := range reflect.ValueOf(zero).Methods() {
			t.Run(fmt.Sprintf("%T.%s", zero, method.Name), func(t *testing.T) {
				assert.NotPanics(t, func() { _ = call(t, value) })
			})
		}
	}
	litter, err := os.ReadDir(cwd)
	require.NoError(t, err)
	assert.Empty(t, litter, "none takes the current directory for its own")

	_, err = new(task.Service).Get(t.Context(), "t")
	require.ErrorIs(t, err, task.ErrInvalid)
	require.Error(t, new(plugin.Plugin).Call(t.Context(), "sag_task_list", nil, nil).Err)
	tasktest.TestStore(t, func(*testing.T) task.Store { return &memstore.Store{} })
	exit, err := new(shell.Runner).Run(t.Context(), task.Command{Script: "exit 3", Root: cwd, Stdout: io.Discard, Stderr: io.Discard})
	require.NoError(t, err)
	assert.Equal(t, 3, exit.Code)
}
