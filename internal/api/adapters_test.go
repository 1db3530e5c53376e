//go:build unix

package api_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/local"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

// These two adapters know only what docs/embedding.md says, and have no optional interface.
// If a change to the ports makes you edit them, it breaks the adapters of others too.

func TestMain(m *testing.M) { testenv.Main(m) }

type document struct {
	data    []byte
	version int
}

func (d document) record() task.Record {
	if d.version == 0 {
		return task.Record{}
	}
	return task.Record{Doc: bytes.Clone(d.data), Revision: task.Revision(strconv.Itoa(d.version))}
}

func (d *document) swap(data []byte, from task.Revision) error {
	if d.record().Revision != from {
		return task.ErrConflict
	}
	*d = document{bytes.Clone(data), d.version + 1}
	return nil
}

type row struct {
	document
	summary task.Summary
	events  []string
}

type store struct {
	mu     sync.Mutex
	tasks  map[string]row
	active map[string]string
	rules  document
}

func newStore(*testing.T) task.Store {
	return &store{tasks: map[string]row{}, active: map[string]string{}}
}

func (s *store) Load(_ context.Context, id string) (task.Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r, ok := s.tasks[id]
	if !ok {
		return task.Record{}, task.ErrNotFound
	}
	return r.record(), nil
}

func (s *store) Save(_ context.Context, u task.Update) (task.Revision, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.tasks[u.Summary.ID]
	if err := r.swap(u.Doc, u.Revision); err != nil {
		return "", err
	}
	r.summary = u.Summary
	for _, event := range u.Events {
		r.events = append(r.events, string(event))
	}
	s.tasks[u.Summary.ID] = r
	return r.record().Revision, nil
}

func (s *store) List(context.Context) (summaries []task.Summary, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(s.tasks)) {
		summaries = append(summaries, s.tasks[id].summary)
	}
	return summaries, nil
}

func (s *store) Events(_ context.Context, id string) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		s.mu.Lock()
		events := s.tasks[id].events
		s.mu.Unlock()
		for _, event := range events {
			if !yield([]byte(event), nil) {
				return
			}
		}
	}
}

func (s *store) Active(_ context.Context, profile string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.active[profile], nil
}

func (s *store) SetActive(_ context.Context, profile, id string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.active[profile] = id
	return nil
}

func (s *store) LoadRules(context.Context) (task.Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.rules.record(), nil
}

func (s *store) SaveRules(_ context.Context, doc []byte, rev task.Revision) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.rules.swap(doc, rev)
}

type runner struct{}

func (runner) Run(ctx context.Context, c task.Command) (task.Exit, error) {
	root, err := os.OpenRoot(c.Root)
	if err != nil {
		return task.Exit{}, errors.Join(task.ErrInvalid, err)
	}
	defer root.Close()
	if _, err := root.Stat(cmp.Or(c.Dir, ".")); err != nil {
		return task.Exit{}, errors.Join(task.ErrInvalid, err)
	}
	limited := ctx
	if c.Timeout > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, c.Timeout)
		defer cancel()
	}
	cmd := exec.CommandContext(limited, "sh", "-c", c.Script)
	cmd.Dir, cmd.Stdout, cmd.Stderr = filepath.Join(c.Root, c.Dir), c.Stdout, c.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err = cmd.Run()
	switch {
	case ctx.Err() != nil:
		return task.Exit{}, ctx.Err()
	case limited.Err() != nil:
		return task.Exit{Code: -1, TimedOut: true}, nil
	case cmd.ProcessState == nil:
		return task.Exit{}, err
	}
	return task.Exit{Code: cmd.ProcessState.ExitCode()}, nil
}

func TestAStoreFromTheManualConforms(t *testing.T) { tasktest.TestStore(t, newStore) }

func TestARunnerFromTheManualConforms(t *testing.T) {
	tasktest.TestRunner(t, func(*testing.T) task.Runner { return runner{} })
}

func TestAdaptersFromTheManualCarryATask(t *testing.T) {
	ctx, project := t.Context(), testenv.NewRepo(t, task.PolicyFile, "verification: {commands: [test -s NOTES.md]}\n")
	project.Script(".git/hooks/commit-msg", `echo "Seen-By: the hook" >>"$1"`)
	host, err := local.Open(t.TempDir(), &local.Options{Store: newStore(t), Runner: runner{}, AllowWorkdirs: []string{project.Path}})
	require.NoError(t, err)
	created, err := host.Tasks.Create(ctx, task.CreateRequest{ID: "notes", Name: "Notes", Workdir: project.Path, BaseBranch: "trunk",
		Phases: []task.Phase{{ID: "write", Name: "Write", Steps: []task.Step{{ID: "draft", Name: "Draft"}}}}})
	require.NoError(t, err)
	closes := func() bool {
		verified := host.Call(ctx, "sag_task_verify", nil, nil)
		require.True(t, verified.OK, "%s", verified.JSON)
		return host.Call(ctx, "sag_task_advance", nil, nil).OK
	}

	require.False(t, closes(), "the policy's check fails")
	testenv.Dir{T: t, Path: created.Dir}.Write("NOTES.md", "All new.\n")
	require.True(t, closes())
	_, err = host.Tasks.Land(ctx, task.LandRequest{TaskID: "notes", Actor: task.Actor{By: "tester", Via: "test"}})
	require.NoError(t, err)

	assert.Equal(t, "All new.\n", project.Read("NOTES.md"))
	assert.Contains(t, project.Git("log", "--format=%B"), "Seen-By: the hook", "the runner is given git's hooks")
	listed, err := host.Tasks.List(ctx)
	require.NoError(t, err)
	require.Len(t, listed, 1)
	assert.Equal(t, task.Completed, listed[0].Status)
}
