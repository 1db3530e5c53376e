package gitrepo

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/orchestrate"
	"github.com/longhaul/longhaul/task"
)

const (
	// publishedPrefix starts all of our refs. An earlier release put each publication right below it, named after its commit.
	publishedPrefix = "refs/longhaul/"
	// seriesPrefix starts the refs that parcels travel on.
	seriesPrefix = publishedPrefix + "published/"
)

// refOf returns the ref for one of a parcel's tips. Its name has the commit's,
// so no machine ever has to move one that another has pushed.
func refOf(p task.Parcel, commit string) string {
	if p.Serial == 0 {
		return publishedPrefix + commit
	}
	return fmt.Sprintf("%s%s/%d/%s", seriesPrefix, p.Series, p.Serial, commit)
}

// checkParcel keeps what a state file could hold from reaching git's command line.
func checkParcel(p task.Parcel) error {
	if strings.Contains(p.Series, "/") || plumbing.ReferenceName(refOf(p, "any")).Validate() != nil {
		return task.Errorf(task.ErrCorrupt, "%q cannot name a series of publications", p.Series)
	}
	return checkIDs(p.Tips()...)
}

func (r *Remote) repo(taskID, dir string) *repo {
	return &repo{workspace: &Workspace{pool: filepath.Dir(dir), git: r.git}, dir: dir, taskID: taskID}
}

// A receipt is the last parcel that a repository sent or received.
type receipt struct {
	task.Parcel
	// ByProducts lay in the work tree beside it.
	ByProducts []task.File `json:"by_products,omitempty"`
	// Arriving is the content of a later one whose unpacking has not ended.
	Arriving string `json:"arriving,omitempty"`
}

func (l layout) receiptFile() string { return filepath.Join(l.gitDir, "longhaul-parcel.json") }

// receipt returns the zero value if there is none, which only makes Unpack more careful.
func (l layout) receipt() (r receipt) {
	data, _ := os.ReadFile(l.receiptFile())
	if json.Unmarshal(data, &r) != nil {
		return receipt{}
	}
	return r
}

// A shipment is a task's work tree and the worktrees of its subtasks, as they are packed and unpacked.
type shipment struct {
	repo *repo
	id   orchestrate.RepoID
}

func (r *Remote) shipment(taskID, dir string) shipment {
	return shipment{r.repo(taskID, dir), orchestrate.RepoID{TaskID: taskID}}
}

// Pack implements [task.Carrier].
func (r *Remote) Pack(ctx context.Context, taskID, dir string, omit []task.File) (task.Parcel, error) {
	return r.shipment(taskID, dir).pack(ctx, omit)
}

func (s shipment) pack(ctx context.Context, omit []task.File) (task.Parcel, error) {
	c, err := s.repo.cli()
	if err != nil {
		return task.Parcel{}, err
	}
	p, omitted, err := c.pack(ctx, omit)
	if err != nil {
		return p, err
	}
	if err := c.checkCommittable(ctx, p.Fingerprint, false); err != nil {
		return task.Parcel{}, err
	}
	// A subtask that was skipped, or has not been taken up here, has only its branch.
	p.Worktrees, err = s.worktreeBranches(ctx, c)
	if err != nil {
		return p, err
	}
	worktrees, err := s.worktrees(ctx)
	for _, w := range worktrees {
		checkout, err := w.open(ctx)
		if err != nil {
			continue // it is being made or retired, and has no work of its own
		}
		content, _, err := checkout.pack(ctx, checkout.ByProducts)
		if err != nil && exists(checkout.notesFile()) {
			return p, err
		}
		if err == nil {
			p.Worktrees[w.branch] = cmp.Or(content.Uncommitted, content.Commit)
		}
	}
	return p, errors.Join(err, writeJSON(c.receiptFile(), receipt{Parcel: c.receipt().Parcel, ByProducts: omitted}))
}

// subtaskPrefix starts the branches of the task's subtasks. In a project, other tasks have some too.
func (s shipment) subtaskPrefix() string {
	if s.id.Workdir == "" {
		return worktreePrefix
	}
	return worktreePrefix + s.id.TaskID + "/"
}

// worktreeBranches maps each branch of a subtask to its tip.
func (s shipment) worktreeBranches(ctx context.Context, c cli) (map[string]string, error) {
	out, err := c.git.run(ctx, "for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", headsPrefix+s.subtaskPrefix())
	tips := map[string]string{}
	for line := range strings.Lines(out) {
		branch, tip, _ := strings.Cut(strings.TrimSpace(line), " ")
		tips[branch] = tip
	}
	return tips, err
}

