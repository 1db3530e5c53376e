// Package local wires Longhaul's default adapters together in one call: a pool
// of files, real git repositories, and checks in the system's shell.
//
// A host that wants another store, or a sandbox for checks, builds its own
// [task.Service] and [plugin.Plugin] the way [Open] does.
package local

import (
	"cmp"
	"context"

	"go.uber.org/zap"

	"github.com/longhaul/longhaul/adapters/filestore"
	"github.com/longhaul/longhaul/adapters/gitrepo"
	"github.com/longhaul/longhaul/adapters/plugin"
	"github.com/longhaul/longhaul/adapters/shell"
	"github.com/longhaul/longhaul/task"
)

// Options holds the optional settings of [Open].
type Options struct {
	// Profile selects one of the pool's active tasks. Empty means "default".
	Profile string
	// AllowWorkdirs lists the directories in and below which a task may work
	// in place. If it is empty, every task has a repository of its own.
	AllowWorkdirs []string
	// Remote, if set, is pushed to. See [gitrepo.NewRemote].
	Remote task.Remote
	// OnEvent, if set, is told of each event once it is stored.
	OnEvent func(context.Context, task.Event)
	// Plugin holds the plugin's settings and other parts. Open sets its Tasks and Logger.
	Plugin plugin.Options
	// Logger is given to every adapter. Nil is silent.
	Logger *zap.Logger
}

// A Host is Longhaul on one pool. It holds nothing that needs closing.
type Host struct {
	// Plugin is the model's side.
	*plugin.Plugin
	// Tasks is the host's side, with the decisions that only a person may make.
	Tasks *task.Service
}

// Open returns a Host on the pool in dir, which may be one of SagTask's. The
// directory is created by the first write. opts may be nil.
func Open(dir string, opts *Options) (*Host, error) {
	opts = cmp.Or(opts, &Options{})
	store, err := filestore.New(dir, &filestore.Options{Logger: opts.Logger})
	if err != nil {
		return nil, err
	}
	workspace, err := gitrepo.New(dir, &gitrepo.Options{AllowWorkdirs: opts.AllowWorkdirs, Logger: opts.Logger})
	if err != nil {
		return nil, err
	}
	tasks, err := task.NewService(store, workspace, shell.New(&shell.Options{Logger: opts.Logger}),
		&task.Options{Profile: opts.Profile, Remote: opts.Remote, OnEvent: opts.OnEvent})
	if err != nil {
		return nil, err
	}
	parts := opts.Plugin
	parts.Tasks, parts.Logger = tasks, opts.Logger
	tools, err := plugin.New(&parts)
	if err != nil {
		return nil, err
	}
	return &Host{Plugin: tools, Tasks: tasks}, nil
}
