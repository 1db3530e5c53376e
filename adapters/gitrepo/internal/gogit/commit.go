package gogit

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/index"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/repo"
)

// configs returns the repository's, the user's and the system's configuration.
func (p Repo) configs() []*config.Config {
	local, _ := p.objects.Config() // a file that cannot be read sets nothing
	global, _ := config.LoadConfig(config.GlobalScope)
	system, _ := config.LoadConfig(config.SystemScope)
	return slices.DeleteFunc([]*config.Config{local, global, system}, func(c *config.Config) bool { return c == nil })
}

func (p Repo) setting(section, key string) string {
	for _, scope := range p.configs() {
		if scope.Raw.Section(section).HasOption(key) {
			return cmp.Or(scope.Raw.Section(section).Option(key), "true")
		}
	}
	return ""
}

func (p Repo) signature(role string) object.Signature {
	return object.Signature{
		Name:  cmp.Or(os.Getenv("GIT_"+role+"_NAME"), p.setting("user", "name"), git.FallbackName),
		Email: cmp.Or(os.Getenv("GIT_"+role+"_EMAIL"), p.setting("user", "email"), os.Getenv("EMAIL"), git.FallbackEmail),
		When:  time.Now(),
	}
}

// Commit stores a commit and returns it with its ID. It refuses if commits are to be signed.
func (p Repo) Commit(ctx context.Context, c repo.Commit) (repo.Commit, error) {
	if git.IsTrue(p.setting("commit", "gpgsign")) {
		return repo.Commit{}, git.ErrNeedsProgram("signing commits (commit.gpgsign)")
	}
	commit := &object.Commit{
		Author: p.signature("AUTHOR"), Committer: p.signature("COMMITTER"),
		Message: c.Message, TreeHash: plumbing.NewHash(c.Tree),
	}
	if c.Parent != "" {
		commit.ParentHashes = []plumbing.Hash{plumbing.NewHash(c.Parent)}
	}
	id, err := p.store(ctx, commit.Encode)
	c.ID = id.String()
	return c, err
}

// store writes the object that encode fills in, unless it is there already.
func (p Repo) store(ctx context.Context, encode func(plumbing.EncodedObject) error) (plumbing.Hash, error) {
	encoded := p.objects.Storer.NewEncodedObject()
	if err := encode(encoded); err != nil {
		return plumbing.ZeroHash, err
	}
	if p.objects.Storer.HasEncodedObject(encoded.Hash()) == nil {
		return encoded.Hash(), nil
	}
	id, err := p.objects.Storer.SetEncodedObject(encoded)
	if err != nil {
		return id, err
	}
	return id, p.SyncObjects(ctx, id.String()) // go-git itself syncs nothing
}

// Prepare is like [Repo.Commit], but refuses if there is a hook that git commit would run.
func (p Repo) Prepare(ctx context.Context, c repo.Commit) (repo.Commit, error) {
	if p.setting("core", "hooksPath") != "" {
		return repo.Commit{}, git.ErrNeedsProgram("running hooks (core.hooksPath)")
	}
	for _, name := range []string{"pre-commit", "prepare-commit-msg", "commit-msg", "post-commit"} {
		if (git.Hooks{Dir: filepath.Join(p.CommonDir, "hooks")}).Has(name) {
			return repo.Commit{}, git.ErrNeedsProgram("running the %s hook", name)
		}
	}
	return p.Commit(ctx, c)
}

// AfterCommit runs no hook, and so returns false.
func (Repo) AfterCommit(context.Context) bool { return false }

// SetBranch moves a branch, provided that it is at from. Refs and the index are written by way of git's lock files,
// because go-git would ignore those and write in place, which a crash can leave empty.
func (p Repo) SetBranch(ctx context.Context, branch, from, to string) error {
	return p.ReplaceLikeGit(ctx, filepath.Join(p.CommonDir, git.HeadsPrefix, branch), func() ([]byte, error) {
		if tip, err := p.Tip(ctx, branch); err != nil || tip != from {
			return nil, cmp.Or[error](err, task.ErrConflict)
		}
		return []byte(to + "\n"), nil
	})
}

// SetHead points HEAD at a branch.
func (p Repo) SetHead(ctx context.Context, branch string) error {
	return p.ReplaceLikeGit(ctx, filepath.Join(p.GitDir, "HEAD"), func() ([]byte, error) {
		return []byte("ref: " + git.HeadsPrefix + branch + "\n"), nil
	})
}

// ResetIndex makes the index match HEAD.
func (p Repo) ResetIndex(ctx context.Context) error {
	head, err := p.Head(ctx)
	if err != nil {
		return err
	}
	tree, err := p.tree(head.Tree)
	if err != nil {
		return err
	}
	walker := object.NewTreeWalker(tree, true, nil)
	defer walker.Close()
	idx := &index.Index{Version: 2}
	for {
		name, entry, err := walker.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		if entry.Mode != filemode.Dir {
			idx.Entries = append(idx.Entries, &index.Entry{Name: name, Hash: entry.Hash, Mode: entry.Mode})
		}
	}
	return p.ReplaceLikeGit(ctx, filepath.Join(p.GitDir, "index"), func() ([]byte, error) {
		var encoded bytes.Buffer
		err := index.NewEncoder(&encoded).Encode(idx)
		return encoded.Bytes(), err
	})
}

func (p Repo) globalIgnoreFile() string {
	file := p.setting("core", "excludesFile")
	if rest, inHome := strings.CutPrefix(file, "~/"); inHome {
		home, _ := os.UserHomeDir() // without one there is no such file either
		return filepath.Join(home, rest)
	}
	return cmp.Or(file, git.DefaultGlobalIgnore())
}

// CheckCommittable refuses while an operation is in progress. [Repo.Snapshot] has already refused conflicts and
// flagged entries.
func (p Repo) CheckCommittable(ctx context.Context, _ string, _ bool) error {
	return p.CheckIdleByFiles(ctx)
}

// StoreFiles stores files, which must be sorted by path, as a tree.
func (p Repo) StoreFiles(ctx context.Context, files []repo.File) (string, error) {
	entries := make([]object.TreeEntry, len(files))
	for i, file := range files {
		octal, id, _ := strings.Cut(file.ID, ":")
		mode, err := filemode.New(octal)
		if err != nil {
			return "", err
		}
		entries[i] = object.TreeEntry{Name: file.Path, Mode: mode, Hash: plumbing.NewHash(id)}
	}
	tree, err := p.storeTree(ctx, entries)
	return tree.String(), err
}
