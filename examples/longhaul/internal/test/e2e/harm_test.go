//go:build unix

package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/examples/longhaul/internal/cli"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
)

// shell runs a script in a directory, with more variables.
func shell(dir testenv.Dir, script string, env ...string) string {
	dir.T.Helper()
	cmd := exec.Command("/bin/sh", "-ec", script)
	cmd.Dir = dir.Path
	cmd.Env = append(append(os.Environ(), "GIT_AUTHOR_NAME=T", "GIT_COMMITTER_NAME=T", "EMAIL=t@example.com"), env...)
	out, err := cmd.CombinedOutput()
	require.NoError(dir.T, err, "%s", out)
	return strings.TrimSpace(string(out))
}

// withGit returns a pool whose git runs script first, with the real git in $git.
func (p pool) withGit(script string) pool {
	git, err := exec.LookPath("git")
	require.NoError(p.T, err)
	bin := testenv.NewDir(p.T)
	bin.Script("git", "git='"+git+"'\n"+script+"\nexec \"$git\" \"$@\"")
	return p.inProcesses("PATH=" + bin.Path + ":" + os.Getenv("PATH"))
}

func TestAMergeDoesNotReplaceAnIgnoredFile(t *testing.T) {
	repo := testenv.NewRepo(t, ".gitignore", ".env\n")
	repo.Write(".env", "the user's")
	p := newPool(t).createIn(repo, step("a"))
	p.plan(subtask("x"))
	x := p.worktree("x")
	x.Write(".gitignore", "")
	x.Write(".env", "the subtask's")

	assert.Contains(t, p.refused(task.ErrConflict, "plan_update", report("x", "done")...).Error, "would replace .env")
	assert.Equal(t, "the user's.env\n", repo.Read(".env")+repo.Read(".gitignore"))

	require.NoError(t, os.Rename(repo.Join(".env"), testenv.NewDir(t).Join("env")))
	p.done("x")
	assert.Equal(t, "the subtask's", repo.Read(".env"))
}

func TestAMergeIntoAWorktreeDoesNotReplaceAnIgnoredFile(t *testing.T) {
	repo := testenv.NewRepo(t, ".gitignore", "data\nlocal\n")
	repo.Write("local", "tracked at first")
	repo.Git("add", "--force", "local")
	repo.CommitAll("more")
	p := newPool(t).createIn(repo, step("a"))
	p.plan(subtask("x"))
	x := p.worktree("x")
	x.Write("data/rows", "a night's download")
	x.Git("rm", "--quiet", "--cached", "local")
	repo.Write("data", "a file")
	repo.Git("add", "--force", "data")

	refusal := p.refused(task.ErrConflict, "plan_update", report("x", "done")...).Error
	assert.Contains(t, refusal, "would replace data/rows in "+x.Path)
	assert.Equal(t, "a night's download", x.Read("data/rows"))
	x.Remove("data")
	p.done("x")
}

func TestAMergeWritesNothingIntoASubmodule(t *testing.T) {
	lib, repo := testenv.NewRepo(t, ".gitignore", ".env\n"), testenv.NewRepo(t)
	shell(repo, "git config submodule.recurse true; git -c protocol.file.allow=always submodule add -q "+lib.Path+" lib; git commit -qm lib; echo mine >lib/.env")
	next := shell(lib, "echo theirs >.env; git add -f .env; git commit -qm env; git rev-parse HEAD")
	repo.Sub("lib").Git("fetch", "--quiet")
	p := newPool(t).createIn(repo, step("a"))
	p.plan(subtask("x"))
	p.worktree("x").Git("update-index", "--cacheinfo", "160000,"+next+",lib")
	assert.Contains(t, p.refused(task.ErrConflict, "plan_update", report("x", "done")...).Error, "submodule lib")
	assert.Equal(t, "mine\n", repo.Read("lib/.env"))
}

func TestOrdinaryChangesOfAPathsKindLand(t *testing.T) {
	repo := testenv.NewRepo(t, ".gitignore", "*.o\nsame\n", "file", "1", "dir/sub/f", "1", "src/a", "1")
	repo.Write("src/a.o", "built")
	repo.Write("same", "on both sides")
	p := newPool(t).createIn(repo, step("a"))
	p.plan(subtask("x"))
	x := p.worktree("x")
	shell(x, "rm -r file dir src/a; mkdir file; echo 2 >file/f; ln -s file dir; echo 2 >src/b; printf 'on both sides' >same; git add -f same")
	p.done("x")
	assert.Equal(t, "2\nbuilton both sides", repo.Read("dir/f")+repo.Read("src/a.o")+repo.Read("same"))
	assertTidy(t, repo)
}

