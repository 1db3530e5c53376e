package gitrepo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/text"
)

// includeFile lists, as .gitignore would, the ignored files that a new work tree needs.
const includeFile = ".worktreeinclude"

// copyIncluded copies those files from the project's checkout. It leaves out any that git would commit here.
func (w *worktree) copyIncluded(ctx context.Context, c *checkout) error {
	wanted, err := w.noteIncluded(ctx, c)
	if err != nil {
		return err
	}
	for _, name := range wanted {
		if err := copyFile(filepath.Join(w.project, name), filepath.Join(c.dir, name)); err != nil {
			return fmt.Errorf("%s lists a file that cannot be copied: %w", includeFile, err)
		}
	}
	return nil
}

// noteIncluded returns the files to copy, once they are on record in the task's own work tree. The record also has the listed
// files that only the project ignores, since a work tree that is made again may have one committed already.
func (w *worktree) noteIncluded(ctx context.Context, c *checkout) (wanted []string, err error) {
	listed, found, err := c.listIncluded(ctx, w.project)
	if err != nil || !found {
		return nil, err
	}
	wanted, err = c.ignoredAmong(ctx, slices.DeleteFunc(slices.Clone(listed), func(name string) bool {
		return c.notADirectoryAbove(name) != "" || exists(filepath.Join(c.dir, name))
	}))
	if err != nil {
		return nil, err
	}
	private, err := cli{git: c.git.in(w.project)}.ignoredAmong(ctx, listed)
	if err != nil {
		return nil, err
	}
	owner := w.main.layout
	if w.lasting {
		owner = c.layout
	}
	return wanted, owner.noteIncluded(w.project, union(wanted, private))
}

// listIncluded returns the untracked files of a project that its includeFile lists, if there is one.
func (c *checkout) listIncluded(ctx context.Context, project string) (listed []string, found bool, err error) {
	patterns, err := os.ReadFile(filepath.Join(project, includeFile))
	if errors.Is(err, fs.ErrNotExist) {
		patterns, err = os.ReadFile(filepath.Join(c.dir, includeFile))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	}
	decoded := filepath.Join(c.gitDir, "longhaul-include")
	defer os.Remove(decoded)
	if err := cmp.Or(err, os.WriteFile(decoded, text.Decode(patterns), 0o600)); err != nil {
		return nil, true, fmt.Errorf("%s cannot be read: %w", includeFile, err)
	}
	out, err := c.git.in(project).run(ctx, "ls-files", "-z", "--others", "--ignored", "--exclude-from="+decoded)
	return slices.DeleteFunc(records(out), func(name string) bool { return strings.HasSuffix(name, "/") }), true, err
}

// ignoredAmong returns the names that git ignores. Flags are those of check-ignore.
func (c cli) ignoredAmong(ctx context.Context, names []string, flags ...string) ([]string, error) {
	if len(names) == 0 {
		return nil, nil
	}
	const here = "./" // so that no name is taken for a pathspec's magic
	out, err := c.git.withStdin(here+strings.Join(names, "\x00"+here)).run(ctx, append([]string{"check-ignore", "-z", "--stdin"}, flags...)...)
	if err != nil && !isExitOne(err) {
		return nil, err
	}
	ignored := records(out)
	for i, name := range ignored {
		ignored[i] = strings.TrimPrefix(name, here)
	}
	return ignored, nil
}

// copyFile copies a link as a link, and a file with its permissions. It replaces nothing.
func copyFile(from, to string) error {
	info, err := os.Lstat(from)
	if err := cmp.Or(err, os.MkdirAll(filepath.Dir(to), 0o755)); err != nil {
		return err
	}
	if target, err := os.Readlink(from); err == nil {
		return os.Symlink(target, to)
	}
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	copied, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, source)
	return cmp.Or(err, copied.Close())
}

// fillSubmodules takes each submodule to the commit that the index names, unless
// someone has moved it themselves. It tries once for each commit, and warns if that fails.
func (c *checkout) fillSubmodules(ctx context.Context, project string) (warnings []string, err error) {
	wanted, err := c.submodules(ctx)
	changed := false
	for _, sub := range wanted {
		was := c.Submodules[sub.path]
		if was == sub.commit {
			continue
		}
		if at := c.submoduleHead(ctx, sub.path); at == "" || at == was {
			if err := c.fillSubmodule(ctx, sub, project); err != nil {
				warnings = append(warnings, fmt.Sprintf("the submodule %s could not be filled (%v); run git submodule update --init there", filepath.Join(c.dir, sub.path), err))
			}
		}
		if c.Submodules == nil {
			c.Submodules = map[string]string{}
		}
		c.Submodules[sub.path], changed = sub.commit, true
	}
	if err := cmp.Or(err, ctx.Err()); err != nil || !changed {
		return warnings, err
	}
	return warnings, c.save()
}

func (c cli) submodules(ctx context.Context) (found []submodule, err error) {
	if !exists(filepath.Join(c.dir, ".gitmodules")) {
		return nil, nil
	}
	index, err := listIndex(ctx, c.git)
	for _, entry := range index {
		if sub, ok := asSubmodule(entry.File); ok && !entry.unmerged && !entry.skipped {
			found = append(found, sub)
		}
	}
	return found, err
}

// submoduleHead returns "" for one that is not checked out.
func (c cli) submoduleHead(ctx context.Context, path string) string {
	if !c.hasRepoAt(path) {
		return ""
	}
	at, _ := c.git.in(filepath.Join(c.dir, path)).run(ctx, "rev-parse", "HEAD")
	return at
}

// fillSubmodule prefers the project's own copy, which needs no network and no password.
func (c cli) fillSubmodule(ctx context.Context, sub submodule, project string) error {
	source, dir := filepath.Join(project, sub.path), filepath.Join(c.dir, sub.path)
	if exists(filepath.Join(source, ".git")) && c.cloneSubmodule(ctx, source, dir, sub.commit) == nil {
		inner := c.inside(sub)
		nested, err := inner.submodules(ctx)
		for _, sub := range nested {
			err = errors.Join(err, inner.fillSubmodule(ctx, sub, source))
		}
		return err
	}
	// Unlike --init, this setting leaves the configuration that the user's checkout shares as it is.
	git := withoutHooks(c.git).withConfig("submodule.active=.").withEnv("GIT_LITERAL_PATHSPECS=1")
	if out, err := git.supervise(ctx, transferTimeout, "submodule", "update", "--quiet", "--checkout", "--recursive", "--", sub.path); err != nil {
		return errors.New(text.Brief(text.Redact(cmp.Or(out, err.Error())), 300))
	}
	return nil
}

func (c cli) cloneSubmodule(ctx context.Context, source, dir, commit string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	git := withoutHooks(c.git.in(dir))
	if !exists(filepath.Join(dir, ".git")) {
		if _, err := git.run(ctx, "clone", "--quiet", "--no-checkout", "--", source, "."); err != nil {
			return err
		}
		if origin, _ := c.git.in(source).run(ctx, "config", "remote.origin.url"); origin != "" {
			_, _ = git.run(ctx, "remote", "set-url", "--", "origin", origin) // otherwise it fetches through the project
		}
	} else {
		_, _ = git.run(ctx, "fetch", "--quiet", "--no-tags", "--", source, commit) // the checkout fails if that was needed
	}
	_, err := git.run(ctx, "checkout", "--quiet", "--no-overwrite-ignore", "--detach", commit, "--")
	return err
}
