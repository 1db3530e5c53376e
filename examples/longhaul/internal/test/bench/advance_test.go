package bench

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/local"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
)

func largeRepo(b *testing.B) testenv.Dir {
	repo := testenv.NewRepo(b, ".gitignore", "node_modules/\n*.o\n")
	repo.Git("config", "gc.auto", "0")
	for i := range 5000 {
		repo.Write(fmt.Sprintf("src/%d/%d.c", i%100, i), strings.Repeat(fmt.Sprintln("line of file", i), 100))
		repo.Write(fmt.Sprintf("src/%d/%d.o", i%100, i), "built")
	}
	for i := range 25_000 {
		repo.Write(fmt.Sprintf("node_modules/%d/%d.js", i%500, i), "fetched")
	}
	repo.CommitAll("sources")
	return repo
}

func BenchmarkAdvance(b *testing.B) {
	ours, theirs := largeRepo(b), largeRepo(b)
	host, err := local.Open(testenv.NewDir(b).Path, &local.Options{AllowWorkdirs: []string{ours.Path}})
	require.NoError(b, err)
	req := definition(100)
	for i := range req.Phases[0].Steps {
		req.Phases[0].Steps[i].Verification = task.Verification{}
	}
	req.Workdir = ours.Path
	_, err = host.Tasks.Create(b.Context(), req)
	require.NoError(b, err)

	n, index := 0, testenv.NewDir(b).Join("index")
	compare(b, "x-git", func() error {
		n++
		ours.Write("src/edited.c", fmt.Sprint(n))
		_, err := host.Tasks.Advance(b.Context(), task.AdvanceRequest{})
		return err
	}, func() error {
		theirs.Write("src/0/0.c", fmt.Sprint(n))
		// An index with no times in it makes git read every file.
		for _, args := range []string{"read-tree HEAD", "add --all", "write-tree"} {
			cmd := exec.Command("git", strings.Fields(args)...)
			cmd.Dir, cmd.Env = theirs.Path, append(os.Environ(), "GIT_INDEX_FILE="+index)
			if err := cmd.Run(); err != nil {
				return err
			}
		}
		theirs.Git("commit", "--quiet", "--all", "--message", "step")
		return os.Remove(index)
	})
}