func TestTakingBackAMergeLeavesWhatWasPutThereSince(t *testing.T) {
	elsewhere := testenv.NewDir(t)
	elsewhere.Write("new", "n")
	repo := testenv.NewRepo(t, ".gitignore", "same\n", "dir/old", "old")
	repo.Write("same", "on both sides")
	p := newPool(t).createIn(repo, step("a"))
	p.plan(subtask("x"), subtask("y"))
	shell(p.worktree("x"), "rm dir/old; echo new >dir/new; printf 'on both sides' >same; git add -f same")
	killed := p.withGit(`case $* in *"read-tree -m -u"*) rm -r dir; kill -9 $PPID; exit;; esac`)
	require.NotZero(t, killed.run("call", "sag_task_plan_update", "{"+strings.Join(report("x", "done"), ",")+"}").status)

	repo.Symlink("dir", elsewhere.Path)
	p.worktree("y")
	assert.Equal(t, "non both sides", repo.Read("dir/new")+repo.Read("same"))
	assert.Equal(t, map[string]string{"new": "n"}, elsewhere.Files())
}

func TestAWorktreeWithDamagedNotesKeepsItsWork(t *testing.T) {
	p := newPool(t)
	tree := p.create(step("a"))
	p.plan(subtask("x"))
	p.worktree("x").Write("work", "uncommitted")
	tree.Write(".git/worktrees/x/longhaul.json", "")
	p.done("x")
	assert.Equal(t, "uncommitted", tree.Read("work"))
}

// openCommit starts a git commit that holds its lock until the returned function is called.
func openCommit(dir testenv.Dir) (finish func()) {
	signals := testenv.NewDir(dir.T)
	signals.Script("editor", `cd "$(dirname "$0")"; touch open; while [ ! -e done ]; do sleep 0.05; done; echo message >"$1"`)
	dir.Write("f", "the person's")
	commit := exec.CommandContext(dir.T.Context(), "git", "-c", "user.name=T", "-c", "user.email=t@example.com", "commit", "--all")
	commit.Dir, commit.Env = dir.Path, append(os.Environ(), "GIT_EDITOR="+signals.Join("editor"))
	require.NoError(dir.T, commit.Start())
	signals.Await("open")
	return func() {
		signals.Write("done", "")
		require.NoError(dir.T, commit.Wait(), "the person's commit")
	}
}

func TestRecoveryRemovesOnlyTheLocksOfOurDeadGit(t *testing.T) {
	t.Parallel()
	const killedInReset = `case $* in "reset "*) %s kill -9 $PPID; exit;; esac`
	start := func(t *testing.T, before string) (pool, testenv.Dir) {
		repo := testenv.NewRepo(t, "f", "1")
		p := newPool(t).createIn(repo, step("a"), step("b"))
		require.NotZero(t, p.withGit(fmt.Sprintf(killedInReset, before)).run("call", "sag_task_advance").status)
		return p, repo
	}
	t.Run("a commit is open in another worktree", func(t *testing.T) {
		p, repo := start(t, "touch .git/index.lock;")
		other := testenv.NewDir(t).Sub("other")
		repo.Git("worktree", "add", "--quiet", "-b", "side", other.Path)
		repo.Write(".git/config.lock", "")
		finish := openCommit(other)
		assert.Empty(t, p.ok("advance", `"from_step":"a"`).Blockers)
		assert.False(t, repo.Exists(".git/index.lock"))
		assert.True(t, repo.Exists(".git/config.lock"))
		finish()
	})
	t.Run("a commit is open in the same one", func(t *testing.T) {
		p, repo := start(t, "")
		finish := openCommit(repo)
		assert.Contains(t, p.call("advance").raw, "another git command holds")
		finish()
	})
	t.Run("the lock was made long after", func(t *testing.T) {
		p, repo := start(t, "")
		repo.Write(".git/index.lock", "")
		require.NoError(t, os.Chtimes(repo.Join(".git/index.lock"), time.Time{}, time.Now().Add(time.Minute)))
		assert.Contains(t, p.call("advance").raw, "another git command holds")
		assert.True(t, repo.Exists(".git/index.lock"))
	})
}

