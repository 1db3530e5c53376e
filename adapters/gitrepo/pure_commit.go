package gitrepo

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

	"github.com/longhaul/longhaul/internal/system/durable"
	"github.com/longhaul/longhaul/task"
)

// configs returns the repository's, the user's and the system's configuration.
func (p pure) configs() []*config.Config {
	local, _ := p.git.Config() // a file that cannot be read sets nothing
	global, _ := config.LoadConfig(config.GlobalScope)
	system, _ := config.LoadConfig(config.SystemScope)
	return slices.DeleteFunc([]*config.Config{local, global, system}, func(c *config.Config) bool { return c == nil })
}

func (p pure) setting(section, key string) string {
	for _, scope := range p.configs() {
		if scope.Raw.Section(section).HasOption(key) {
			return cmp.Or(scope.Raw.Section(section).Option(key), "true")
		}
	}
	return ""
}

func (p pure) signature(role string) object.Signature {
	return object.Signature{
		Name:  cmp.Or(os.Getenv("GIT_"+role+"_NAME"), p.setting("user", "name"), fallbackName),
		Email: cmp.Or(os.Getenv("GIT_"+role+"_EMAIL"), p.setting("user", "email"), os.Getenv("EMAIL"), fallbackEmail),
		When:  time.Now(),
	}
}

func (p pure) commit(_ context.Context, c task.Commit) (task.Commit, error) {
	if isTrue(p.setting("commit", "gpgsign")) {
		return task.Commit{}, needsGit("signing commits (commit.gpgsign)")
	}
	commit := &object.Commit{
		Author: p.signature("AUTHOR"), Committer: p.signature("COMMITTER"),
		Message: c.Message, TreeHash: plumbing.NewHash(c.Tree),
	}
	if c.Parent != "" {
		commit.ParentHashes = []plumbing.Hash{plumbing.NewHash(c.Parent)}
	}
	id, err := p.store(commit.Encode)
	c.ID = id.String()
	return c, err
}

// store writes the object that encode fills in, unless it is there already.
func (p pure) store(encode func(plumbing.EncodedObject) error) (plumbing.Hash, error) {
	encoded := p.git.Storer.NewEncodedObject()
	if err := encode(encoded); err != nil {
		return plumbing.ZeroHash, err
	}
	if p.git.Storer.HasEncodedObject(encoded.Hash()) == nil {
		return encoded.Hash(), nil
	}
	id, err := p.git.Storer.SetEncodedObject(encoded)
	if err != nil {
		return id, err
	}
	return id, p.syncObjects(id.String()) // go-git syncs nothing, and a preview's objects are not on the disk
}

func (p pure) prepare(ctx context.Context, c task.Commit) (task.Commit, error) {
	if p.setting("core", "hooksPath") != "" {
		return task.Commit{}, needsGit("running hooks (core.hooksPath)")
	}
	for _, name := range []string{"pre-commit", "prepare-commit-msg", "commit-msg", "post-commit"} {
		if (hooks{dir: filepath.Join(p.commonDir, "hooks")}).has(name) {
			return task.Commit{}, needsGit("running the %s hook", name)
		}
	}
	return p.commit(ctx, c)
}

func (pure) afterCommit(context.Context) bool { return false }

func (p pure) setBranch(ctx context.Context, branch, from, to string) error {
	return p.replaceLikeGit(filepath.Join(p.commonDir, headsPrefix, branch), func() ([]byte, error) {
		if tip, err := p.Tip(ctx, branch); err != nil || tip != from {
			return nil, cmp.Or[error](err, task.ErrConflict)
		}
		return []byte(to + "\n"), nil
	})
}

func (p pure) setHead(_ context.Context, branch string) error {
	return p.replaceLikeGit(filepath.Join(p.gitDir, "HEAD"), func() ([]byte, error) {
		return []byte("ref: " + headsPrefix + branch + "\n"), nil
	})
}

func (p pure) resetIndex(ctx context.Context) error {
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
	return p.replaceLikeGit(filepath.Join(p.gitDir, "index"), func() ([]byte, error) {
		var encoded bytes.Buffer
		err := index.NewEncoder(&encoded).Encode(idx)
		return encoded.Bytes(), err
	})
}

// replaceLikeGit writes a file by way of git's lock file. go-git would ignore
// the lock and write in place, which a crash can leave empty.
func (l layout) replaceLikeGit(path string, content func() ([]byte, error)) error {
	return l.whileLocking([]string{path + ".lock"}, func() error { return replaceByLock(path, content) })
}

func replaceByLock(path string, content func() ([]byte, error)) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	lock, err := os.OpenFile(path+".lock", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if os.IsExist(err) {
		return errLocked(path + ".lock")
	}
	if err != nil {
		return err
	}
	data, err := content()
	err = errors.Join(err, durable.Finish(lock, data))
	if err == nil {
		err = os.Rename(lock.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(lock.Name()))
	}
	return syncPath(filepath.Dir(path))
}

func (p pure) globalIgnoreFile() string {
	file := p.setting("core", "excludesFile")
	if rest, inHome := strings.CutPrefix(file, "~/"); inHome {
		home, _ := os.UserHomeDir() // without one there is no such file either
		return filepath.Join(home, rest)
	}
	return cmp.Or(file, defaultGlobalIgnore())
}
