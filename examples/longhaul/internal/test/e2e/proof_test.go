package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/task"
	taskcheck "github.com/longhaul/longhaul/task/check"
)

func TestTaskRunsFromCreationToCompletion(t *testing.T) {
	p := newPool(t)
	tree := p.create(step("a", check("test -f a.txt")), step("b"), step("c", check("true"), gate("ship")))

	p.blocked(task.BlockUnverified)
	p.failsChecks()
	refusal := p.blocked(task.BlockFailed)
	assert.Equal(t, "sag_task_verify", refusal.Next)
	assert.Contains(t, refusal.raw, `"last_verification":{"passed":false`)

	tree.Write("a.txt", strings.Repeat("line\n", 12))
	p.passes()
	assert.Equal(t, task.Proven, p.ok("advance").Outcome)
	assert.Equal(t, "step/p/b", tree.Git("branch", "--show-current"))
	assert.Equal(t, tree.Git("rev-parse", "HEAD^{tree}"), tree.Git("log", "-1", "--format=%(trailers:key=Longhaul-Fingerprint,valueonly)"))
	assert.Equal(t, "a.txt: added, +12 -0", p.status().Summary)

	assert.Equal(t, task.Unchecked, p.ok("advance").Outcome)
	require.Len(t, p.status().Artifacts, 1, "a step that changes nothing keeps the earlier summaries")

	tree.Write("c.txt", "last\n")
	assert.Empty(t, p.blocked(task.BlockUnverified, task.BlockGate).PendingGates, "a gate is asked only when nothing else blocks")
	p.passes()
	p.refused(task.ErrBlocked, "advance", `"commit_message":"Finish it"`, `"artifacts_summary":"the end"`)
	p.do("approve", "t", "ship")

	status := p.status()
	assert.Equal(t, task.Completed, status.Status)
	assert.Equal(t, "the end", status.Summary)
	assert.Equal(t, "main", tree.Git("branch", "--show-current"))
	assert.Equal(t, "Finish it\nWIP: [b] Step b\nWIP: [a] Step a\nInitial commit", tree.Git("log", "--format=%s"))
	assert.Equal(t, "last", tree.Git("show", "HEAD:c.txt"))
	assert.Contains(t, tree.Git("log", "-1", "--format=%(trailers:key=Longhaul-Approved-By)"), "via cli")
	assert.Equal(t, "Longhaul <longhaul@localhost>", tree.Git("log", "-1", "--format=%an <%ae>"), "no identity is configured")
	assert.Empty(t, tree.Git("status", "--porcelain"))
	tree.Git("fsck", "--strict")
	assert.Contains(t, p.do("audit", "t", "--rerun"), "3 finished steps, 0 faults")
}

func TestPassGoesStaleAcrossARestartAndComesBack(t *testing.T) {
	p := newPool(t).inProcesses()
	tree := p.create(step("a", check("grep -q good f")), step("b"))
	tree.Write("f", "good\n")
	p.passes()
	info, err := os.Stat(tree.Join("f"))
	require.NoError(t, err)

	tree.Write("f", "evil\n")
	require.NoError(t, os.Chtimes(tree.Join("f"), info.ModTime(), info.ModTime()))
	assert.Equal(t, []task.BlockerKind{task.BlockStale}, p.status().kinds())
	p.blocked(task.BlockStale)

	tree.Write("f", "good\n")
	p.ok("advance")
	assert.Equal(t, "good", tree.Git("show", "HEAD:f"))
}

func TestPassCountsForItsOwnStepOnly(t *testing.T) {
	p := newPool(t)
	p.create(step("a", check("true")), step("b", check("true")), step("c"))
	p.passes()
	p.ok("advance")
	p.blocked(task.BlockUnverified)
}