func (c cli) pack(ctx context.Context, omit []task.File) (_ task.Parcel, omitted []task.File, err error) {
	head, err := c.Head(ctx)
	if err != nil {
		return task.Parcel{}, nil, err
	}
	snapshot, err := retryVanished(func() (task.Snapshot, error) { return c.Snapshot(ctx, omit) })
	p := task.Parcel{Commit: head.Commit, Fingerprint: snapshot.Tree}
	if err != nil || snapshot.Tree == head.Tree {
		return p, snapshot.Omitted, err
	}
	commit, err := c.commit(ctx, task.Commit{Parent: head.Commit, Tree: snapshot.Tree, Message: "Uncommitted work\n"})
	p.Uncommitted = commit.ID
	return p, snapshot.Omitted, err
}

func (s shipment) worktrees(ctx context.Context) ([]*worktree, error) {
	names, err := s.repo.workspace.Worktrees(ctx, s.id)
	if err != nil {
		return nil, err
	}
	var all []*worktree
	for _, name := range names {
		w, err := s.repo.workspace.worktree(s.id, name)
		if err != nil {
			return nil, err
		}
		all = append(all, w)
	}
	return all, nil
}

// Publish implements [task.Carrier]. A remote that is a path is made on the
// first call, if the directory for it is there. Later it is not, lest a share
// that is not mounted be taken for an empty one.
func (r *Remote) Publish(ctx context.Context, taskID, dir string, p task.Parcel) error {
	c, err := r.repo(taskID, dir).cli()
	if err := cmp.Or(err, checkParcel(p)); err != nil {
		return err
	}
	last := c.receipt()
	if last.Commit == "" {
		if err := r.createAtPath(ctx, taskID, hashOf(p.Commit)); err != nil {
			return err
		}
	}
	var refspecs []string
	for _, commit := range p.Tips() {
		refspecs = append(refspecs, commit+":"+refOf(p, commit))
	}
	if err := r.push(ctx, taskID, dir, refspecs); err != nil {
		if errors.Is(err, task.ErrUnsupported) {
			return err
		}
		if path := r.pathOf(taskID); path != "" && !exists(filepath.Dir(path)) {
			err = fmt.Errorf("%w; mount or make the directory %s", err, filepath.Dir(path))
		} else if path != "" && !exists(path) {
			err = fmt.Errorf("%w; if that repository is gone for good, make it again with git init --bare", err)
		}
		return unavailable(err)
	}
	return writeJSON(c.receiptFile(), receipt{Parcel: p, ByProducts: last.ByProducts})
}

// pathOf returns "" for a remote that is not on this machine's file system.
func (r *Remote) pathOf(taskID string) string {
	if path := strings.TrimPrefix(r.urlOf(taskID), "file://"); filepath.IsAbs(path) {
		return path
	}
	return ""
}

func (r *Remote) createAtPath(ctx context.Context, taskID, hash string) error {
	fixed, _, _ := strings.Cut(strings.TrimPrefix(r.url, "file://"), idPlaceholder)
	path, parent := r.pathOf(taskID), filepath.Dir(fixed+"x")
	if path == "" || !exists(parent) || exists(path) || exists(path+".git") {
		return nil
	}
	_, err := r.git.in(parent).withConfig("init.defaultBranch=main").run(ctx, "init", "--quiet", "--bare", "--object-format="+hash, "--", path)
	return err
}

// Fetch implements [task.Carrier].
func (r *Remote) Fetch(ctx context.Context, taskID, dir string, p task.Parcel) error {
	repo := r.repo(taskID, dir)
	if r.git.path == "" {
		return needsGit("fetching")
	}
	if err := cmp.Or(checkParcel(p), repo.ensure(ctx, hashOf(p.Commit))); err != nil {
		return err
	}
	c, err := r.open(ctx, taskID, dir)
	if err != nil {
		return err
	}
	url := r.urlOf(taskID)
	// A closing that an earlier release began has a number on record, and none on the remote.
	fetched := func() bool { return c.hasRefs(ctx, p, p.Tips()) || c.hasRefs(ctx, task.Parcel{}, p.Tips()) }
	if fetched() {
		return nil
	}
	out, err := c.changingRefs(publishedPrefix).supervise(ctx, transferTimeout, "fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--", url, publishedPrefix+"*:"+publishedPrefix+"*")
	if err != nil {
		return unavailable(transferError("fetch from", url, out, err))
	}
	if !fetched() {
		return task.Errorf(task.ErrFailed, "%s lacks the work of task %s (commit %.12s); use the remote that the pool's other machines use", text.Redact(url), taskID, p.Commit)
	}
	return nil
}

// hasRefs reports whether the repository has the refs that p would give to commits.
func (c cli) hasRefs(ctx context.Context, p task.Parcel, commits []string) bool {
	args := []string{"show-ref", "--verify", "--quiet", "--"}
	for _, commit := range commits {
		args = append(args, refOf(p, commit))
	}
	_, err := c.git.run(ctx, args...)
	return err == nil
}

func transferError(verb, url, output string, err error) error {
	return fmt.Errorf("git %s %s: %s (%w)", verb, text.Redact(url), text.Line(text.Redact(output)), err)
}

func unavailable(err error) error {
	return task.Errorf(task.ErrFailed, "the remote is %w: %w", task.ErrUnavailable, err)
}
