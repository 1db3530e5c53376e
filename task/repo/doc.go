// Package repo has the ports through which a task uses git, and the values that cross them.
//
// Start with [Workspace], which hands out a [Repo] for each task. A branch task and a subtask
// work in a [Worktree]. Package adapters/gitrepo implements the ports on real
// repositories, and package tasktest has fakes and a conformance suite for each.
package repo