func TestAnEditThatIsHiddenFromGitIsNotCommitted(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"skip-worktree", "assume-unchanged"} {
		t.Run(flag, func(t *testing.T) {
			repo := testenv.NewRepo(t, "settings", "shared")
			repo.Git("update-index", "--"+flag, "settings")
			p := newPool(t).createIn(repo, step("a"), step("b"))
			p.ok("advance") // the flag alone is no obstacle
			repo.Write("settings", "mine")
			p.plan(subtask("x"))
			cause := "settings is hidden from git status by --" + flag

			assert.Contains(t, fmt.Sprint(p.status().Warnings), cause)
			assert.Contains(t, p.refused(task.ErrConflict, "commit", `"message":"m"`).Error, cause)
			assert.Contains(t, p.refused(task.ErrConflict, "dispatch", `"use_worktree":true`).Error, cause)
			assert.Contains(t, p.fails("waive", "t", "--reason", "r"), cause)
			p.ok("plan_update", report("x", "skipped")...)
			assert.Contains(t, p.refused(task.ErrConflict, "advance").Error, cause)
			assert.Equal(t, "shared mine", repo.Git("show", "HEAD:settings")+" "+repo.Read("settings"))
			other := pool{Dir: testenv.NewDir(t).Sub("pool")}.with("--allow-workdir", repo.Path)
			assert.Contains(t, other.refused(task.ErrConflict, "create", id("u"), `"name":"U"`, member("workdir", repo.Path), phases(step("a"))).Error, cause)

			repo.Git("update-index", "--no-"+flag, "settings")
			p.ok("advance")
			assert.Equal(t, "mine", repo.Git("show", "HEAD:settings"))
		})
	}
}

func TestCreateNamesAFileThatNeedsRenormalizing(t *testing.T) {
	repo := testenv.NewRepo(t, "old.txt", "a\r\n")
	repo.Write(".gitattributes", "*.txt text\n")
	repo.Git("add", ".gitattributes")
	repo.Git("commit", "--quiet", "--message", "attributes")
	p := newPool(t, "--allow-workdir", repo.Path)
	refusal := p.refused(task.ErrConflict, "create", id("t"), `"name":"T"`, member("workdir", repo.Path), phases(step("a"))).Error
	assert.Regexp(t, `old\.txt.*git add --renormalize`, refusal)
	shell(repo, "git add --renormalize . && git commit -qm endings")
	p.createIn(repo, step("a"))
}

func TestConflictMarkersAreNotCommitted(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ script, want string }{
		"cherry-pick":            {"git cherry-pick side || git add f", "cherry-pick is in progress"},
		"revert":                 {"git revert --no-edit side || git add f", "revert is in progress"},
		"merge":                  {"git merge side || git add f", "merge is in progress"},
		"cherry-pick, no commit": {"! git cherry-pick -n side", "unresolved conflicts"},
		"stash":                  {"git checkout -q side; echo x >f; git stash; git checkout -q trunk; ! git stash pop", "unresolved conflicts"},
	} {
		for _, format := range []string{"default", "reftable"} {
			t.Run(name+"/"+format, func(t *testing.T) {
				var env []string
				if format == "reftable" {
					env = testenv.NeedsReftable(t)
				}
				repo := testenv.NewDir(t)
				shell(repo, `git init -qb trunk; echo 0 >f; git add f; git commit -qm 0
					git checkout -qb side; echo side >f; git commit -qam side; git checkout -q trunk; echo trunk >f; git commit -qam trunk`, env...)
				p := newPool(t).inProcesses(env...).createIn(repo, step("a"))
				shell(repo, c.script, env...)
				assert.Contains(t, p.refused(task.ErrConflict, "advance").Error, c.want)
				assert.Equal(t, "trunk", shell(repo, "git show HEAD:f", env...))
			})
		}
	}
}

func TestATasksOwnRepositoryWorksWhereGitDefaultsToReftable(t *testing.T) {
	env := testenv.NeedsReftable(t)
	p := newPool(t).inProcesses(env...)
	tree := p.create(step("a"), step("b"))
	require.True(t, tree.Exists(".git/reftable"))
	p.plan(subtask("x"))
	p.worktree("x").Write("f", "x")
	moved := pool{Dir: testenv.NewDir(t).Sub("moved")}.inProcesses(env...)
	require.NoError(t, os.Rename(p.Path, moved.Path))
	moved.done("x")
	moved.ok("advance")
	moved.ok("advance")
	moved.do("audit", "t")
	assert.Equal(t, "x", shell(moved.tree(), "git show main:f", env...))
}

func TestAGitThatIsTooOldIsNamed(t *testing.T) {
	p := newPool(t).withGit(`[ "$1" != version ] || exec echo "git version 2.17.1"`)
	assert.Regexp(t, `2\.17\.1.*needs 2\.38`, p.refused(task.ErrUnsupported, "create", id("t"), `"name":"T"`, phases(step("a"))).Error)
}

func TestRiskyFilesAreNamedAndWaitForAPerson(t *testing.T) {
	p := newPool(t)
	tree := p.create(step("a", check("true")))
	tree.Write("api/.env", "TOKEN=1")
	tree.Write(".env.example", "TOKEN=")
	tree.Write("deploy", "-----BEGIN OPENSSH "+"PRIVATE KEY-----\n"+strings.Repeat("b3Bl", 16)+"\n")
	for _, r := range []reply{p.status(), p.passes(), p.blocked(task.BlockDoubt, task.BlockDoubt)} {
		assert.Contains(t, r.raw, "private key (deploy)")
		assert.Contains(t, r.raw, "secrets (api/.env)")
	}
	assert.Empty(t, tree.Git("ls-tree", "HEAD", "api", "deploy"))
	p.do("approve", "t", "doubt:1")
	assert.Equal(t, ".env.example\napi/.env\ndeploy", tree.Git("show", "--format=", "--name-only", "HEAD"))
}

