//go:build unix

package ports

import (
	"context"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/gitrepo"
	"github.com/longhaul/longhaul/adapters/shell"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/evidence"
	"github.com/longhaul/longhaul/task/repo"
	"github.com/longhaul/longhaul/task/tasktest"
)

type repoWithoutPolicy struct{ task.Repo }

func (repoWithoutPolicy) Policy(context.Context, string) (*task.Policy, error) { return nil, nil }

type branchWithoutSigners struct{ repo.BranchRepo }

func (b branchWithoutSigners) Policy(ctx context.Context, commit string) (*task.Policy, error) {
	policy, err := b.BranchRepo.Policy(ctx, commit)
	if policy != nil {
		policy.Signers = nil
	}
	return policy, err
}

type historyWithoutPolicy struct{ evidence.History }

func (historyWithoutPolicy) Policy(context.Context, string) (*task.Policy, error) {
	return nil, nil
}

type unconfinedRepo struct{ task.Repo }

func (unconfinedRepo) ConfineHooks(task.Runner, task.Command) {}

type unconfinedBranch struct{ repo.BranchRepo }

func (unconfinedBranch) ConfineHooks(task.Runner, task.Command) {}

type falseConfiner struct{ task.Runner }

func (falseConfiner) Confines(c task.Command) bool { return c.Sandbox != nil }

func unchanged[Port any](port Port) Port { return port }

func projectWith(repo func(task.Repo) task.Repo, branch func(repo.BranchRepo) repo.BranchRepo) func(*testing.T) tasktest.ProjectFixture {
	return func(t *testing.T) tasktest.ProjectFixture {
		h := newHost(t, nil)
		h.project.Git("branch", "--move", "main")
		return tasktest.ProjectFixture{
			Workspace: wrappingWorkspace{h.workspace, repo, branch}, Dir: h.project.Path,
			Write: func(dir, path, content string) { testenv.Dir{T: t, Path: dir}.Write(path, content) },
			Read:  func(dir, path string) string { return testenv.Dir{T: t, Path: dir}.Read(path) },
			Hook:  func(dir, name, script string) { testenv.Dir{T: t, Path: dir}.Script(".git/hooks/"+name, script) },
		}
	}
}

// Each broken adapter has a suite, the case of that suite that must fail, and the rule that it must name.
var brokenAdapters = map[string]struct {
	suite        func(*testing.T)
	failing, why string
}{
	"a Repo that ignores a policy": {func(t *testing.T) {
		tasktest.TestRepo(t, func(t *testing.T) tasktest.RepoFixture {
			h := newHost(t, nil)
			return tasktest.RepoFixture{Repo: repoWithoutPolicy{h.workspace.Own("t")}, Write: h.pool.Sub("t").Write, Remove: h.pool.Sub("t").Remove}
		})
	}, "Policy", "the policy is the commit's"},
	"a BranchRepo that ignores a policy's signers": {func(t *testing.T) {
		tasktest.TestBrancher(t, projectWith(unchanged, func(r repo.BranchRepo) repo.BranchRepo { return branchWithoutSigners{r} }))
	}, "Policy/Branch", "the policy's signers"},
	"a History that ignores a policy": {func(t *testing.T) {
		f := projectWith(unchanged, unchanged)(t)
		history, err := gitrepo.OpenHistory(f.Dir, shell.New(nil))
		require.NoError(t, err)
		tasktest.TestHistory(t, f, historyWithoutPolicy{history})
	}, "", "the policy:"},
	"a Repo that ignores ConfineHooks": {func(t *testing.T) {
		tasktest.TestBrancher(t, projectWith(func(r task.Repo) task.Repo { return unconfinedRepo{r} }, unchanged))
	}, "ConfineHooks/InPlace", "a confined hook does not run on the host"},
	"a BranchRepo that ignores ConfineHooks": {func(t *testing.T) {
		tasktest.TestBrancher(t, projectWith(unchanged, func(r repo.BranchRepo) repo.BranchRepo { return unconfinedBranch{r} }))
	}, "ConfineHooks/Branch", "a confined hook does not run on the host"},
	"a Confiner that does not confine": {func(t *testing.T) {
		tasktest.TestRunner(t, func(*testing.T) task.Runner { return falseConfiner{shell.New(nil)} })
	}, "Confines", "cannot read another work tree"},
}

// A suite that fails would fail this test too, so each runs in a process of its own.
func TestTheSuitesFailABrokenAdapter(t *testing.T) {
	const variable = "PORTS_BROKEN_ADAPTER"
	if name := os.Getenv(variable); name != "" {
		brokenAdapters[name].suite(t)
		return
	}
	t.Parallel()
	self := t.Name()
	for name, broken := range brokenAdapters {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			out, err := testenv.Self(t, variable+"="+name, "-test.run=^"+self+"$/"+broken.failing).CombinedOutput()
			require.Error(t, err, "%s", out)
			assert.Contains(t, string(out), broken.why)
		})
	}
}
