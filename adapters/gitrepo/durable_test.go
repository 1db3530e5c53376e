package gitrepo

import (
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/internal/system/fault"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task/repo"
)

func TestAllThatACommitAddsIsSyncedWhoeverStoredIt(t *testing.T) {
	t.Setenv("GIT_TEST_FSYNC", "1")
	for _, withGit := range []bool{true, false} {
		if !withGit && os.Getenv("GIT_DEFAULT_REF_FORMAT") == "reftable" {
			continue // go-git cannot open the repository
		}
		project := testenv.NewRepo(t)
		r, head := workspace(t, withGit).InPlace(project.Path), project.Git("rev-parse", "HEAD")
		project.Write("dir/new", "new")
		if withGit {
			project.Git("add", ".") // as an agent does, which syncs nothing
		}
		var done sync.Map
		record := func(name string, do func() error) error {
			done.Store(name, true)
			return do()
		}
		ctx := fault.WithHook(t.Context(), record)
		snapshot, err := r.Snapshot(ctx, nil)
		require.NoError(t, err)
		commit, err := r.CreateCommit(ctx, repo.Draft{Parent: head, Tree: snapshot.Tree, Message: "new\n"})
		require.NoError(t, err)
		require.NoError(t, r.AdvanceBranch(ctx, "trunk", commit))
		var want []string
		for id := range strings.FieldsSeq(project.Git("rev-parse", "HEAD", "HEAD^{tree}", "HEAD:dir", "HEAD:dir/new")) {
			want = append(want, ".git/objects/"+id[:2]+"/"+id[2:], ".git/objects/"+id[:2])
		}
		if !withGit {
			want = append(want, ".git/refs/heads")
		}
		for _, name := range want {
			_, synced := done.Load("sync " + project.Join(name))
			assert.True(t, synced, "%s, with git: %t", name, withGit)
		}
	}
}

func TestGitSyncsWhatLastsAndNothingForAPreview(t *testing.T) {
	project, trace := testenv.NewRepo(t), testenv.NewDir(t)
	r := workspace(t, true).InPlace(project.Path)
	head := project.Git("rev-parse", "HEAD")
	project.Git("config", "core.fsync", "none")
	project.Git("config", "core.fsyncMethod", "writeout-only")
	project.Write("new", "new\n")
	t.Setenv("GIT_TEST_FSYNC", "1")
	t.Setenv("GIT_TRACE2_EVENT", trace.Join("events"))
	flushes := func(do func() error) bool {
		trace.Write("events", "")
		require.NoError(t, do())
		return strings.Contains(trace.Read("events"), "hardware-flush")
	}
	var content repo.Snapshot
	var commit repo.Commit
	assert.False(t, flushes(func() (err error) { _, err = r.Preview(t.Context(), head, nil); return err }), "a preview")
	assert.True(t, flushes(func() (err error) { content, err = r.Snapshot(t.Context(), nil); return err }), "new files")
	assert.False(t, flushes(func() (err error) { _, err = r.Snapshot(t.Context(), nil); return err }), "a temporary index")
	assert.True(t, flushes(func() (err error) {
		commit, err = r.CreateCommit(t.Context(), repo.Draft{Parent: head, Tree: content.Tree, Message: "new\n"})
		return err
	}), "a commit")
	assert.True(t, flushes(func() error { return r.SetBranch(t.Context(), "trunk", head, commit.ID) }), "a branch")
}
