package gitrepo

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/internal/system/gitenv"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/check"
	"github.com/longhaul/longhaul/task/evidence"
)

// OpenHistory returns the commits of the repository around dir, for [evidence.Audit].
// It needs git 2.38 or later, and no pool. runner runs checks again, and may be nil if none will be.
func OpenHistory(dir string, runner task.Runner) (evidence.History, error) {
	root := gitenv.FindRoot(dir)
	if root == "" {
		return nil, task.Errorf(task.ErrInvalid, "%s is in no git work tree; audit from a clone of the repository", dir)
	}
	r := &repo{workspace: &Workspace{git: findGit(nil)}, dir: root}
	c, err := r.cli()
	if err != nil {
		return nil, err
	}
	return history{r, c, runner}, c.git.checkMergeTree("an audit of a range")
}

type history struct {
	repo   *repo
	cli    cli
	runner task.Runner
}

func (h history) Resolve(ctx context.Context, name string) (string, error) {
	id, err := h.cli.git.run(ctx, "rev-parse", "--quiet", "--verify", "--end-of-options", name+"^{commit}")
	if err != nil && ctx.Err() == nil {
		return "", task.Errorf(task.ErrNotFound, "%s has no commit %q; check the name, and in a shallow clone run git fetch --unshallow", h.repo.dir, text.Head(name, 80))
	}
	return id, err
}

func (h history) Commits(ctx context.Context, base, tip string) ([]evidence.Commit, error) {
	if err := checkIDs(base, tip); err != nil {
		return nil, err
	}
	if _, err := h.cli.git.run(ctx, "merge-base", base, tip); isExitOne(err) {
		if shallow, _ := h.cli.git.run(ctx, "rev-parse", "--is-shallow-repository"); isTrue(shallow) {
			return nil, task.Errorf(task.ErrInvalid, "this clone is shallow, and lacks the commits between %.7s and %.7s; run git fetch --unshallow", base, tip)
		}
	}
	return h.cli.commits(ctx, "--first-parent", "--reverse", tip, "^"+base)
}

func (h history) Contains(ctx context.Context, tip, commit string) (bool, error) {
	if checkIDs(commit) != nil { // a record can name anything
		return false, nil //nolint:nilerr // see above
	}
	return h.repo.Contains(ctx, tip, commit)
}

func (h history) Search(ctx context.Context, tip, text string) ([]evidence.Commit, error) {
	if err := checkIDs(tip); err != nil {
		return nil, err
	}
	return h.cli.commits(ctx, "--fixed-strings", "--grep="+text, tip)
}

func (h history) Changed(ctx context.Context, from, to string) (files []evidence.File, err error) {
	changes, err := h.repo.Diff(ctx, from, to)
	for _, change := range changes {
		files = append(files, evidence.File(change.File))
	}
	return files, err
}

func (h history) Patch(ctx context.Context, from, to string, w io.Writer) error {
	return h.repo.Patch(ctx, from, to, nil, w)
}

func (h history) Merge(ctx context.Context, ours, theirs string) (string, []string, error) {
	if err := checkIDs(ours, theirs); err != nil {
		return "", nil, err
	}
	return h.cli.mergeTree(ctx, ours, theirs)
}

func (h history) Policy(ctx context.Context, commit string) (*task.Policy, error) {
	return h.repo.Policy(ctx, commit)
}

func (h history) Run(ctx context.Context, commit string, commands []check.Command) (results []check.Result, err error) {
	if h.runner == nil {
		return nil, task.Errorf(task.ErrInvalid, "running checks again needs a runner; give one to gitrepo.OpenHistory")
	}
	dir, remove, err := h.repo.Scratch(ctx, commit)
	if err != nil {
		return nil, err
	}
	defer remove()
	for _, c := range commands {
		c.Project, c.Root = h.repo.dir, dir
		if confiner, ok := h.runner.(task.Confiner); c.Sandbox != nil && (!ok || !confiner.Confines(c)) {
			return results, task.Errorf(task.ErrUnsupported,
				"%s demands a sandbox; give gitrepo.OpenHistory a task.Confiner, such as the one in adapters/sandbox", task.PolicyFile)
		}
		result, _, err := check.Capture(ctx, h.runner, c, h.repo.workspace.Environ())
		if errors.Is(err, task.ErrInvalid) { // The commit may lack the command's directory, which is a failure of the check.
			result.ExitCode = -1
			_, err = io.WriteString(c.Stdout, err.Error())
		}
		results = append(results, result)
		if err != nil || !result.Passed() {
			return results, err
		}
	}
	return results, nil
}

// commits returns those that git rev-list finds.
func (c cli) commits(ctx context.Context, args ...string) (commits []evidence.Commit, err error) {
	out, err := c.git.run(ctx, slices.Concat([]string{"rev-list", "--encoding=UTF-8", "--format=%x00%H %T %P%n%B%x00"}, args, []string{"--"})...)
	// Between our records stand the "commit <id>" lines that rev-list adds.
	for parts := strings.Split(out, "\x00"); len(parts) > 2; parts = parts[2:] {
		header, message, _ := strings.Cut(parts[1], "\n")
		ids := strings.Fields(header)
		commits = append(commits, evidence.Commit{ID: ids[0], Tree: ids[1], Parents: ids[2:], Message: message})
	}
	return commits, err
}
