package gitrepo

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/longhaul/longhaul/internal/pure/ident"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/internal/system/gitenv"
	"github.com/longhaul/longhaul/task"
)

const (
	idPlaceholder   = "{id}"
	transferTimeout = 2 * time.Minute
)

// RemoteOptions holds a [Remote]'s optional settings.
type RemoteOptions struct {
	// Logger is told of each git command. Nil is silent.
	Logger *zap.Logger
}

// A Remote is a [task.Remote] and a [task.Carrier] that pushes each task to a
// repository of its own, and makes that the task's origin if it has none.
type Remote struct {
	url   string
	owner string // on GitHub, if repositories are to be created there
	git   program
	// overHTTPS reports whether gh is set to reach GitHub that way. It asks once.
	overHTTPS func() bool
}

// NewRemote returns a Remote for repositories that already exist, or that the
// server creates on a push. In url, which may be a path, {id} stands for the
// task's id. opts may be nil.
func NewRemote(url string, opts *RemoteOptions) (*Remote, error) {
	if !strings.Contains(url, idPlaceholder) || strings.HasPrefix(url, "-") {
		return nil, task.Errorf(task.ErrInvalid, "remote: %q must be a URL or path with %s where the task's id goes", text.Redact(url), idPlaceholder)
	}
	url, err := gitenv.AbsRemote(url)
	if err != nil {
		return nil, err
	}
	return &Remote{url: url, git: findGit(cmp.Or(opts, &RemoteOptions{}).Logger), overHTTPS: func() bool { return false }}, nil
}

// NewGitHubRemote returns a Remote that creates the private repository
// owner/<id> with the gh program, and pushes to it over SSH or HTTPS, as gh
// does. If that name is taken by a repository that is not private, it pushes
// nothing. opts may be nil.
func NewGitHubRemote(owner string, opts *RemoteOptions) (*Remote, error) {
	if !ident.Task(owner) {
		return nil, task.Errorf(task.ErrInvalid, "owner: %q is not the name of a GitHub user or organisation", owner)
	}
	r, err := NewRemote("git@github.com:"+owner+"/"+idPlaceholder+".git", opts)
	if err != nil {
		return nil, err
	}
	r.owner, r.overHTTPS = owner, sync.OnceValue(r.ghUsesHTTPS)
	return r, nil
}

// Push implements [task.Remote].
func (r *Remote) Push(ctx context.Context, taskID, dir string, branches []string) error {
	var refspecs []string
	for _, branch := range branches {
		refspecs = append(refspecs, headsPrefix+branch+":"+headsPrefix+branch)
	}
	return r.push(ctx, taskID, dir, refspecs)
}

func (r *Remote) urlOf(taskID string) string {
	if r.overHTTPS() {
		return gitHubURL + "/" + r.owner + "/" + taskID + ".git"
	}
	return strings.ReplaceAll(r.url, idPlaceholder, taskID)
}

// open returns the engine for a task's repository, ready to reach the remote.
// That becomes the repository's origin, where Git LFS looks for large files.
func (r *Remote) open(ctx context.Context, taskID, dir string) (cli, error) {
	c, err := r.repo(taskID, dir).cli()
	if err != nil {
		return c, err
	}
	if r.overHTTPS() {
		c.git = c.git.withConfig("credential." + gitHubURL + ".helper=!gh auth git-credential")
	}
	_, err = c.git.run(ctx, "config", "remote.origin.url")
	if !isExitOne(err) {
		return c, err
	}
	// A URL with a secret in it stays out of the repository, where checks could read it.
	url := r.urlOf(taskID)
	if text.Redact(url) != url {
		c.git = c.git.withConfig("remote.origin.url=" + url)
		return c, nil
	}
	_, err = c.changingRefs("config").run(ctx, "remote", "add", "--", "origin", url)
	return c, err
}

func (r *Remote) push(ctx context.Context, taskID, dir string, refspecs []string) error {
	if r.git.path == "" {
		return needsGit("pushing")
	}
	if err := r.ensureOnGitHub(ctx, taskID, dir); err != nil {
		return err
	}
	c, err := r.open(ctx, taskID, dir)
	if err != nil {
		return err
	}
	url := r.urlOf(taskID)
	out, err := c.git.supervise(ctx, transferTimeout, append([]string{"push", "--quiet", "--", url}, refspecs...)...)
	if err == nil {
		return nil
	}
	err = transferError("push to", url, out, err)
	if head, _ := c.Head(ctx); strings.Contains(out, "hash algorithm") { // a repository that was pushed has one
		return task.Errorf(task.ErrUnsupported, "%w; make the remote again with git init --bare --object-format=%s, which is this task's", err, hashOf(head.Commit))
	}
	return err
}
