package bench

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/local"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/orchestrate"
	"github.com/longhaul/longhaul/task"
)

// BenchmarkLargeRepository has a branch task in 60,000 files, one of which has changed.
func BenchmarkLargeRepository(b *testing.B) {
	project := testenv.NewRepo(b, "README", "")
	project.Git("config", "gc.auto", "0")
	for i := range 60_000 {
		project.Write(fmt.Sprintf("src/%d/%d/%d.c", i%30, i%2000, i), strings.Repeat(fmt.Sprintln("line of file", i), 40))
	}
	project.CommitAll("sources")
	project.Git("gc", "--quiet")
	host, err := local.Open(testenv.NewDir(b).Path, &local.Options{AllowWorkdirs: []string{project.Path}})
	require.NoError(b, err)
	req := definition(200)
	req.Workdir, req.BaseBranch = project.Path, "trunk"
	created, err := host.Tasks.Create(b.Context(), req)
	require.NoError(b, err)
	ours := testenv.Dir{T: b, Path: created.Dir}

	n := 0
	edit := func(dir testenv.Dir) {
		n++
		dir.Write("src/0/0/0.c", fmt.Sprintln(n))
	}
	time.Sleep(time.Second) // after which git no longer reads the files that are as new as its index
	edit(project)
	project.Git("status", "--short")
	gitStatus := func() error { return exec.Command("git", "-C", project.Path, "status", "--short").Run() }
	verify := func() error {
		_, err := host.Tasks.Verify(b.Context(), task.VerifyRequest{})
		return err
	}
	edit(ours)
	require.NoError(b, verify())

	b.Run("status", func(b *testing.B) {
		compare(b, "x-git-status", func() error {
			_, err := host.Tasks.Status(b.Context(), "")
			return err
		}, gitStatus)
	})
	b.Run("verify", func(b *testing.B) { compare(b, "x-git-status", verify, gitStatus) })
	b.Run("advance", func(b *testing.B) {
		compareAfter(b, "x-git-status", func() error { edit(ours); return verify() }, func() error {
			_, err := host.Tasks.Advance(b.Context(), task.AdvanceRequest{})
			return err
		}, gitStatus)
	})
	b.Run("merge", func(b *testing.B) {
		var id string
		theirs := testenv.NewDir(b).Sub("worktree")
		project.CommitAll("edit")
		compareAfter(b, "x-git", func() error {
			id = fmt.Sprint("x", n)
			project.Git("worktree", "add", "--quiet", "-b", id, theirs.Path)
			if _, err := host.Tasks.Plan(b.Context(), task.PlanRequest{Subtasks: []task.Subtask{{ID: id, Title: "X"}}}); err != nil {
				return err
			}
			d, err := host.Orchestrator.Dispatch(b.Context(), orchestrate.DispatchRequest{
				ClaimRequest: task.ClaimRequest{SubtaskID: id}, Worktree: true,
			})
			edit(theirs)
			theirs.Git("commit", "--quiet", "--all", "--message", "edit")
			edit(testenv.Dir{T: b, Path: d.Worktree})
			return err
		}, func() error {
			_, err := host.Orchestrator.Report(b.Context(), task.UpdateSubtaskRequest{SubtaskID: id, Status: task.SubtaskDone})
			return err
		}, func() error {
			project.Git("merge", "--quiet", "--no-ff", "--no-edit", id)
			project.Git("worktree", "remove", theirs.Path)
			return nil
		})
	})
}
