package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
)

// A history is a project on whose main a few tasks have landed, between the commits of a colleague.
// Its branch upstream stands for a remote that has moved meanwhile.
type history struct {
	pool
	repo   testenv.Dir
	random *rand.Rand
	tasks  []landedTask
	// edits counts the colleague's commits.
	edits int
}

type landedTask struct {
	id, landing string
	// files maps the file of each step to the content that is found nowhere else.
	files map[string]string
}

func newHistory(t *testing.T, seed uint64) *history {
	repo := testenv.NewRepo(t, "first", "first\n")
	repo.Git("branch", "--move", "main")
	return &history{pool: newPool(t, "--allow-workdir", repo.Path), repo: repo, random: rand.New(rand.NewPCG(seed, 0))}
}

func (h *history) colleague() {
	h.edits++
	name := fmt.Sprint("colleague-", h.edits)
	h.repo.Write(name, name)
	h.repo.Git("add", name)
	h.repo.Git("commit", "-m", name)
}

// land does a task of two steps, which may sync in between.
func (h *history) land(name string) {
	created := h.ok("create", id(name), `"name":"T"`, member("workdir", h.repo.Path), `"base":"main"`, phases(step("a"), step("b")))
	tree, landed := testenv.Dir{T: h.T, Path: created.Root}, landedTask{id: name, files: map[string]string{}}
	for _, step := range []string{"a", "b"} {
		file := name + "-" + step
		landed.files[file] = "the work of " + file
		tree.Write(file, landed.files[file])
		h.ok("advance", id(name))
		if h.random.IntN(2) == 0 {
			h.colleague()
			h.call("sync", id(name)) // it is refused once the task is completed
		}
	}
	h.do("land", name)
	landed.landing = h.repo.Git("rev-parse", "main")
	h.tasks = append(h.tasks, landed)
}

// rewrite does one thing that people do to a branch, and names it.
func (h *history) rewrite() string {
	victim := h.tasks[h.random.IntN(len(h.tasks))]
	onMain := strings.Contains(h.repo.Git("rev-list", "--first-parent", "main"), victim.landing)
	switch n := h.random.IntN(6); {
	case n == 0 && onMain:
		h.repo.Git("reset", "--hard", victim.landing+"^")
		return "reset before " + victim.id
	case n == 1 && onMain && h.repo.Git("ls-files", victim.id+"-a") != "":
		h.repo.Git("revert", "--no-edit", "-m", "1", victim.landing)
		return "revert " + victim.id
	case n == 2:
		h.repo.Git("reset", "--soft", h.repo.Git("merge-base", "main", "upstream"))
		h.repo.Git("commit", "--allow-empty", "-m", "Squashed")
		return "squash"
	case n == 3:
		h.repo.Git("reset", "--hard", "upstream")
		return "take a forced push"
	}
	files := h.repo.Git("ls-files", "t*")
	h.repo.Git("rebase", "upstream")
	require.Equal(h.T, files, h.repo.Git("ls-files", "t*"), "a rebase drops no step's work")
	return "rebase"
}

// reachable returns the text of every file that some ref leads to.
func (h *history) reachable() string {
	return h.repo.Git("log", "--all", "--patch", "-m", "--format=")
}

func TestWhateverIsDoneToTheBaseGCKeepsWhatItHasLost(t *testing.T) {
	seeds := 4
	switch {
	case os.Getenv("THOROUGH") != "":
		seeds = 200
	case os.Getenv("REQUIRE_PEERS") != "":
		seeds = 16
	}
	t.Parallel()
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			h := newHistory(t, uint64(seed))
			repo := h.repo
			repo.Git("switch", "-c", "upstream")
			h.colleague()
			repo.Git("switch", "main")
			h.land("t1")
			h.land("t2")
			for range 2 {
				did := h.rewrite()
				if h.random.IntN(2) == 0 {
					h.colleague()
				}
				h.collectAndCheck(did)
			}
		})
	}
}

