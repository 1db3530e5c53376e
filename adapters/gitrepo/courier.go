package gitrepo

import (
	"cmp"
	"context"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/transport"

	"github.com/longhaul/longhaul/internal/system/fspath"
	"github.com/longhaul/longhaul/orchestrate"
	"github.com/longhaul/longhaul/task"
)

// Upstream implements [task.Workspace]. A remote is named by its host and path, so SSH and HTTPS are alike.
func (w *Workspace) Upstream(ctx context.Context, workdir, base string) (task.Upstream, error) {
	r, err := w.branch(workdir, "any", base).findBase(ctx)
	if err != nil || r.remote == "" {
		return task.Upstream{}, err
	}
	name, err := r.project.remoteName(ctx, r.remote)
	return task.Upstream{Remote: name, Branch: r.branch}, err
}

func (c cli) remoteName(ctx context.Context, remote string) (string, error) {
	url, err := c.git.run(ctx, "remote", "get-url", "--", remote)
	if err != nil {
		return "", err
	}
	if host, _, _ := strings.Cut(url, "/"); !strings.Contains(host, ":") && !filepath.IsAbs(url) {
		url = filepath.Join(c.dir, url)
	}
	at, err := transport.NewEndpoint(url)
	if err != nil {
		return "", task.Errorf(task.ErrInvalid, "the URL of the remote %s in %s cannot be read; check it with git remote -v", remote, c.dir)
	}
	if at.Protocol == "file" {
		return fspath.Resolve(at.Path), nil
	}
	return strings.ToLower(at.Host) + "/" + strings.TrimSuffix(strings.Trim(at.Path, "/"), ".git"), nil
}

// cloneDepth is how far below an allowed directory a clone is looked for.
const cloneDepth = 2

// FindClone implements [task.Workspace]. It looks in each allowed directory, and two levels below.
func (w *Workspace) FindClone(ctx context.Context, u task.Upstream) (workdir, base string, err error) {
	for _, allowed := range w.allowed {
		root := fspath.Resolve(allowed)
		_ = filepath.WalkDir(root, func(dir string, entry fs.DirEntry, err error) error { // what cannot be read holds no clone
			switch {
			case err != nil || !entry.IsDir():
				return ctx.Err()
			case exists(filepath.Join(dir, ".git")):
				if remote := w.remoteFor(ctx, dir, u); remote != "" {
					workdir, base = dir, remote+"/"+u.Branch
					return fs.SkipAll
				}
			case strings.Count(dir[len(root):], string(filepath.Separator)) < cloneDepth:
				return nil
			}
			return fs.SkipDir
		})
		if workdir != "" {
			return workdir, base, nil
		}
	}
	return "", "", cmp.Or(ctx.Err(), error(task.Errorf(task.ErrForbidden,
		"this host is allowed no clone of %s; clone it, and work from inside it or allow it (longhaul has --allow-workdir)", u.Remote)))
}

// remoteFor returns what an allowed repository calls u's remote, or "".
func (w *Workspace) remoteFor(ctx context.Context, dir string, u task.Upstream) string {
	_, refused := w.Admit(ctx, dir)
	c, err := (&repo{workspace: w, dir: dir}).cli()
	if refused != nil || err != nil {
		return ""
	}
	remotes, _ := c.git.run(ctx, "remote") // a repository that cannot be read has none
	for remote := range strings.FieldsSeq(remotes) {
		if name, _ := c.remoteName(ctx, remote); name == u.Remote {
			return remote
		}
	}
	return ""
}

// Carrier implements [task.BranchRepo]. Parcels travel on refs/longhaul/, so no branch of the remote shows a checkpoint.
func (b *branchRepo) Carrier() task.Carrier {
	return projectCarrier{b.workspace, b.project.dir, b.base}
}

type projectCarrier struct {
	workspace     *Workspace
	workdir, base string
}

func (p projectCarrier) branch(taskID string) *branchRepo {
	return p.workspace.branch(p.workdir, taskID, p.base)
}

func (p projectCarrier) shipment(taskID string) shipment {
	return shipment{p.branch(taskID).repo, orchestrate.RepoID{TaskID: taskID, Workdir: p.workdir, BaseBranch: p.base}}
}

