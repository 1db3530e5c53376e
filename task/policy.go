package task

import (
	"context"

	"github.com/longhaul/longhaul/task/repo"
)

// policyAt returns the policy that binds a task which begins from commit.
func policyAt(ctx context.Context, repo Repo, commit string) (*Policy, error) {
	policy, err := repo.Policy(ctx, commit)
	if err != nil || policy == nil {
		return nil, err
	}
	return policy, asInvalid(policy.Validate())
}

// warnIfPolicyUncommitted is for a new task that has found no policy in its base.
func warnIfPolicyUncommitted(ctx context.Context, c *call) {
	checkout := c.place.checkout(c.workspace)
	if c.task.Policy != nil {
		return
	}
	head, err := checkout.Head(ctx)
	if err != nil {
		return
	}
	present := false
	err = checkout.Read(ctx, []repo.File{{Path: PolicyFile}}, 0, func(c repo.Content) { present = c.Size > 0 })
	if err != nil || !present {
		return
	}
	switch policy, err := policyAt(ctx, checkout, head.Commit); {
	case policy == nil && err == nil:
		c.warnf("%s is not committed, so it binds no task; commit it first", PolicyFile)
	case c.task.isBranchTask():
		c.warnf("%s is not on %s yet, so it binds this task only once it is there and the task has synced", PolicyFile, c.task.BaseBranch)
	}
}