func (h *history) collectAndCheck(did string) {
	before := h.reachable()
	collected := h.do("gc")
	after, allThere := h.reachable(), true
	for _, task := range h.tasks {
		onBase := true
		for file, content := range task.files {
			onBase = onBase && h.repo.Git("ls-files", file) != ""
			if strings.Contains(before, content) {
				assert.Contains(h.T, after, content, "after %s, gc removed the last ref to some work: %s", did, collected)
			}
		}
		status := h.do("status", task.id)
		assert.Equal(h.T, !onBase, strings.Contains(status, "does not have its work"), "after %s: %s", did, status)
		allThere = allThere && onBase
	}
	if allThere && (did == "rebase" || did == "squash") {
		assert.NotContains(h.T, collected, "kept", "after %s", did)
		assert.Empty(h.T, h.repo.Git("branch", "--list", "longhaul/*"), "after %s", did)
		assert.Contains(h.T, h.do("inbox"), "Nothing needs you", "after %s", did)
	}
}

func TestASquashWithLaterEditsOfTheSameLinesRaisesNoAlarm(t *testing.T) {
	h := newHistory(t, 1)
	repo := h.repo
	start := repo.Git("rev-parse", "main")
	h.land("t")
	repo.Write("t-a", "something else")
	repo.Write("t-b", "something else")
	repo.Git("reset", "--soft", start)
	repo.Git("commit", "-am", "Unrelated to the landing")
	assert.Contains(t, h.do("status", "t"), "does not have its work")

	repo.Git("reset", "--hard", h.tasks[0].landing)
	repo.Write("t-a", "edited later")
	repo.Write("t-b", "edited later")
	repo.Git("commit", "-am", "Edit")
	repo.Git("reset", "--soft", start)
	repo.Git("commit", "-m", "Squashed")
	assert.Contains(t, h.do("gc"), "kept", "what the task wrote is now on its branch alone")
	assert.Contains(t, h.do("inbox"), "Nothing needs you")
}

func TestATaskLandsAgainAfterAResetEvenOnceItsBranchIsGone(t *testing.T) {
	h := newHistory(t, 2)
	repo := h.repo
	h.land("t")
	for _, collect := range []bool{false, true} {
		if collect {
			h.do("gc")
		}
		repo.Git("reset", "--hard", "main^")
		assert.Contains(t, h.fails("doctor"), "main does not have its work")
		assert.Contains(t, h.do("inbox"), "stuck")
		h.do("land", "t")
		assert.Equal(t, "the work of t-b", repo.Read("t-b"))
	}
}

func TestASquashWithASmallEditRaisesNoAlarm(t *testing.T) {
	h := newHistory(t, 3)
	start := h.repo.Git("rev-parse", "main")
	h.land("t")
	h.repo.Git("reset", "--soft", start)
	h.repo.Write("t-a", "reworded")
	h.repo.Git("commit", "-am", "Squashed")
	assert.NotContains(t, h.do("status", "t"), "does not have its work")
}

func TestATaskLandsOnARebasedBaseButBringsBackNothingThatWasDropped(t *testing.T) {
	h := newHistory(t, 4)
	h.repo.Git("switch", "-c", "upstream")
	h.colleague()
	h.repo.Git("switch", "main")
	h.colleague()
	for _, name := range []string{"t", "u"} {
		created := h.ok("create", id(name), `"name":"T"`, member("workdir", h.repo.Path), `"base":"main"`, phases(step("a")))
		testenv.Dir{T: t, Path: created.Root}.Write(name, "work")
		h.ok("advance", id(name))
	}
	h.repo.Git("rebase", "upstream")
	h.do("land", "t")

	h.repo.Git("reset", "--hard", "upstream")
	assert.Contains(t, h.fails("land", "u"), "would bring that back")
	h.repo.Git("cherry-pick", "longhaul/u")
	assert.Contains(t, h.do("land", "u"), "has landed")
}

func TestACopiedInFileIsRiskyWithLinesAroundIt(t *testing.T) {
	repo := testenv.NewRepo(t, ".gitignore", "local.conf\n", ".worktreeinclude", "local.conf\n")
	repo.Write("local.conf", "user=app\ndbpass=hunter2hunter2\n")
	p := newPool(t, "--allow-workdir", repo.Path)
	created := p.ok("create", id("t"), `"name":"T"`, member("workdir", repo.Path), member("base", repo.Git("branch", "--show-current")), phases(step("a")))
	tree := testenv.Dir{T: t, Path: created.Root}
	tree.Write("harmless.conf", "user=app\ndbpass=\n")
	tree.Write("sample.conf", "# A backup\n"+tree.Read("local.conf")+"port=1\n")
	assert.Contains(t, p.blocked(task.BlockDoubt).Error, "(sample.conf)")
}
