package parcel

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
	"github.com/longhaul/longhaul/internal/pure/ident"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
)

const gitHubURL = "https://github.com"

// OnGitHub returns the remotes that are private repositories of a GitHub user or organisation, created with the gh program.
func OnGitHub(owner string, prog git.Program) (*TaskRemotes, error) {
	if !ident.Task(owner) {
		return nil, task.Errorf(task.ErrInvalid, "owner: %q is not the name of a GitHub user or organisation", owner)
	}
	t := &TaskRemotes{url: "git@github.com:" + owner + "/" + idPlaceholder + ".git", gitHubOwner: owner, git: prog}
	return t, nil
}

// overHTTPS reports whether the remotes are on GitHub, and gh is set to reach it by HTTPS. It asks gh once.
func (t *TaskRemotes) overHTTPS(ctx context.Context) bool {
	// The answer is kept for later calls, so the end of this one must not cut the question short.
	t.askGH.Do(func() { t.https = t.gitHubOwner != "" && t.ghUsesHTTPS(context.WithoutCancel(ctx)) })
	return t.https
}

// ghUsesHTTPS asks gh which protocol it uses. If gh cannot say, SSH is used, which needs no gh to fetch.
func (t *TaskRemotes) ghUsesHTTPS(ctx context.Context) bool {
	gh, err := git.FindGH(t.git.Log, "")
	if err != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	protocol, _ := gh.Run(ctx, "config", "get", "git_protocol", "--host", "github.com")
	return text.Line(protocol) == "https"
}

// ensureOnGitHub creates the task's repository on GitHub, if the remote is there and that has not been done.
func (r ownRemote) ensureOnGitHub(ctx context.Context) error {
	if r.gitHubOwner == "" {
		return nil
	}
	c, err := r.at.Open()
	if err != nil {
		return err
	}
	// The created repository is recorded in a setting of its own, because SagTask set origin without checking that it exists.
	url := r.urlOf(ctx, r.at.TaskID)
	if made, _ := c.Git.Run(ctx, "config", "--local", "longhaul.github"); made == url {
		return nil
	}
	if err := r.createOnGitHub(ctx, r.at.Dir, r.gitHubOwner+"/"+r.at.TaskID); err != nil {
		return err
	}
	_, err = c.ChangingRefs("config").Run(ctx, "config", "--local", "longhaul.github", url)
	return err
}

func (r ownRemote) createOnGitHub(ctx context.Context, dir, name string) error {
	gh, err := git.FindGH(r.git.Log, dir)
	if err != nil {
		return task.Errorf(task.ErrUnsupported, "creating %s on GitHub needs the gh program; install it and run gh auth login", name)
	}
	out, createErr := gh.Supervise(ctx, git.TransferTimeout, "repo", "create", name, "--private")
	if createErr == nil {
		return nil
	}
	switch private, err := gh.Supervise(ctx, git.TransferTimeout, "repo", "view", name, "--json", "isPrivate", "--jq", ".isPrivate"); {
	case err != nil:
		return fmt.Errorf("gh repo create %s: %s (%w)", name, text.Line(out), createErr)
	case private != "true":
		return errors.New(name + " exists on GitHub and is not private; make it private, or give the task another id")
	}
	return nil
}
