package cleantree

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/internal/system/fspath"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/repo"
)

// A part is one repository in a tree: the project, or a submodule at any depth.
type part struct {
	// folder is the part's root within the tree, and is empty for the project.
	folder string
	// source is the repository on this machine that has content, which is a commit or a tree.
	source   git.Repo
	settings git.Settings
	content  string
	files    []repo.File
	// absent names the submodules whose commit is in no repository on this machine.
	absent []string
}

// plan returns the parts that make up content, starting with the one at folder.
func (t *Tree) plan(ctx context.Context, source git.Repo, folder, content string) ([]part, error) {
	p := part{folder: folder, source: source, content: content}
	var err error
	p.files, err = source.Files(ctx, content)
	if err != nil {
		if !has(ctx, source, content) && ctx.Err() == nil {
			return nil, task.Errorf(task.ErrNotFound, "the repository in %s lacks %s", source.Dir, content)
		}
		return nil, err
	}
	p.settings, err = source.Settings(ctx)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(p.files, func(f repo.File) bool { return f.Path == ".gitmodules" }) {
		return []part{p}, nil
	}
	var nested []part
	for _, sub := range git.SubmodulesAmong(p.files) {
		below := path.Join(folder, sub.Path)
		copies := t.copiesOf(below)
		i := slices.IndexFunc(copies, func(r git.Repo) bool { return has(ctx, r, sub.Commit) })
		if i < 0 {
			// A task in place goes without a submodule that the user has not filled, and so does its clean tree.
			if len(copies) > 0 || t.project.Work.Dir != t.project.Home.Dir {
				p.absent = append(p.absent, sub.Path)
			}
			continue
		}
		parts, err := t.plan(ctx, copies[i], below, sub.Commit)
		if err != nil {
			return nil, fmt.Errorf("submodule %s: %w", sub.Path, err)
		}
		nested = append(nested, parts...)
	}
	return append([]part{p}, nested...), nil
}

func has(ctx context.Context, r git.Repo, id string) bool {
	_, err := r.Git.Run(ctx, "cat-file", "-e", id)
	return err == nil
}

// copiesOf returns the repositories that are checked out at a folder of the project, with the user's first.
func (t *Tree) copiesOf(folder string) (copies []git.Repo) {
	for _, dir := range slices.Compact([]string{t.project.Home.Dir, t.project.Work.Dir}) {
		if r, err := t.project.Home.Pool.At(filepath.Join(dir, folder)).Open(); err == nil {
			copies = append(copies, r)
		}
	}
	return copies
}

func (t *Tree) indexes() string { return filepath.Join(t.slot, "index") }

func (t *Tree) indexOf(p part) string {
	return filepath.Join(t.indexes(), fmt.Sprintf("%.8x", sha256.Sum256([]byte(p.folder))))
}

// writer returns a git that reads the part's source, and works on the tree's files with the slot's own index. Using
// the source's settings lets Git LFS and a partial clone fetch what they lack. Every other filter is turned off, since
// its command may be a script in the content.
func (t *Tree) writer(p part) git.Program {
	dir := t.path(p.folder)
	prog := p.source.Git.Guarded().In(dir).
		WithEnv("GIT_DIR="+p.source.GitDir, "GIT_WORK_TREE="+dir, "GIT_INDEX_FILE="+t.indexOf(p)).
		WithConfig("core.fsync=none", "core.sparseCheckout=false", "index.sparse=false", "core.splitIndex=false",
			"core.ignoreStat=false", "core.untrackedCache=false", "submodule.recurse=false")
	for key := range p.settings {
		if strings.HasPrefix(key, "filter.") && !strings.HasPrefix(key, "filter.lfs.") {
			prog = prog.WithConfig(key + "=")
		}
	}
	return prog
}

// writeFiles writes those of the part's files that are missing, or that differ from what its index has.
func (t *Tree) writeFiles(ctx context.Context, p part) error {
	index := t.indexOf(p)
	if err := errors.Join(os.MkdirAll(t.indexes(), 0o700), os.RemoveAll(index+".lock")); err != nil {
		return err
	}
	_, err := t.writer(p).Run(ctx, "read-tree", "--reset", "-u", p.content)
	if err != nil && ctx.Err() == nil && os.Remove(index) == nil { // a power cut may have damaged the index
		_, err = t.writer(p).Run(ctx, "read-tree", "--reset", "-u", p.content)
	}
	return err
}