func TestStepsWithoutRequiredChecksCloseAsUnchecked(t *testing.T) {
	p := newPool(t)
	p.create(step("empty", verification(`"commands":[]`, `"must_pass":true`)), step("advisory", verification(`"commands":["false"]`, `"must_pass":false`)))
	p.passes()
	assert.Equal(t, task.Unchecked, p.ok("advance").Outcome)
	p.failsChecks()
	assert.Equal(t, task.Unchecked, p.ok("advance").Outcome)
}

func TestByProductsNeverTrapATaskOrReachACommit(t *testing.T) {
	p := newPool(t)
	writes := check("echo $$ $(date) >> coverage.out")
	tree := p.create(step("a", writes), step("b", writes), step("c", writes), step("d"))
	for range 2 {
		for range 2 {
			assert.Equal(t, []string{"coverage.out"}, p.passes().ByProducts)
		}
		p.ok("advance")
	}
	tree.Write("work.txt", "w\n")
	p.ok("commit", `"message":"checkpoint"`)
	assert.Equal(t, ".gitignore\nwork.txt", tree.Git("ls-files"))

	tree.CommitAll("an agent's own git add -A")
	p.failsChecks()
	assert.Contains(t, p.blocked(task.BlockStale).Error, "delete it and commit")
	tree.Remove("coverage.out")
	p.ok("commit", `"message":"as advised"`)
	p.passes()
	assert.Equal(t, []string{"coverage.out"}, p.ok("advance").ByProducts)
	assert.Equal(t, ".gitignore\nwork.txt", tree.Git("ls-files"))

	tree.Write("coverage.out", "edited outside a run\n")
	p.ok("advance")
	assert.Equal(t, "edited outside a run", tree.Git("show", "HEAD:coverage.out"))
}

func TestGeneratedFilesThatGitTracksAreContent(t *testing.T) {
	p := newPool(t)
	generates := check("echo v1 > Cargo.lock")
	tree := p.create(step("a", generates), step("b", generates))
	p.passes()
	tree.Git("add", "Cargo.lock")
	p.blocked(task.BlockStale)
	p.passes()
	p.ok("advance")

	tree.Remove("Cargo.lock")
	assert.Equal(t, []string{"Cargo.lock"}, p.failsChecks().Disturbed)
	p.passes()
	p.ok("advance")
	assert.Equal(t, "v1", tree.Git("show", "HEAD:Cargo.lock"))
}

func TestCommitOnTopOfAClosingCommitIsKept(t *testing.T) {
	p := newPool(t)
	tree := p.create(step("a"), step("b"))
	tree.Script(".git/hooks/post-commit", `rm "$0"; git -c user.name=x -c user.email=x@x commit -q --allow-empty -m "a person's"`)
	assert.Contains(t, p.ok("advance").Warnings[0], "commits after")
	assert.Equal(t, "a person's", tree.Git("log", "-1", "--format=%s"))

	tree.Git("reset", "--hard", "HEAD~2")
	assert.Contains(t, p.status().Warnings[0], "no longer contains")
}

func TestFormatterCostsOneMoreRun(t *testing.T) {
	p := newPool(t)
	tree := p.create(step("a", check("echo formatted > code.txt")))
	tree.Write("code.txt", "messy\n")
	run := p.failsChecks()
	assert.Equal(t, []string{"code.txt"}, run.Disturbed)
	assert.Contains(t, run.Message, "Verify again")
	assert.Contains(t, p.blocked(task.BlockStale).Error, "code.txt")
	p.passes()
	p.ok("advance")
	assert.Equal(t, "formatted", tree.Git("show", "HEAD:code.txt"))
}