func TestSecretsInTheEnvironmentAreMasked(t *testing.T) {
	const token = "tok-9f8e7d6c5b4a"
	p := newPool(t).inProcesses("BILLING_API_TOKEN=" + token)
	tree := p.create(step("a", check(`echo "using $BILLING_API_TOKEN"; echo "$BILLING_API_TOKEN" >&2; test -e ok`)))
	shown := p.failsChecks().raw
	assert.Contains(t, shown, "using [$BILLING_API_TOKEN]")
	tree.Script(".git/hooks/pre-commit", `echo "hook $BILLING_API_TOKEN"; exit 1`)
	driven := p.run("run", "t", "--attempts", "1", "--agent-cmd", `sh -c 'touch ok; echo "agent $BILLING_API_TOKEN"'`)
	assert.Contains(t, driven.stdout, "hook [$BILLING_API_TOKEN]")
	assert.Contains(t, tree.Read(".sag_task_state.json"), "agent [$BILLING_API_TOKEN]")
	assert.NotContains(t, fmt.Sprint(shown, driven, p.status().raw, p.Files()), token)
}

func filesBelow(t *testing.T, dir string) (names []string) {
	require.NoError(t, filepath.WalkDir(dir, func(name string, _ fs.DirEntry, err error) error {
		names = append(names, name)
		return err
	}))
	return names
}

func TestAReadLeavesNoObjects(t *testing.T) {
	t.Parallel()
	for name, env := range map[string][]string{"git": nil, "go-git alone": {"PATH="}} {
		t.Run(name, func(t *testing.T) {
			repo := testenv.NewDir(t)
			shell(repo, "git init -q; git commit -qm first --allow-empty", "GIT_DEFAULT_REF_FORMAT=files")
			p := newPool(t).inProcesses(env...).createIn(repo, step("a", gate("g")))
			before := filesBelow(t, repo.Join(".git"))
			for i := range 3 {
				repo.Write("dir/growing.log", strings.Repeat("line\n", i+1))
				assert.Empty(t, p.status().Warnings)
				p.do("doctor")
			}
			assert.Equal(t, before, filesBelow(t, repo.Join(".git")))
		})
	}
}

func TestAWorktreeThatBringsNothingIsNotDoneWithoutAReason(t *testing.T) {
	p := newPool(t)
	tree := p.create(step("a"))
	p.plan(subtask("x"), subtask("y"))
	p.worktree("x")
	p.worktree("y").Write("f", "work")
	tree.Write("misplaced", "the work of x")
	assert.Regexp(t, "brought no change.*"+tree.Path, p.refused(task.ErrBlocked, "plan_update", report("x", "done")...).Error)
	assert.Empty(t, p.ok("plan_update", report("y", "done")...).Warnings)
}

// endless is input that never ends.
type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, strings.Repeat("[", len(p))), nil }

func TestInputThatExpandsIsRefused(t *testing.T) {
	p := newPool(t)
	long := strings.Repeat("x", 100_000)
	for _, file := range []string{
		"name: &a " + long + "\nphases: [" + strings.Repeat("*a,", 20_000) + "]",
		"name: &a {? " + long + ": 1}\nphases: [" + strings.Repeat("*a,", 20_000) + "]",
		"phases: [" + strings.Repeat("a,", 3_000_000) + "]",
	} {
		assert.Contains(t, p.runWithInput(file, "create", "-").stderr, "too large")
	}
	assert.Contains(t, p.refused(task.ErrInvalid, "create", `"phases":[`+strings.Repeat("{},", 2_000_000)+"{}]").Error, "over the limit")
	glob := strings.Repeat("{a}", 300) + "{" + strings.Repeat("a,", 15) + "a}"
	assert.Contains(t, p.refused(task.ErrInvalid, "create", id("t"), `"name":"T"`,
		phases(step("a", verification(member("protect", slices.Repeat([]string{glob}, 100)))))).Error, "multiplied out")

	var stderr strings.Builder
	assert.Zero(t, cli.Main([]string{"--root", p.Path, "hook", "claude"}, endless{}, nil, &stderr))
	assert.Contains(t, stderr.String(), "over the limit")
	out := p.runWithInput(`{"hook_event_name":"pre_llm_call","extra":{"conversation_history":[`+strings.Repeat("1,", 5_000_000)+"1]}}", "hook", "hermes")
	assert.Zero(t, out.status)
	assert.Contains(t, out.stderr, "keys and values is over the limit")
}
