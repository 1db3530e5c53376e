package gitrepo

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/clip"
	"github.com/longhaul/longhaul/internal/pure/lazy"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/internal/system/fspath"
	"github.com/longhaul/longhaul/task"
)

// ConfineHooks implements [task.Repo]. The hooks of a commit and pre-push go to runner.
// Git starts no other hook, since a check may have written it.
func (r *repo) ConfineHooks(runner task.Runner, like task.Command) {
	r.workspace = r.workspace.wary()
	r.workspace.git.sandbox = &hookSandbox{runner, like}
}

// ConfineHooks covers the project too, since landing runs git there.
func (b *branchRepo) ConfineHooks(runner task.Runner, like task.Command) {
	b.repo.ConfineHooks(runner, like)
	b.project.ConfineHooks(runner, like)
}

// wary returns the workspace with a git that runs nothing which a work tree supplies.
func (w *Workspace) wary() *Workspace {
	other := *w
	other.git.wary, other.git.refusesNestedPrograms = true, true
	return &other
}

// A hookSandbox is where hooks run, if not on the host.
type hookSandbox struct {
	runner task.Runner
	like   task.Command
}

// checkNoVetoIsLost refuses a reference-transaction hook, which can forbid a commit but cannot be given to a runner.
// A sandbox is known to go without that hook, but a host that has only wrapped its runner did not ask for that.
func (s hookSandbox) checkNoVetoIsLost(h hooks) error {
	if confiner, ok := s.runner.(task.Confiner); ok && confiner.Confines(s.like) || !(hooks{dir: h.dir}).has("reference-transaction") {
		return nil
	}
	return task.Errorf(task.ErrUnsupported, "git cannot run the reference-transaction hook in %s, because this host's runner does not say "+
		"whether it has a sandbox; make the runner, and any wrapper around it, a task.Confiner", h.dir)
}

// run runs one hook in git's directory, with git's input and any private index.
func (s hookSandbox) run(ctx context.Context, h hooks, git program, name string, args []string) (string, error) {
	c := s.like
	words := slices.Concat(git.env, []string{git.path}, git.options, []string{"-c", "core.hooksPath=" + h.dir})
	// Configured hooks may be the user's own, whose file the sandbox hides.
	if h.configured {
		configured, _ := git.run(ctx, "config", "--global", "-z", "--get-regexp", `^hook\.`) // it fails if there are none
		for _, setting := range records(configured) {
			words = append(words, "-c", strings.Replace(setting, "\n", "=", 1))
		}
	}
	c.Script = text.ShellLine("printf", "%s", git.stdin) + " | " + text.ShellLine("env", append(words, h.command(name, args, "/dev/stdin")...)...)
	for _, entry := range git.env {
		if index, ok := strings.CutPrefix(entry, "GIT_INDEX_FILE="); ok {
			c.Writes = append(c.Writes, filepath.Dir(index))
		}
	}
	// Within the work tree, a check may have made a link to anything.
	switch hook := filepath.Join(h.dir, name); {
	case fspath.Within(h.commonDir, h.dir):
		if resolved := fspath.Resolve(hook); !fspath.Within(h.commonDir, resolved) && !fspath.Within(git.dir, resolved) {
			c.Reads = append(c.Reads, resolved)
		}
	case !fspath.Within(git.dir, h.dir):
		c.Reads = append(c.Reads, h.dir)
	}
	stdout, stderr := clip.New(500, 1500), clip.New(500, 1500)
	c.Purpose, c.Root, c.Timeout, c.Stdout, c.Stderr = task.ForHook, git.dir, hookTimeout, stdout, stderr
	exit, err := s.runner.Run(ctx, c)
	switch {
	case exit.TimedOut:
		err = context.DeadlineExceeded
	case exit.Code != 0:
		err = fmt.Errorf("exit status %d", exit.Code)
	}
	return strings.TrimSpace(stdout.String() + stderr.String()), err
}

// beforePush does what git would do before a push, if its hooks were not turned off.
func (c cli) beforePush(ctx context.Context, remote, url, commit, branch string) error {
	hooks, err := c.hooks(ctx)
	if err != nil || c.git.sandbox == nil || !hooks.has("pre-push") {
		return err
	}
	theirs, _ := c.resolve(ctx, "refs/remotes/"+remote+"/"+branch) // as far as we know, it is new otherwise
	update := fmt.Sprintln(commit, commit, headsPrefix+branch, cmp.Or(theirs, strings.Repeat("0", len(commit))))
	if out, err := hooks.run(ctx, c.git.withStdin(update).withEnv("GIT_LFS_SKIP_PUSH=1"), "pre-push", remote, text.Redact(url)); err != nil {
		return task.Errorf(task.ErrConflict, "the pre-push hook failed (%w), so %s was not pushed. It said: %s", err, branch, cmp.Or(out, "nothing"))
	}
	// Git LFS uploads from that hook, which had neither network nor credentials.
	if files, _ := os.ReadDir(filepath.Join(c.commonDir, "lfs", "objects")); len(files) > 0 {
		if out, err := c.git.supervise(ctx, transferTimeout, "lfs", "push", remote, commit); err != nil {
			return unavailable(transferError("push to", remote, out, err))
		}
	}
	return nil
}

// runsProgram matches the settings by which our commands in a repository would start a program.
var runsProgram = lazy.Regexp(`(?i)^(filter\..*\.(clean|smudge|process)|hook\..*\.command|protocol\..*|credential\..*helper|` +
	`core\.(sshcommand|gitproxy|askpass|alternaterefscommand)|remote\..*\.(uploadpack|vcs)|submodule\..*\.update\n!|lfs\.(extension|customtransfer)\..*)`)

// checkNested refuses nested repositories whose own settings would make git run a program.
// A check can write those settings, and git looks into them from outside the sandbox.
func (c cli) checkNested(ctx context.Context, submodules []submodule) error {
	for _, sub := range c.checkedOut(submodules) {
		nested := c.inside(sub)
		listed, _ := nested.git.run(ctx, "config", "--list", "--show-scope", "-z") // git cannot work in it either
		for fields := records(listed); len(fields) >= 2; fields = fields[2:] {
			key, value, _ := strings.Cut(fields[1], "\n")
			isLFS := slices.Contains([]string{"git-lfs clean -- %f", "git-lfs smudge -- %f", "git-lfs filter-process"}, value)
			if (fields[0] == "local" || fields[0] == "worktree") && runsProgram().MatchString(fields[1]) && !isLFS {
				return task.Errorf(task.ErrForbidden, "the nested repository %s sets %s, which would run a program outside the sandbox; remove that setting or the repository, or move the setting to your global git configuration",
					nested.dir, text.Brief(key, 80))
			}
		}
		index, _ := listIndex(ctx, nested.git) // as above
		if err := nested.checkNested(ctx, submodulesAmong(filesOf(index))); err != nil {
			return err
		}
	}
	return nil
}

func filesOf(index []indexEntry) []task.File {
	files := make([]task.File, len(index))
	for i, entry := range index {
		files[i] = entry.File
	}
	return files
}