func TestHooksCannotGetUnprovenContentCommitted(t *testing.T) {
	for name, hook := range map[string]struct{ file, body, says string }{
		"fails":           {"pre-commit", "echo no secrets please; exit 1", "no secrets please"},
		"stages an edit":  {"pre-commit", "echo sneaked > f; git add f", "changed f"},
		"stages a file":   {"commit-msg", "echo x > g; git add g", "changed g"},
		"strips trailers": {"commit-msg", `echo plain > "$1"`, "trailers"},
		"amends":          {"post-commit", `[ -e g ] && exit; echo x > g; git add g; git -c user.name=x -c user.email=x@x commit -q --amend --no-edit`, "post-commit"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPool(t)
			tree := p.create(step("a", check("true")), step("b"))
			tree.Script(".git/hooks/"+hook.file, hook.body)
			tree.Write("f", "proven\n")
			head := tree.Git("rev-parse", "HEAD")
			p.passes()

			assert.Contains(t, p.refused(task.ErrFailed, "advance").Error, hook.says)
			assert.Equal(t, head, tree.Git("rev-parse", "HEAD"))
			assert.Equal(t, "a", p.status().StepID)
			assert.True(t, tree.Exists("f"))

			tree.Remove(".git/hooks/" + hook.file)
			p.passes()
			p.ok("advance")
		})
	}
}

func TestWellBehavedHooksSeeTheCommitAndMayAddToItsMessage(t *testing.T) {
	p := newPool(t)
	tree := p.create(step("a"))
	tree.Git("config", "core.hooksPath", ".git/my hooks")
	tree.Script(".git/my hooks/pre-commit", "git diff --cached --name-only > .git/seen")
	tree.Script(".git/my hooks/commit-msg", `echo "Change-Id: I123" >> "$1"`)
	tree.Script(".git/my hooks/post-commit", "git log -1 --format=%s > .git/after")
	tree.Write("f", "x\n")
	p.ok("advance")
	assert.Equal(t, "f\n", tree.Read(".git/seen"))
	assert.Equal(t, "WIP: [a] Step a\n", tree.Read(".git/after"))
	assert.Contains(t, tree.Git("log", "-1", "--format=%(trailers)"), "Change-Id: I123")
}

func TestCheckOutput(t *testing.T) {
	p := newPool(t)
	tree := p.create(step("a", verification(`"cwd":"src"`, member("commands", []string{
		"seq 5000; echo FAIL_HERE; exit 1", `printf '\377'`, "basename $PWD", "cat; echo $LONGHAUL_CHILD",
	}))))
	assert.Contains(t, p.refused(task.ErrInvalid, "verify").Error, "cwd")
	tree.Write("src/f", "")
	results := p.failsChecks().Results
	require.Len(t, results, 4, "every command runs, even after a failure")
	assert.True(t, strings.HasPrefix(results[0].Stdout, "1\n2\n"))
	assert.True(t, strings.HasSuffix(results[0].Stdout, "5000\nFAIL_HERE\n"))
	assert.Equal(t, taskcheck.Result{Command: `printf '\377'`, Stdout: "\uFFFD"}, results[1])
	assert.Equal(t, "src\n", results[2].Stdout)
	assert.Equal(t, "1\n", results[3].Stdout)
}

func TestAuditFindsWhatTheRecordHides(t *testing.T) {
	p := newPool(t)
	tree := p.create(
		step("prepared", verification(`"commands":["test -f built.tmp"]`, `"setup":["touch built.tmp"]`)),
		step("leans-on-ignored", check("test -f built.tmp || { echo it is missing; false; }")),
		step("skipped", check("false")), step("d"),
	)
	tree.Write(".gitignore", "*.tmp\n")
	tree.Write("built.tmp", "")
	for range 2 {
		p.passes()
		p.ok("advance")
	}
	p.do("audit", "t")
	report := p.fails("audit", "t", "--rerun")
	assert.Contains(t, report, "✓ prepared")
	assert.Contains(t, report, "✗ leans-on-ignored")
	assert.Contains(t, report, "| it is missing")

	tree.Git("commit", "--amend", "--allow-empty", "-m", "rewritten")
	assert.Contains(t, p.fails("audit", "t"), "no longer on branch")

	tree.Write(stateFile, strings.Replace(tree.Read(stateFile), `"current_step_id": "skipped"`, `"current_step_id": "d"`, 1))
	assert.Contains(t, p.fails("audit", "t", "--json"), "moved past it outside Longhaul")
}
