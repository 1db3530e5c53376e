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

func TestTheRemoteConforms(t *testing.T) {
	tasktest.TestCarrier(t, func(*testing.T) tasktest.CarrierFixture {
		remote := &tasktest.Remote{}
		machine := func() tasktest.Machine {
			workspace := &tasktest.Workspace{}
			repo := workspace.Repo("t")
			return tasktest.Machine{
				RepoFixture: tasktest.RepoFixture{Repo: repo, Write: repo.Write, Remove: repo.Remove}, Carrier: remote.For(workspace),
			}
		}
		return tasktest.CarrierFixture{TaskID: "t", Here: machine(), There: machine()}
	})
}
