package gitrepo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/longhaul/longhaul/internal/gitenv"
	"github.com/longhaul/longhaul/internal/ident"
	"github.com/longhaul/longhaul/internal/text"
	"github.com/longhaul/longhaul/task"
)

const (
	idPlaceholder    = "{id}"
	transferPatience = 2 * time.Minute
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
	return &Remote{url: url, git: findGit(cmp.Or(opts, &RemoteOptions{}).Logger)}, nil
}

// NewGitHubRemote returns a Remote that creates the private repository
// owner/<id> with the gh program, and pushes to it over SSH. If that name is
// taken by a repository that is not private, it pushes nothing. opts may be nil.
func NewGitHubRemote(owner string, opts *RemoteOptions) (*Remote, error) {
	if !ident.Task(owner) {
		return nil, task.Errorf(task.ErrInvalid, "owner: %q is not the name of a GitHub user or organisation", owner)
	}
	r, err := NewRemote("git@github.com:"+owner+"/"+idPlaceholder+".git", opts)
	if err != nil {
		return nil, err
	}
	r.owner = owner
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

func (r *Remote) urlOf(taskID string) string { return strings.ReplaceAll(r.url, idPlaceholder, taskID) }

func (r *Remote) push(ctx context.Context, taskID, dir string, refspecs []string) error {
	if r.git.path == "" {
		return needsGit("pushing")
	}
	git, url := r.git.in(dir), r.urlOf(taskID)
	// We remember the repository apart from origin, which SagTask set without checking.
	if made, _ := git.run(ctx, "config", "--local", "longhaul.github"); r.owner != "" && made != url {
		if err := r.createOnGitHub(ctx, dir, r.owner+"/"+taskID); err != nil {
			return err
		}
		if _, err := git.run(ctx, "config", "--local", "longhaul.github", url); err != nil {
			return err
		}
	}
	// A URL with a secret in it stays out of the repository, where checks could read it.
	if _, err := git.run(ctx, "config", "remote.origin.url"); saidNo(err) && text.Redact(url) == url {
		if _, err := git.run(ctx, "remote", "add", "--", "origin", url); err != nil {
			return err
		}
	}
	if out, err := git.supervise(ctx, transferPatience, append([]string{"push", "--quiet", "--", url}, refspecs...)...); err != nil {
		return transferError("push to", url, out, err)
	}
	return nil
}

func (r *Remote) createOnGitHub(ctx context.Context, dir, name string) error {
	path, err := exec.LookPath("gh")
	if err != nil {
		return task.Errorf(task.ErrUnsupported, "creating %s on GitHub needs the gh program; install it and run gh auth login", name)
	}
	gh := program{path: path, log: r.git.log, dir: dir, env: []string{"GH_PROMPT_DISABLED=1", "GH_NO_UPDATE_NOTIFIER=1"}}
	out, createErr := gh.supervise(ctx, transferPatience, "repo", "create", name, "--private")
	if createErr == nil {
		return nil
	}
	switch private, err := gh.supervise(ctx, transferPatience, "repo", "view", name, "--json", "isPrivate", "--jq", ".isPrivate"); {
	case err != nil:
		return fmt.Errorf("gh repo create %s: %s (%w)", name, text.Line(out), createErr)
	case private != "true":
		return errors.New(name + " exists on GitHub and is not private; make it private, or give the task another id")
	}
	return nil
}
