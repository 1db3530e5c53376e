package evidence

import (
	"context"
	"io"
	"time"
)

// A History is the commits of a repository, for an [Audit] to read. It moves no
// branch and changes no work tree. gitrepo.OpenHistory returns one, and
// tasktest.TestHistory tests an implementation.
type History interface {
	// Resolve returns the full id of the commit that a name, such as origin/main, stands for.
	Resolve(ctx context.Context, name string) (string, error)
	// Commits returns those along first parents from tip that base lacks, oldest first.
	Commits(ctx context.Context, base, tip string) ([]Commit, error)
	// Contains reports whether commit is tip or one of its ancestors.
	Contains(ctx context.Context, tip, commit string) (bool, error)
	// Search returns the commits among tip and its ancestors whose message holds text.
	Search(ctx context.Context, tip, text string) ([]Commit, error)

	// Changed returns the files that differ between two commits or trees, as to has them.
	Changed(ctx context.Context, from, to string) ([]File, error)
	// Patch writes the unified diff of two commits, in the form that task.Repo gives it.
	Patch(ctx context.Context, from, to string, w io.Writer) error
	// Merge returns the tree that git's own merge of two commits gives, and the files that conflict in it.
	Merge(ctx context.Context, ours, theirs string) (tree string, conflicts []string, err error)
	// Policy returns the policy in a commit, or nil if it has none.
	Policy(ctx context.Context, commit string) (*Policy, error)

	// Run runs commands in turn on one clean copy of a commit, and returns how
	// many of them passed before the first that did not.
	Run(ctx context.Context, commit string, commands []Command) (passed int, err error)
}

// A Commit is a git commit.
type Commit struct {
	ID      string
	Parents []string
	Tree    string
	Message string
}

// A Policy is what a repository demands of every task.
type Policy struct {
	Check   Check
	Protect []string
	// Signers holds lines of git's allowed signers file.
	Signers []string
}

// A Command is one check or setup command to run again.
type Command struct {
	// Task and Step are the ids from its record.
	Task, Step string
	// Base is the start of the range. Its policy says what a sandbox allows, since a commit under audit must not.
	Base string
	// Setup is set if it prepares the copy, and so may download.
	Setup bool
	// Script is shell source, and Dir is relative to the root of the copy.
	Script  string
	Dir     string
	Timeout time.Duration
	// Output receives both of its streams, one write at a time.
	Output io.Writer
}
