package task

import (
	"cmp"
	"context"
	"regexp"
	"slices"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task/evidence"
	"github.com/longhaul/longhaul/task/internal/protect"
)

// PolicyFile is ".longhaul.yaml", the name of a repository's [Policy] in its root. Package adapters/policyfile has its format.
const PolicyFile = protect.PolicyFile

// A Policy binds every task that works in a repository. A task adds to it, and
// nothing that a task does loosens it. Its file is always protected.
type Policy struct {
	// Verification applies as [Task.Verification] does.
	Verification Verification `json:"verification,omitzero"`
	// CommitSubject is the default subject of a step's commit. In it, {task} and
	// {step} stand for their ids, and {name} for the step's name.
	CommitSubject string `json:"commit_subject,omitempty"`
	// Sandbox, if set, makes every check, setup command and hook run in one.
	Sandbox *Sandbox `json:"sandbox,omitempty"`
	// Signers, if set, holds the keys of those who may approve and waive, each as a line of git's
	// allowed signers file. See [Task.NeedsSignature].
	Signers []string `json:"signers,omitempty"`
}

var placeholders = regexp.MustCompile(`\{[^{}]*\}`)

// Validate returns the first mistake in p. The message starts with its key, such as verification.protect[2].
// It does not read the signers' keys; policyfile.Parse does.
func (p Policy) Validate() error {
	for _, name := range placeholders.FindAllString(p.CommitSubject, -1) {
		if !slices.Contains([]string{"{task}", "{step}", "{name}"}, name) {
			return invalidf("commit_subject: %s is not one of {task}, {step} and {name}", text.Brief(name, 80))
		}
	}
	return cmp.Or(checkOwnVerification(p.Verification, ""), checkText("commit_subject", p.CommitSubject, maxName), p.Sandbox.validate())
}

// Evidence returns what an audit holds commits to, or nil if p is. It is for an implementation of [evidence.History].
func (p *Policy) Evidence() *evidence.Policy {
	if p == nil {
		return nil
	}
	return &evidence.Policy{Check: p.Verification.record(), Protect: p.Verification.Protect, Signers: p.Signers}
}

// policyAt returns the policy that binds a task which begins from commit.
func policyAt(ctx context.Context, repo Repo, commit string) (*Policy, error) {
	policy, err := repo.Policy(ctx, commit)
	if err != nil || policy == nil {
		return nil, err
	}
	return policy, policy.Validate()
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
	err = checkout.Read(ctx, []File{{Path: PolicyFile}}, 0, func(c Content) { present = c.Size > 0 })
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
