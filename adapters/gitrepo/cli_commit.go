package gitrepo

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
)

// Who commits when git knows of nobody.
const (
	fallbackName  = "Longhaul"
	fallbackEmail = "longhaul@localhost"
)

const hookTimeout = 10 * time.Minute

// settings is git's configuration. A key with no value is true.
type settings map[string]string

func (c cli) settings(ctx context.Context) (settings, error) {
	out, err := c.git.run(ctx, "config", "--list", "-z")
	s := settings{}
	for _, record := range records(out) {
		key, value, hasValue := strings.Cut(record, "\n")
		s[key] = value
		if !hasValue {
			s[key] = "true"
		}
	}
	return s, err
}

func isTrue(value string) bool {
	return slices.Contains([]string{"true", "yes", "on", "1"}, strings.ToLower(value))
}

// committer returns a git that can commit even if the user has no identity.
func (s settings) committer(git program) program {
	return git.withConfig(
		"i18n.commitEncoding=UTF-8",
		"user.name="+cmp.Or(s["user.name"], fallbackName),
		"user.email="+cmp.Or(s["user.email"], os.Getenv("EMAIL"), fallbackEmail))
}

func (c cli) commit(ctx context.Context, commit task.Commit) (task.Commit, error) {
	return c.commitMerge(ctx, commit, "")
}

// commitMerge is commit with a second parent, if that is not empty.
func (c cli) commitMerge(ctx context.Context, commit task.Commit, merged string) (task.Commit, error) {
	s, err := c.settings(ctx)
	if err != nil {
		return task.Commit{}, err
	}
	return c.commitWith(ctx, s, commit, merged)
}

func (c cli) commitWith(ctx context.Context, s settings, commit task.Commit, merged string) (_ task.Commit, err error) {
	git, args := s.committer(c.git).withStdin(commit.Message), []string{"commit-tree", commit.Tree}
	for _, parent := range []string{commit.Parent, merged} {
		if parent != "" {
			args = append(args, "-p", parent)
		}
	}
	if isTrue(s["commit.gpgsign"]) {
		args = append(args, "-S")
	}
	commit.ID, err = git.run(ctx, args...)
	if err != nil {
		return commit, err
	}
	return commit, c.syncContent(ctx, commit)
}

// prepare runs the hooks itself, on a private index, so that no branch ever
// points at content which a hook has changed.
func (c cli) prepare(ctx context.Context, commit task.Commit) (task.Commit, error) {
	hooks, err := c.hooks(ctx)
	if err == nil && hooks.judgeCommits() {
		commit.Message, err = c.runCommitHooks(ctx, hooks, commit)
	}
	if err != nil {
		return task.Commit{}, err
	}
	return c.commitWith(ctx, hooks.settings, commit, "")
}

func (h hooks) judgeCommits() bool {
	return slices.ContainsFunc([]string{"pre-commit", "prepare-commit-msg", "commit-msg"}, h.has)
}

// ourTrailers would bury the complaint of a hook that repeats the message.
var ourTrailers = regexp.MustCompile(`(?m)^Longhaul-.*\n(  ".*\n)*`)

// runCommitHooks returns the message as they leave it.
func (c cli) runCommitHooks(ctx context.Context, hooks hooks, commit task.Commit) (string, error) {
	err := c.withIndexOf(ctx, commit.Tree, func(git program, temp string) error {
		messageFile := filepath.Join(temp, "COMMIT_EDITMSG")
		if err := os.WriteFile(messageFile, []byte(commit.Message), 0o600); err != nil {
			return err
		}
		for _, hook := range [][]string{{"pre-commit"}, {"prepare-commit-msg", messageFile, "message"}, {"commit-msg", messageFile}} {
			if out, err := hooks.run(ctx, git, hook[0], hook[1:]...); err != nil {
				return task.Errorf(task.ErrFailed, "the %s hook failed (%w), so nothing was committed and the files are kept; meet its demands, or have a person waive the step without hooks. It said: %s", hook[0], err, cmp.Or(ourTrailers.ReplaceAllString(out, ""), "nothing"))
			}
		}
		if err := c.checkUnchanged(ctx, git, commit.Tree); err != nil {
			return err
		}
		// A hook must not get a file that it cannot read by leaving a link to it.
		file, err := os.OpenInRoot(temp, filepath.Base(messageFile))
		if err != nil {
			return err
		}
		defer file.Close()
		message, err := io.ReadAll(file)
		commit.Message = string(message)
		return err
	})
	return commit.Message, err
}

func (c cli) checkUnchanged(ctx context.Context, git program, tree string) error {
	out, err := git.run(ctx, "diff-index", "--cached", "--name-only", "--ignore-submodules=none", "-z", tree, "--")
	if err != nil || out == "" {
		return err
	}
	refusal := task.Errorf(task.ErrFailed, "a git hook changed %s, so nothing was committed and the files are kept; verify what is there now and try again", text.List(records(out), 5))
	refusal.Next = task.ActionVerify
	return refusal
}

func (c cli) afterCommit(ctx context.Context) bool {
	hooks, err := c.hooks(ctx)
	if err != nil || !hooks.has("post-commit") {
		return false
	}
	_, _ = hooks.run(ctx, c.git, "post-commit") // as in git, its outcome does not count
	return true
}

// hooks is where a repository's hooks are.
type hooks struct {
	dir, commonDir string
	// configured is set if git's configuration names hooks too, as newer releases allow.
	configured bool
	// settings is the configuration that they were found in.
	settings settings
}

func (c cli) hooks(ctx context.Context) (hooks, error) {
	s, err := c.settings(ctx)
	if err != nil {
		return hooks{}, err
	}
	h := hooks{dir: filepath.Join(c.commonDir, "hooks"), commonDir: c.commonDir, settings: s}
	if s["core.hookspath"] != "" {
		h.dir, err = c.git.run(ctx, "config", "--path", "core.hooksPath")
		if !filepath.IsAbs(h.dir) {
			h.dir = filepath.Join(c.dir, h.dir)
		}
	}
	for key := range s {
		h.configured = h.configured || strings.HasPrefix(key, "hook.") && strings.HasSuffix(key, ".event")
	}
	if err == nil && c.git.sandbox != nil {
		err = c.git.sandbox.checkNoVetoIsLost(h)
	}
	return h, err
}

func (h hooks) has(name string) bool {
	info, err := os.Stat(filepath.Join(h.dir, name))
	return h.configured || err == nil && !info.IsDir() && (info.Mode()&0o111 != 0 || runtime.GOOS == "windows")
}

func (h hooks) run(ctx context.Context, git program, name string, args ...string) (string, error) {
	// An alias gives the hook git's own shell and PATH, also before git had "hook run".
	git = git.withEnv("GIT_EDITOR=:").withConfig("alias.longhaul-hook=!:; exec")
	if !h.has(name) {
		return "", nil
	}
	defer watchGenerated(git.dir, git.log)()
	if git.sandbox != nil {
		return git.sandbox.run(ctx, h, git, name, args)
	}
	return git.supervise(ctx, hookTimeout, h.command(name, args, "")...)
}

// command returns the arguments that make git run a hook. input, if set, is the file that it reads.
func (h hooks) command(name string, args []string, input string) []string {
	switch {
	case !h.configured:
		return slices.Concat([]string{"longhaul-hook", filepath.Join(h.dir, name)}, args)
	case input != "":
		return slices.Concat([]string{"hook", "run", "--ignore-missing", "--to-stdin=" + input, name, "--"}, args)
	}
	return slices.Concat([]string{"hook", "run", "--ignore-missing", name, "--"}, args)
}
