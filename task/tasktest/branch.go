package tasktest

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/fakemerge"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/evidence"
	"github.com/longhaul/longhaul/task/repo"
)

const branchesDir = "/pool/.worktrees/"

// Branch implements [task.Workspace]. A test edits the task's files through
// [Workspace.Workdir] of its directory, and moves the base with [Repo.Commit].
//
// It merges file by file: two different changes to one file always conflict, and
// are resolved once the file has no conflict markers. It has no remote, so what it
// pushes becomes the project's branch origin/<name>.
func (w *Workspace) Branch(workdir, taskID, base string) repo.BranchRepo {
	project, repo := w.at(workdir), w.at(branchesDir+taskID)
	baseLock := w.at(workdir + "\x00" + base)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.branches == nil {
		w.branches = map[string]*branchRepo{}
	}
	if b := w.branches[taskID]; b == nil || b.project != project || b.base != base {
		repo.objects, repo.head = project.objects, ""
		w.branches[taskID] = &branchRepo{Repo: repo, workspace: w, project: project, base: base, baseLock: baseLock}
	}
	return w.branches[taskID]
}

// A branchRepo exists while its head names a branch.
type branchRepo struct {
	*Repo
	workspace         *Workspace
	project, baseLock *Repo
	base              string

	preparedFor string
	// merging is the commit whose merge has stopped at conflicts.
	merging   string
	conflicts []string
}

func (b *branchRepo) Exists() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.head != ""
}

func (b *branchRepo) BaseTip(ctx context.Context, _ bool) (string, error) {
	tip, err := b.Tip(ctx, b.base)
	if tip == "" {
		return "", task.Errorf(task.ErrInvalid, "base: %s has no branch %q", b.project.dir, b.base)
	}
	return tip, err
}

func (b *branchRepo) History() (evidence.History, error) { return b.Repo.History(nil), nil }

func (b *branchRepo) Survey(ctx context.Context, start string) (repo.Survey, error) {
	tip, err := b.BaseTip(ctx, false)
	b.mu.Lock()
	defer b.mu.Unlock()
	work := b.ancestry(b.branches[b.head], start, b.merging)
	ahead := slices.DeleteFunc(b.ancestry(tip), func(id string) bool { return slices.Contains(work, id) })
	return repo.Survey{
		Synced: b.mergeBase(tip, b.branches[b.head], start, b.merging), Behind: len(ahead),
		Merging: b.merging != "", Unresolved: fakemerge.Unresolved(b.conflicts, b.files),
	}, err
}

// mergeBase returns the latest ancestor of a that one of others has too.
func (o *objects) mergeBase(a string, others ...string) string {
	theirs := o.ancestry(others...)
	for _, id := range o.ancestry(a) {
		if slices.Contains(theirs, id) {
			return id
		}
	}
	return ""
}

func (r *Repo) merge(ours, theirs string) (tree, []string) {
	base := tree{}
	maps.Copy(base, r.treeOf(r.mergeBase(ours, theirs)))
	return fakemerge.Files(base, r.treeOf(ours), r.treeOf(theirs))
}

// storeSync stores the merge that d describes, and returns its id.
func (r *Repo) storeSync(parent string, d repo.SyncDraft) string {
	merged, conflicts := r.merge(parent, d.Base)
	for _, name := range conflicts {
		delete(merged, name)
		if content, ok := r.treeOf(d.Base)[name]; ok {
			merged[name] = content
		}
	}
	return r.storeMerge(repo.Commit{Parent: parent, Tree: r.storeTree(merged), Message: d.Message}, d.Base).ID
}

func (b *branchRepo) Combine(_ context.Context, ours, theirs string) (string, []string, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	merged, conflicts := b.merge(ours, theirs)
	return b.storeMerge(repo.Commit{Parent: ours, Tree: b.storeTree(merged), Message: "Merge\n"}, theirs).ID, conflicts, nil
}

func (b *branchRepo) Checkout(_ context.Context, branch, from string) (string, []string, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.head == "" {
		b.head, b.branches[branch], b.preparedFor = branch, cmp.Or(b.branches[branch], from), ""
		b.files = maps.Clone(b.headTree())
	}
	return b.preparedFor, nil, nil
}

func (b *branchRepo) MarkPrepared(_ context.Context, key string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.preparedFor = key
	return nil
}

func (b *branchRepo) Checkpoint(_ context.Context, message string, byProducts []repo.File) ([]string, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.conflicts = fakemerge.Unresolved(b.conflicts, b.files)
	if len(b.conflicts) > 0 {
		return slices.Clone(b.conflicts), nil
	}
	if b.merging != "" || !maps.Equal(b.trees[b.snapshot(byProducts).Tree], b.headTree()) {
		b.commit(byProducts, message, b.merging)
	}
	b.merging = ""
	return nil, nil
}

