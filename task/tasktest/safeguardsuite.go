package tasktest

import (
	"context"
	"testing"

	"github.com/longhaul/longhaul/internal/pure/expect"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/check"
	"github.com/longhaul/longhaul/task/repo"
)

// eachPlacement runs test on each kind of repository that a workspace returns. open returns a new
// handle on it, and hooksDir is the root of the repository that holds its hooks.
func (s branchSuite) eachPlacement(test func(s branchSuite, open func() task.Repo, hooksDir string)) {
	own := s.Workspace.Own("own")
	expect.NoError(s.t, own.Init(s.ctx))
	for _, placement := range []struct {
		name, hooksDir string
		open           func() task.Repo
	}{
		{"Own", own.Dir(), func() task.Repo { return s.Workspace.Own("own") }},
		{"InPlace", s.Dir, func() task.Repo { return s.Workspace.InPlace(s.Dir) }},
		{"Branch", s.Dir, func() task.Repo { return s.Workspace.Branch(s.Dir, "t", "main") }},
	} {
		s.t.Run(placement.name, func(t *testing.T) {
			inner := s
			inner.t = t
			test(inner, placement.open, placement.hooksDir)
		})
	}
}

func (s branchSuite) readsWholePolicy() {
	const source = `{"verification": {"commands": ["test"], "protect": ["Makefile"], "setup": ["fetch"]}, "sandbox": {"env": ["CI"]},
		"signers": ["owner ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB"]}`
	s.eachPlacement(func(s branchSuite, open func() task.Repo, _ string) {
		commit := s.commit(open(), task.PolicyFile, source)
		s.Write(open().Dir(), task.PolicyFile, "{}")
		policy := must[*task.Policy](s.t)(open().Policy(s.ctx, commit))
		expect.Equal(s.t, policy != nil, true, "a policy that is committed is found")
		checks := task.Verification{Commands: []string{"test"}, Protect: []string{"Makefile"}, Setup: []string{"fetch"}}
		expect.Equal(s.t, policy.Verification, checks, "the policy's checks")
		expect.Equal(s.t, policy.Sandbox, &task.Sandbox{Env: []string{"CI"}}, "the policy's sandbox")
		expect.Equal(s.t, len(policy.Signers), 1, "the policy's signers")
	})
}

// A hookRecorder runs nothing, and answers each command with one exit status.
type hookRecorder struct {
	code int
	got  []task.Command
}

func (r *hookRecorder) Run(_ context.Context, c task.Command) (task.Exit, error) {
	r.got = append(r.got, c)
	return task.Exit{Code: r.code}, nil
}

func (s branchSuite) confinesHooks() {
	expect.Equal(s.t, s.Hook != nil, true, "the fixture can install a hook")
	s.eachPlacement(func(s branchSuite, open func() task.Repo, hooksDir string) {
		s.Write(open().Dir(), "work", "new\n")
		head, snapshot := must[repo.Head](s.t)(open().Head(s.ctx)), must[repo.Snapshot](s.t)(open().Snapshot(s.ctx, nil))
		draft := repo.Draft{Parent: head.Commit, Tree: snapshot.Tree, Message: "Work\n"}
		commits := func(repo task.Repo) bool {
			_, err := repo.Prepare(s.ctx, draft)
			return err == nil
		}
		like := task.Command{TaskID: "t", Sandbox: &task.Sandbox{Env: []string{"CI"}}}
		confined := func(runner task.Runner) task.Repo {
			repo := open()
			repo.ConfineHooks(runner, like)
			return repo
		}
		// The hook fails if it really runs, so a commit shows that only the runner had it.
		s.Hook(hooksDir, "pre-commit", "exit 1")
		if commits(open()) {
			s.t.Skip("the repository runs no hooks")
		}
		passing := &hookRecorder{}
		expect.Equal(s.t, commits(confined(passing)), true, "a confined hook does not run on the host")
		expect.Equal(s.t, len(passing.got), 1, "a confined hook is given to the runner")
		got := passing.got[0]
		expect.Equal(s.t, task.Command{Purpose: got.Purpose, TaskID: got.TaskID, Sandbox: got.Sandbox},
			task.Command{Purpose: check.ForHook, TaskID: like.TaskID, Sandbox: like.Sandbox}, "a hook's command is like the given one")
		expect.Equal(s.t, commits(open()), false, "confining one handle leaves the others as they were")
		expect.Equal(s.t, commits(confined(&hookRecorder{code: 1})), false, "a hook that fails in the runner refuses the commit")
	})
}