func (p projectCarrier) Push(ctx context.Context, taskID, _ string, branches []string) error {
	b := p.branch(taskID)
	for _, branch := range branches {
		tip, err := b.project.Tip(ctx, branch)
		if err == nil {
			_, err = b.Push(ctx, tip, branch)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p projectCarrier) Pack(ctx context.Context, taskID, _ string, omit []task.File) (task.Parcel, error) {
	return p.shipment(taskID).pack(ctx, omit)
}

// remote returns the base, which must be a remote's branch.
func (p projectCarrier) remote(ctx context.Context, taskID string) (baseRef, error) {
	r, err := p.branch(taskID).findBase(ctx)
	if err == nil && r.remote == "" {
		err = task.Errorf(task.ErrInvalid,
			"%s is no longer a remote's branch in %s, so the work of task %s cannot travel", p.base, p.workdir, taskID)
	}
	return r, err
}

// transfer fetches or pushes the refs that a parcel gives to commits. No hook runs, since those are for work that people will see.
func (p projectCarrier) transfer(ctx context.Context, taskID string, parcel task.Parcel, commits []string, command ...string) error {
	r, err := p.remote(ctx, taskID)
	if err != nil {
		return err
	}
	command = append(command, "--quiet", "--no-recurse-submodules", "--", r.remote)
	for _, commit := range commits {
		switch ref := refOf(parcel, commit); {
		case command[0] == "push":
			command = append(command, commit+":"+ref)
		case parcel.Serial == 0: // its name does not say whose it is, so the copy goes with the task's work tree
			command = append(command, ref+":"+p.branch(taskID).keptPrefix()+commit)
		default:
			command = append(command, ref+":"+ref)
		}
	}
	git := withoutHooks(r.project.changingRefs(publishedPrefix)).withConfig("gc.auto=0", "maintenance.auto=false")
	if out, err := git.supervise(ctx, transferTimeout, command...); err != nil {
		return unavailable(transferError(command[0], r.remote, out, err))
	}
	return nil
}

func (p projectCarrier) Publish(ctx context.Context, taskID, _ string, parcel task.Parcel) error {
	c, err := p.branch(taskID).cli()
	if err := cmp.Or(err, checkParcel(parcel)); err != nil {
		return err
	}
	if err := p.transfer(ctx, taskID, parcel, parcel.Tips(), "push", "--no-follow-tags"); err != nil {
		return err
	}
	return writeJSON(c.receiptFile(), receipt{Parcel: parcel, ByProducts: c.receipt().ByProducts})
}

// Fetch gets the base first, since a task that has not begun was published as a commit of that.
func (p projectCarrier) Fetch(ctx context.Context, taskID, _ string, parcel task.Parcel) error {
	b := p.branch(taskID)
	tip, err := b.BaseTip(ctx, true)
	if err := cmp.Or(err, checkParcel(parcel)); err != nil {
		return err
	}
	var wanted []string
	for _, commit := range parcel.Tips() {
		if inBase, _ := b.project.Contains(ctx, tip, commit); !inBase { // it fails on a commit that is not here yet
			wanted = append(wanted, commit)
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	fetch := func(from task.Parcel) error {
		return p.transfer(ctx, taskID, from, wanted, "fetch", "--no-tags", "--no-write-fetch-head")
	}
	err = fetch(parcel)
	// A closing that an earlier release began has the first number on record, and none on the remote.
	if err != nil && parcel.Serial == 1 && fetch(task.Parcel{}) == nil {
		return nil
	}
	return err
}

func (p projectCarrier) Unpack(ctx context.Context, taskID, dir, branch string, parcel task.Parcel, byProducts []task.File) ([]string, error) {
	if err := cmp.Or(checkIDs(parcel.Commit, parcel.Fingerprint), p.Fetch(ctx, taskID, dir, parcel)); err != nil {
		return nil, err
	}
	b := p.branch(taskID)
	if _, _, err := b.Checkout(ctx, branch, parcel.Commit); err != nil {
		return nil, err
	}
	c, err := b.cli()
	if err != nil {
		return nil, err
	}
	return p.shipment(taskID).unpack(ctx, c, branch, parcel, byProducts)
}
