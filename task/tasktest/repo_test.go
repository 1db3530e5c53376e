package tasktest_test

import (
	"testing"

	"github.com/longhaul/longhaul/task/tasktest"
)

func TestFakeRepoConforms(t *testing.T) {
	tasktest.TestRepo(t, func(*testing.T) tasktest.RepoFixture {
		repo := new(tasktest.Workspace).Repo("t")
		return tasktest.RepoFixture{Repo: repo, Write: repo.Write, Remove: repo.Remove}
	})
}