// inherited holds the settings that a part's repository takes from its source. They decide how files are compared, and
// who commits.
var inherited = set{}.add("core.autocrlf", "core.eol", "core.symlinks", "core.filemode", "user.name", "user.email",
	"filter.lfs.clean", "filter.lfs.smudge", "filter.lfs.process", "filter.lfs.required")

// makeRepository gives a part the .git that commands see. It borrows the objects of lenders, and has a copy of the
// source's branches and tags. It has no remote, so nothing can be pushed from it.
func (t *Tree) makeRepository(ctx context.Context, p part, lenders []part) error {
	prog := p.source.Git.Guarded().In(t.path(p.folder)).WithConfig("core.fsync=none")
	gitDir := t.path(path.Join(p.folder, ".git"))
	// The refs are written as one file below, whichever format the source has.
	_, err := prog.WithEnv("GIT_DEFAULT_REF_FORMAT=files").
		Run(ctx, "init", "--quiet", "--template=", "--object-format="+git.HashOf(p.content))
	if err != nil {
		return err
	}
	var refs, alternates strings.Builder
	err = p.source.Git.Stream(ctx, &refs, "for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/remotes", "refs/tags")
	if err != nil {
		return err
	}
	for _, lender := range lenders {
		alternates.WriteString(fspath.Resolve(filepath.Join(lender.source.CommonDir, "objects")) + "\n")
	}
	config, err := os.ReadFile(filepath.Join(gitDir, "config"))
	if err != nil {
		return err
	}
	write := func(name, content string) error {
		return os.WriteFile(filepath.Join(gitDir, name), []byte(content), 0o644)
	}
	inherit := func(name string) error {
		content, err := os.ReadFile(filepath.Join(p.source.CommonDir, name))
		if errors.Is(err, os.ErrNotExist) {
			return nil
		}
		return errors.Join(err, write(name, string(content)))
	}
	err = errors.Join(os.Mkdir(filepath.Join(gitDir, "info"), 0o755), os.Mkdir(filepath.Join(gitDir, "hooks"), 0o755),
		write("objects/info/alternates", alternates.String()), write("packed-refs", refs.String()),
		write("config", string(config)+inheritedConfig(p.settings)), inherit("shallow"), inherit("info/exclude"),
		git.CopyIndex(t.indexOf(p), filepath.Join(gitDir, "index")))
	if err != nil {
		return err
	}
	head, err := p.source.CommitFor(ctx, prog, p.content)
	if err != nil {
		return err
	}
	return write("HEAD", head+"\n")
}

func inheritedConfig(settings git.Settings) string {
	var config strings.Builder
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if inherited[key] {
			dot := strings.LastIndexByte(key, '.')
			fmt.Fprintf(&config, "[%s]\n\t%s = \"%s\"\n", key[:dot], key[dot+1:], escape.Replace(settings[key]))
		}
	}
	return config.String()
}

// fetchAbsent fills the submodules that must come from their remotes. One that cannot be filled stays empty, as it
// does in a worktree.
func (t *Tree) fetchAbsent(ctx context.Context, p part) error {
	prog := p.source.Git.Guarded().In(t.path(p.folder)).WithConfig("submodule.active=.").WithEnv("GIT_LITERAL_PATHSPECS=1")
	for key, value := range p.settings {
		if key == "remote.origin.url" || strings.HasPrefix(key, "submodule.") && strings.HasSuffix(key, ".url") {
			prog = prog.WithConfig(key + "=" + value)
		}
	}
	for _, name := range p.absent {
		dir := t.path(path.Join(p.folder, name))
		if err := errors.Join(removeAll(dir), os.Mkdir(dir, 0o755)); err != nil {
			return err
		}
		out, err := prog.Supervise(ctx, git.TransferTimeout, "submodule", "update", "--quiet", "--checkout", "--recursive", "--", name)
		if err != nil {
			prog.Log.Warn("could not fill a submodule of a clean tree", zap.String("dir", dir), zap.String("output", text.Redact(out)))
		}
	}
	return ctx.Err()
}
