package gitrepo

import (
	"context"

	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/repo"
)

func (r *repository) CleanTree(context.Context) (repo.CleanTree, error) {
	return nil, task.Errorf(task.ErrUnsupported, "this adapter has no clean tree")
}

func (r *repository) IgnoredPaths(context.Context) ([]string, error) {
	return nil, task.Errorf(task.ErrUnsupported, "this adapter cannot list ignored paths")
}

func (r *repository) NestedWork(context.Context, string, string) ([]repo.NestedWork, error) {
	return nil, task.Errorf(task.ErrUnsupported, "this adapter cannot look into nested repositories")
}

func (b *branchRepo) OwnCommits(context.Context, string, string) ([]string, error) {
	return nil, task.Errorf(task.ErrUnsupported, "this adapter cannot tell where a commit was made")
}
