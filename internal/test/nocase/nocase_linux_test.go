package nocase

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/local"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
)

// A mac has a project called blog and a pool, both on a file system that ignores case.
type mac struct {
	t          *testing.T
	home, blog testenv.Dir
	tasks      *task.Service
}

func newMac(t *testing.T, withGit bool, files ...string) mac {
	m := mac{t: t, home: mount(t)}
	m.blog = m.home.Sub("blog")
	for i := 0; i < len(files); i += 2 {
		m.blog.Write(files[i], files[i+1])
	}
	m.blog.Git("init", "--quiet", "--initial-branch=main")
	require.Equal(t, "true", m.blog.Git("config", "core.ignoreCase"), "git itself finds that case is ignored")
	m.blog.CommitAll("first")
	path := os.Getenv("PATH")
	if !withGit {
		t.Setenv("PATH", "")
	}
	host, err := local.Open(m.home.Join("pool"), &local.Options{AllowWorkdirs: []string{m.blog.Path}})
	require.NoError(t, err)
	t.Setenv("PATH", path)
	m.tasks = host.Tasks
	return m
}

func eachEngine(t *testing.T, test func(t *testing.T, withGit bool)) {
	t.Run("program", func(t *testing.T) { test(t, true) })
	t.Run("go-git alone", func(t *testing.T) { test(t, false) })
}

func (m mac) create(id, workdir, base string, protect ...string) error {
	step := task.Step{ID: "s", Name: "Step", Verification: task.Verification{Commands: []string{"true"}, Protect: protect}}
	_, err := m.tasks.Create(m.t.Context(), task.CreateRequest{
		ID: id, Name: "Task", Workdir: m.home.Join(workdir), BaseBranch: base,
		Phases: []task.Phase{{ID: "p", Name: "Phase", Steps: []task.Step{step}}},
	})
	return err
}

// start creates the branch task t, and returns its work tree.
func (m mac) start() testenv.Dir {
	require.NoError(m.t, m.create("t", "blog", "main"))
	return m.home.Sub("pool/.worktrees/t")
}

func (m mac) finish() error {
	if _, err := m.tasks.Verify(m.t.Context(), task.VerifyRequest{TaskID: "t"}); err != nil {
		return err
	}
	_, err := m.tasks.Advance(m.t.Context(), task.AdvanceRequest{TaskID: "t"})
	return err
}

func (m mac) land() error {
	_, err := m.tasks.Land(m.t.Context(), task.LandRequest{TaskID: "t"})
	return err
}

func (m mac) committed() []string {
	return strings.Fields(m.blog.Git("-c", "core.quotePath=false", "ls-tree", "-r", "--name-only", "main"))
}

// commitAs commits a new path as a colleague on Linux could, with the content of a file that is there.
func (m mac) commitAs(name, contentOf string) {
	m.blog.Git("update-index", "--add", "--cacheinfo", "100644,"+m.blog.Git("rev-parse", "HEAD:"+contentOf)+","+name)
	m.blog.Git("commit", "--quiet", "--message", "from Linux")
}

func rename(d testenv.Dir, from, to string) {
	require.NoError(d.T, os.Rename(d.Join(from), d.Join(to)))
}

