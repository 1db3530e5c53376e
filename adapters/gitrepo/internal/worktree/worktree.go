// Package worktree manages the linked worktrees that Longhaul makes: one for each branch task, and one for each
// subtask. It creates them, commits and merges their work, and removes them without losing any of it.
//
// Start with an [Owner], which gives the [Worktree] of a task or a subtask.
package worktree

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/generated"
	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
	"github.com/longhaul/longhaul/adapters/gitrepo/internal/snapshot"
	"github.com/longhaul/longhaul/internal/system/fspath"
	"github.com/longhaul/longhaul/internal/system/gitenv"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/repo"
)

// A Worktree is the linked worktree of a branch task or of a subtask. It need not exist yet.
type Worktree struct {
	owner Owner
	at    git.Location
	memo  *snapshot.Memo
	// main is the repository that the worktree is linked to.
	main   git.Repo
	branch string
	// project is the checkout from which ignored files and submodules are copied.
	project string
	// lasting is set for a branch task's worktree. That is not removed after a merge, so it may move a submodule.
	lasting bool
}

// Location returns where the worktree is.
func (w *Worktree) Location() git.Location { return w.at }

// Dir returns the worktree's directory.
func (w *Worktree) Dir() string { return w.at.Dir }

// Branch returns the branch that the worktree has checked out.
func (w *Worktree) Branch() string { return w.branch }

// notes is what is remembered about a worktree, in its git directory. The file is first written once the worktree is
// complete, and is deleted when its removal begins.
type notes struct {
	// Prepared is what earlier releases wrote for a subtask, instead of PreparedFor.
	Prepared bool `json:"prepared,omitempty"`
	// PreparedFor is the key of the setup that has run in the worktree.
	PreparedFor string `json:"prepared_for,omitempty"`
	// Submodules maps the path of each submodule to the commit that was last checked out there.
	Submodules map[string]string `json:"submodules,omitempty"`
	ByProducts []repo.File       `json:"by_products,omitempty"`
	// LooseByProducts are the by-products within submodules.
	LooseByProducts looseFiles `json:"loose,omitempty"`
	// Conflicts names the files that a merge has put markers in.
	Conflicts []string `json:"conflicts,omitempty"`
	// AsMerged has a digest of each of those files, as the latest merge left it.
	AsMerged map[string]string `json:"as_merged,omitempty"`
}

const notesName = generated.Marker

// An openWorktree is a worktree that exists, with its notes.
type openWorktree struct {
	snapshot.Scanner
	notes
}

func (w *Worktree) opened(r git.Repo) *openWorktree {
	return &openWorktree{Scanner: snapshot.Scanner{Repo: r, Memo: w.memo}}
}

func (c *openWorktree) notesFile() string { return filepath.Join(c.GitDir, notesName) }

func (c *openWorktree) save(ctx context.Context) error {
	return git.WriteJSON(ctx, c.notesFile(), c.notes)
}

// open opens the worktree and reads its notes. It fails if the worktree is missing, half made or being removed.
func (w *Worktree) open(ctx context.Context) (*openWorktree, error) {
	r, err := w.at.Open()
	if err == nil && !w.belongs(r.Layout) {
		r, err = w.relink(ctx)
	}
	if err != nil {
		return nil, err
	}
	c := w.opened(r)
	data, err := os.ReadFile(c.notesFile())
	if err == nil && json.Unmarshal(data, &c.notes) != nil {
		c.notes = notes{} // a power cut can empty the file, and the work must outlast that
	}
	return c, err
}

// Peek returns a scanner for the worktree, and its by-products. It returns false if the worktree is missing, half made
// or being removed.
func (w *Worktree) Peek(ctx context.Context) (sc snapshot.Scanner, byProducts []repo.File, ok bool) {
	c, err := w.open(ctx)
	if err != nil {
		return sc, nil, false
	}
	return c.Scanner, c.ByProducts, true
}

// Exists reports whether the worktree is complete, and its removal has not begun.
func (w *Worktree) Exists() bool { return complete(w.Dir()) }

func complete(dir string) bool { return git.Exists(filepath.Join(gitenv.GitDir(dir), notesName)) }

// belongs reports whether a worktree is linked to the task's repository.
func (w *Worktree) belongs(l git.Layout) bool {
	return git.Exists(l.GitDir) && fspath.Resolve(filepath.Dir(l.GitDir)) == fspath.Resolve(filepath.Join(w.main.CommonDir, "worktrees"))
}

// relink repairs the two absolute paths that tie a worktree to its repository, after the pool was moved, copied or
// restored elsewhere. git worktree repair is not used, because in a copy it would take over the original's worktree.
func (w *Worktree) relink(ctx context.Context) (git.Repo, error) {
	link, gitDir := filepath.Join(w.Dir(), ".git"), w.findGitDir(ctx)
	if info, err := os.Lstat(link); err != nil || !info.Mode().IsRegular() || gitDir == "" {
		return git.Repo{}, task.Errorf(task.ErrNotFound, "%s is not a worktree of the task's repository", w.Dir())
	}
	err := errors.Join(
		os.WriteFile(filepath.Join(gitDir, "gitdir"), []byte(fspath.Resolve(link)+"\n"), 0o644),
		os.WriteFile(link, []byte("gitdir: "+gitDir+"\n"), 0o644))
	if err != nil {
		return git.Repo{}, err
	}
	return w.at.Open()
}