func (b *branchRepo) Merge(_ context.Context, commit string, byProducts []repo.File) ([]string, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	merged, conflicts := b.merge(b.branches[b.head], commit)
	if err := b.switchTo(merged, byProducts); err != nil {
		return nil, err
	}
	if len(conflicts) > 0 {
		b.merging, b.conflicts = commit, conflicts
		return slices.Clone(conflicts), nil
	}
	b.branches[b.head] = b.storeMerge(repo.Commit{Parent: b.branches[b.head], Tree: b.storeTree(merged), Message: "Merge\n"}, commit).ID
	return nil, nil
}

// switchTo changes the files from HEAD's content to the given content. It refuses to replace an edited or
// untracked file, unless that is among byProducts.
func (r *Repo) switchTo(to tree, byProducts []repo.File) error {
	from, either := r.headTree(), maps.Clone(to)
	maps.Copy(either, from)
	maps.DeleteFunc(either, func(name, _ string) bool { return fakemerge.Same(name, from, to) })
	for name := range either {
		expendable := slices.ContainsFunc(byProducts, func(f repo.File) bool { return f.Path == name })
		if !fakemerge.Same(name, r.files, from) && !fakemerge.Same(name, r.files, to) && !expendable {
			return task.Errorf(task.ErrConflict, "this would overwrite %s in %s, so nothing was changed", name, r.dir)
		}
	}
	for name := range either {
		delete(r.files, name)
		if content, stays := to[name]; stays {
			r.files[name] = content
		}
	}
	return nil
}

func (b *branchRepo) Restart(_ context.Context, branch, commit string, byProducts []repo.File) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.switchTo(b.treeOf(commit), byProducts); err != nil {
		return err
	}
	delete(b.branches, b.head)
	b.head, b.branches[branch] = branch, commit
	return nil
}

func (b *branchRepo) Remove(_ context.Context, branch string, dryRun bool) (r repo.Removal, err error) {
	if !dryRun {
		r.Trash = b.workspace.Discard(b.dir)
	} else if paths := b.IgnoredWork(); len(paths) > 0 {
		r.Trash = repo.Trash{From: b.dir, Paths: paths}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.head != "" {
		r.Removed = append(r.Removed, b.dir)
	}
	if b.branches[branch] != "" {
		r.Removed = append(r.Removed, "refs/heads/"+branch)
	}
	if !dryRun {
		b.head = ""
		delete(b.branches, branch)
	}
	return r, nil
}

func (b *branchRepo) LockBase(ctx context.Context) (func(), error) { return b.baseLock.Lock(ctx) }

func (b *branchRepo) BaseCheckout(ctx context.Context) (string, error) {
	if b.project.server != nil {
		return "", nil
	}
	head, err := b.project.Head(ctx)
	if head.Branch != b.base {
		return "", err
	}
	return b.project.dir, nil
}

func (b *branchRepo) MoveBase(_ context.Context, c repo.Commit) (stale bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.branches[b.base] != c.Parent {
		return true, nil
	}
	if b.project.head == b.base {
		if err := b.project.switchTo(b.treeOf(c.ID), nil); err != nil {
			return false, err
		}
	}
	b.branches[b.base] = c.ID
	return false, nil
}

func (b *branchRepo) Push(_ context.Context, commit, branch string) (string, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if old := b.branches["origin/"+branch]; old != "" && !slices.Contains(b.ancestry(commit), old) {
		return "", task.Errorf(task.ErrConflict, "the remote's %s has commits that this one lacks", branch)
	}
	b.branches["origin/"+branch] = commit
	return b.base, nil
}

// RemoteTip returns the tip of the project's branch origin/<base> if a test has made one, and otherwise that of
// the base.
func (b *branchRepo) RemoteTip(context.Context, bool) (string, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return cmp.Or(b.branches["origin/"+b.base], b.branches[b.base]), nil
}

func (b *branchRepo) FindWork(_ context.Context, tip, from, to string) (repo.Presence, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.treeOf(to) == nil {
		return "", task.Errorf(task.ErrNotFound, "the repository has no commit %s", to)
	}
	from = cmp.Or(from, b.mergeBase(tip, to))
	compare := func(commit string) repo.Presence {
		switch merged, conflicts := fakemerge.Files(b.treeOf(from), b.treeOf(commit), b.treeOf(to)); {
		case len(conflicts) > 0:
			return repo.WorkUnclear
		case !maps.Equal(merged, b.treeOf(commit)):
			return repo.WorkAbsent
		}
		return repo.WorkPresent
	}
	history, now := b.ancestry(tip), compare(tip)
	hadIt := slices.ContainsFunc(history, func(commit string) bool { return compare(commit) == repo.WorkPresent })
	reverts := slices.ContainsFunc(history, func(commit string) bool {
		return strings.Contains(b.commits[commit].Message, "This reverts commit")
	})
	if hadIt && (now != repo.WorkAbsent || !reverts) {
		return repo.WorkPresent, nil
	}
	return now, nil
}