func stored(d testenv.Dir) (names []string) {
	entries, err := os.ReadDir(d.Path)
	require.NoError(d.T, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestAProtectedFolderInAnotherCaseIsStillProtected(t *testing.T) {
	eachEngine(t, func(t *testing.T, withGit bool) {
		m := newMac(t, withGit, "tests/a.sh", "a")
		require.NoError(t, m.create("t", "blog", "", "tests/"))
		rename(m.blog, "tests", "Tests")
		m.blog.Write("Tests/new.sh", "new")
		require.ErrorContains(t, m.finish(), "Tests/new.sh")
		assert.Equal(t, []string{"tests/a.sh"}, m.committed())
	})
}

func TestARenameInCaseIsCommitted(t *testing.T) {
	eachEngine(t, func(t *testing.T, withGit bool) {
		m := newMac(t, withGit, ".gitignore", "*.log\n", "Card.js", "card", "lib/a.js", "a", "caf\u00e9", "menu", "Docs/a", "a")
		m.commitAs("docs/b", "Docs/a")
		m.blog.Write("docs/b", "a")
		require.NoError(t, m.create("t", "blog", ""))
		rename(m.blog, "Card.js", "card.js")
		rename(m.blog, "lib", "Lib")
		rename(m.blog, "caf\u00e9", "cafe\u0301")
		m.blog.Write("Lib/b.js", "b")
		m.blog.Write("DEBUG.LOG", "ignored")
		require.NoError(t, m.finish())
		assert.Equal(t, []string{".gitignore", "Docs/a", "Lib/a.js", "Lib/b.js", "caf\u00e9", "card.js", "docs/b"}, m.committed())
		assert.Equal(t, m.committed(), strings.Split(strings.Trim(m.blog.Git("ls-files", "-z"), "\x00"), "\x00"))
	})
}

func TestARenameInCaseLandsAndIsNotTakenBack(t *testing.T) {
	m := newMac(t, true, ".gitignore", "*.log\n", "Card.js", "card", "lib/a.js", "a", "tests/a.sh", "a")
	work := m.start()
	rename(work, "Card.js", "card.js")
	rename(work, "lib", "Lib")
	// These keep git from removing the folders, and so from renaming them.
	work.Write("tests/run.log", "")
	m.blog.Write("lib/.DS_Store", "")
	m.blog.Git("mv", "tests", "moving")
	m.blog.Git("mv", "moving", "Tests")
	m.blog.Git("commit", "--quiet", "--message", "a colleague's rename")

	_, err := m.tasks.Sync(t.Context(), "t")
	require.NoError(t, err)
	require.NoError(t, m.finish())
	require.NoError(t, m.land())
	assert.Equal(t, []string{".gitignore", "Lib/a.js", "Tests/a.sh", "card.js"}, m.committed())
	assert.Equal(t, []string{".git", ".gitignore", "Lib", "Tests", "card.js"}, stored(m.blog))
	assert.Equal(t, "card", m.blog.Read("card.js"))
}

const clash = "ignores case, so it cannot hold both README.md and readme.md"

func TestTwoTrackedFilesWithOneNameAreRefusedUntilOneIsDropped(t *testing.T) {
	eachEngine(t, func(t *testing.T, withGit bool) {
		m := newMac(t, withGit, "README.md", "loud", "other", "quiet")
		m.commitAs("readme.md", "other")
		require.ErrorContains(t, m.create("t", "blog", ""), clash)
		m.blog.Git("rm", "--cached", "readme.md")
		m.blog.Git("commit", "--quiet", "--message", "drop one")
		assert.NoError(t, m.create("t", "blog", ""))
	})
}

func TestABranchTaskCommitsNothingOverAFileWithTheSameName(t *testing.T) {
	m := newMac(t, true, "README.md", "loud", "other", "quiet")
	m.commitAs("readme.md", "other")
	err := m.create("t", "blog", "main")
	if err == nil {
		err = m.finish()
	}
	require.ErrorContains(t, err, clash)
}

func TestAMergeThatWouldOverwriteAFileWithTheSameNameIsRefused(t *testing.T) {
	m := newMac(t, true, "other", "other")
	work := m.start()
	work.Write("readme.md", "the task's")
	require.NoError(t, m.finish())
	m.blog.Write("README.md", "a colleague's")
	m.blog.CommitAll("readme")

	require.ErrorContains(t, m.land(), clash)
	assert.Equal(t, "the task's", work.Read("readme.md"))
	assert.Equal(t, "a colleague's", m.blog.Read("README.md"))
	assert.Equal(t, []string{"README.md", "other"}, m.committed())
}

func TestAProjectIsTheSameInAnyCase(t *testing.T) {
	eachEngine(t, func(t *testing.T, withGit bool) {
		m := newMac(t, withGit, "src/a", "a")
		m.blog.Write("src/.DS_Store", "icons")
		m.home.Write("pool/.DS_Store", "icons")
		require.NoError(t, m.create("t", "BLOG", ""))
		require.ErrorContains(t, m.create("second", "Blog", ""), "task t is still working in "+m.blog.Path)
		listed, err := m.tasks.List(t.Context())
		require.NoError(t, err)
		assert.Len(t, listed, 1)

		_, err = m.tasks.Create(t.Context(), task.CreateRequest{ID: "elsewhere", Name: "Selected last", Phases: []task.Phase{
			{ID: "p", Name: "Phase", Steps: []task.Step{{ID: "s", Name: "Step"}}},
		}})
		require.NoError(t, err)
		there, err := m.tasks.For(task.Caller{Profile: m.tasks.Caller().Profile, Dir: m.home.Join("bLOG/SRC")})
		require.NoError(t, err)
		selected, err := there.ActiveID(t.Context())
		require.NoError(t, err)
		assert.Equal(t, "t", selected)
	})
}