// findGitDir returns the git directory that the task's repository keeps for this
// worktree's branch, or "" if there is none.
func (w *Worktree) findGitDir(ctx context.Context) string {
	records := filepath.Join(w.main.CommonDir, "worktrees")
	entries, _ := os.ReadDir(records) // there may be none
	for _, entry := range entries {
		gitDir := fspath.Resolve(filepath.Join(records, entry.Name()))
		// A git directory that cannot be read gives no head, and is passed over.
		head, _ := w.main.Git.WithEnv("GIT_DIR="+gitDir).Run(ctx, "symbolic-ref", "--quiet", "HEAD")
		if head == git.HeadsPrefix+w.branch {
			return gitDir
		}
	}
	return ""
}

// Ensure makes the worktree if it is missing, with a new branch at from if that is missing too. It returns the key
// that [Worktree.MarkPrepared] last recorded, and warnings about submodules that could not be filled.
func (w *Worktree) Ensure(ctx context.Context, from string) (preparedFor string, warnings []string, err error) {
	if w.lasting {
		if err := git.CheckBranch(w.branch); err != nil {
			return "", nil, err
		}
		if c, err := w.open(ctx); err == nil {
			if err := c.recoverSync(ctx, w.branch); err != nil {
				return "", nil, err
			}
		}
	}
	c, warnings, err := w.ensure(ctx, from)
	if err != nil {
		return "", nil, err
	}
	if w.lasting {
		return c.PreparedFor, warnings, c.forgetResolved(ctx)
	}
	for _, warning := range warnings {
		c.Git.Log.Warn(warning)
	}
	if c.Prepared {
		return cmp.Or(c.PreparedFor, "prepared"), warnings, nil
	}
	return c.PreparedFor, warnings, nil
}

func (w *Worktree) ensure(ctx context.Context, from string) (c *openWorktree, warnings []string, err error) {
	c, err = w.open(ctx)
	if err != nil {
		c, err = w.create(ctx, from)
	} else if w.lasting && !git.Exists(filepath.Join(c.GitDir, snapshot.IncludedFile)) { // an earlier release kept no record
		_, err = w.noteIncluded(ctx, c)
	}
	if err != nil {
		return nil, nil, err
	}
	warnings, err = c.fillSubmodules(ctx, w.project)
	return c, warnings, err
}

func (w *Worktree) create(ctx context.Context, from string) (*openWorktree, error) {
	if err := git.CheckIDs(from); err != nil {
		return nil, err
	}
	trash, err := w.remove(ctx)
	if err != nil {
		return nil, err
	}
	if len(trash.Paths) > 0 {
		w.main.Git.Log.Warn("finished removing a worktree, whose ignored files are in " + trash.Dir)
	}
	tip, err := w.main.Tip(ctx, w.branch)
	if err == nil && tip == "" {
		err = w.main.SetBranch(ctx, w.branch, "", from)
	}
	if err != nil {
		return nil, err
	}
	err = w.main.WhileSharing(ctx, "worktrees", func() error {
		// Forcing twice replaces the record of a worktree that was deleted by hand, or half made.
		prog := w.main.ChangingRefs(git.HeadsPrefix + w.branch).WithoutHooks()
		_, err := prog.Run(ctx, "worktree", "add", "--quiet", "--force", "--force", "--", w.Dir(), w.branch)
		return err
	})
	if err != nil {
		return nil, err
	}
	r, err := w.at.Open()
	if err != nil {
		return nil, err
	}
	c := w.opened(r)
	c.PrimeStatCache(ctx)
	if tip != "" {
		if err := c.inheritConflicts(ctx, from, tip); err != nil {
			return nil, err
		}
	}
	recordGenerated := generated.Track(ctx, c.Dir, c.GitDir)
	if err := w.copyIncluded(ctx, c); err != nil {
		return nil, err
	}
	if err := recordGenerated(); err != nil {
		return nil, err
	}
	return c, c.save(ctx)
}

// MarkPrepared records that the setup identified by key has run in the worktree.
func (w *Worktree) MarkPrepared(ctx context.Context, key string) error {
	c, err := w.open(ctx)
	if err != nil {
		return err
	}
	c.PreparedFor = key
	return c.save(ctx)
}

// Observe calls run, records the files that it leaves as by-products, and returns those that it created and changed.
// files must be the worktree's own repository.
func (w *Worktree) Observe(ctx context.Context, files task.Repo, run func() error) (created, changed []string, err error) {
	c, err := w.open(ctx)
	if err != nil {
		return nil, nil, err
	}
	// The submodules are read only after a snapshot, which refuses any that would make git run a program.
	var before, after looseFiles
	var beforeErr, runErr error
	traced, err := repo.TrackEffects(ctx, files, c.ByProducts, func(repo.Snapshot) {
		before, beforeErr = allLooseFiles(ctx, c.Repo)
		runErr = run()
	})
	if err == nil {
		after, err = allLooseFiles(context.WithoutCancel(ctx), c.Repo)
	}
	if err := cmp.Or(beforeErr, err); err != nil {
		return nil, nil, errors.Join(runErr, err)
	}
	for _, work := range before.changedFrom(c.LooseByProducts) {
		delete(after, work)
	}
	c.ByProducts, c.LooseByProducts = traced.ByProducts, after
	return traced.Created, traced.Changed, errors.Join(runErr, c.save(ctx))
}

// Changes returns what the worktree has changed, committed or not, since its common ancestor with commit.
func (w *Worktree) Changes(ctx context.Context, commit string) ([]repo.Change, error) {
	c, err := w.open(ctx)
	if err := cmp.Or(err, git.CheckIDs(commit)); err != nil {
		return nil, err
	}
	fork, err := c.Git.Run(ctx, "merge-base", commit, "HEAD")
	if err != nil {
		return nil, err
	}
	preview, err := c.Preview(ctx, fork, c.ByProducts)
	return preview.Changes, err
}
